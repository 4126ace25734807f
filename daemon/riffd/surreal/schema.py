"""Migrates a database to this release's schema, with one `.surql` file per version.

Machines that share a server are not all upgraded at once, so `meta:schema` has two numbers. `revision` is the current
schema, and `version` is the oldest schema whose releases may still write to the database. Every release refuses a
`version` above its own.
"""

from pathlib import Path

from riffd.surreal import retry
from riffd.surreal.rpc import Transport, UnavailableError, statement_results

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.surql"))
VERSION = len(MIGRATIONS)
_OLDEST_WRITER = 1
"""Increase this when a migration is incompatible with the rows that an earlier release writes."""

TYPED_TABLES = frozenset({"machine", "session", "issue", "repair", "move", "duplicate", "reread"})
"""The tables whose fields have declared types, so that the engine can reject a row."""


async def migrate(transport: Transport) -> None:
    """After a conflict the revision is read again, because another riffd has probably migrated the database."""
    await retry.on_conflict(lambda: _migrate_once(transport))


async def _migrate_once(transport: Transport) -> None:
    async def run(statements: str) -> object:
        return statement_results(await transport.call("query", statements))[-1]

    tables = await run("RETURN object::keys((INFO FOR DB).tables)")
    found = await run("RETURN meta:schema.*") if isinstance(tables, list) and "meta" in tables else None
    numbers: dict[str, int] = found if isinstance(found, dict) else {}
    if (needed := numbers.get("version", 0)) > VERSION:
        raise UnavailableError(f"a newer riffd wrote it (schema {needed}, and this one knows {VERSION}); upgrade riffd")
    if (current := numbers.get("revision", needed)) < VERSION:
        # Each step is a separate request, so that none runs after a failure. Every step is idempotent.
        *steps, last = ";\n".join(each.read_text() for each in MIGRATIONS[current:]).split("COMMIT; BEGIN;")
        for step in (*steps, f"{last}; UPSERT meta:schema SET version = {_OLDEST_WRITER}, revision = {VERSION}"):
            await run(f"BEGIN; {step}; COMMIT")


async def forbid_new_tables(transport: Transport, database: str) -> None:
    """A viewer's write changes no row, but would leave an empty table if it named a new one."""
    await retry.query(transport, f"DEFINE DATABASE OVERWRITE `{database}` STRICT")
