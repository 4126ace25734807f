"""Brings a database up to this release's schema, one `.surql` file a version.

Machines that share a server are not upgraded at once. So `meta:schema` has two numbers: `revision` is the schema, and
`version` the oldest one that a riffd may know and still write here. Every release refuses a `version` above its own.
"""

from pathlib import Path

from riffd.surreal import retry
from riffd.surreal.rpc import Transport, UnavailableError, statement_results

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.surql"))
VERSION = len(MIGRATIONS)
_OLDEST_WRITER = 1
"""Raise it with a migration that an earlier release's rows would not survive."""

TYPED_TABLES = frozenset({"machine", "session", "issue", "repair", "move", "duplicate", "reread"})


async def migrate(transport: Transport) -> None:
    """After a conflict it reads the revision again, because the other client has probably migrated the database."""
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
        # Each is a request of its own, so that none runs after one has failed. All can be run again.
        *steps, last = ";\n".join(each.read_text() for each in MIGRATIONS[current:]).split("COMMIT; BEGIN;")
        for step in (*steps, f"{last}; UPSERT meta:schema SET version = {_OLDEST_WRITER}, revision = {VERSION}"):
            await run(f"BEGIN; {step}; COMMIT")
