"""Changes to the tables that commit together or not at all."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from cbor2 import CBORTag

from riffd.surreal.database import Database
from riffd.surreal.schema import TYPED_TABLES

Row = dict[str, Any]

_FULL_ROWS = 1000
_FULL_BYTES = 2 << 20


def rows_of(table: str, key: str = "$key") -> str:
    """Return SurrealQL for one session's rows. Their ids have the form [session key, ...], so no scan is needed."""
    return f"{table}:[{key}, NONE]..=[{key}, ..]"


def insertion(table: str, rows: str) -> str:
    """Return SurrealQL that adds the missing rows.

    For a typed table, IGNORE would also skip a row with a type error.
    """
    if table in TYPED_TABLES:
        return f"INSERT INTO {table} ({rows}[WHERE !record::exists(id)]) RETURN NONE"
    return f"INSERT IGNORE INTO {table} {rows} RETURN NONE"


def present(row: Row) -> Row:
    """Drop the fields that are None, which would be stored as NULL. Queries expect NONE, which an absent field is."""
    return {name: value for name, value in row.items() if value is not None}


class Batch:
    """A batch is idempotent: committing it twice has the same effect as committing it once."""

    def __init__(self) -> None:
        self._cleared: dict[str, list[str]] = defaultdict(list)
        self._inserted: dict[str, list[Row]] = defaultdict(list)
        self._updates: dict[str, str] = {}
        self._deleted: list[CBORTag] = []
        self._replaced: list[Row] = []
        self._custom: dict[str, list[Row]] = defaultdict(list)
        self._rows = 0
        self._bytes = 0

    def __bool__(self) -> bool:
        return self._rows > 0

    @property
    def is_full(self) -> bool:
        return self._rows >= _FULL_ROWS or self._bytes >= _FULL_BYTES

    def count_bytes(self, size: int) -> None:
        self._bytes += size

    def clear(self, tables: tuple[str, ...], key: str) -> None:
        for table in tables:
            self._cleared[table].append(key)
        self._rows += 1

    def insert(self, table: str, row: Row) -> None:
        """Insert a row. An existing row is left unchanged."""
        self._inserted[table].append(row)
        self._rows += 1

    def insert_or_set(self, table: str, row: Row, field: str) -> None:
        """Insert a row, or set only `field` in an existing one. The engine does this far faster than `replace`."""
        self._updates[table] = f"ON DUPLICATE KEY UPDATE {field} = $input.{field}"
        self.insert(table, row)

    def replace(self, row: Row) -> None:
        self._replaced.append(row)
        self._rows += 1

    def delete(self, record: CBORTag) -> None:
        self._deleted.append(record)
        self._rows += 1

    def run(self, statements: str, values: Row, rows: int = 1) -> None:
        """Add SurrealQL in which `$each` holds `values`. It runs after `clear`, and before every other change."""
        self._custom[statements].append(values)
        self._rows += rows

    def convert(self, convert: Callable[[Any], Any]) -> None:
        """Replace every row, and every value of a custom statement, with what `convert` makes of it."""
        for rows in (*self._inserted.values(), *self._custom.values(), self._replaced):
            rows[:] = map(convert, rows)

    async def commit(self, database: Database) -> None:
        statements = [f"FOR $key IN $cleared.{table} {{ DELETE {rows_of(table)} }}" for table in self._cleared]
        statements += [f"FOR $each IN $custom[{index}] {{ {body} }}" for index, body in enumerate(self._custom)]
        for table in self._inserted:
            if update := self._updates.get(table):
                statements.append(f"INSERT INTO {table} ${table}_rows {update} RETURN NONE")
            else:
                statements.append(insertion(table, f"${table}_rows"))
        statements += [
            "FOR $record IN $deleted { DELETE $record }",
            "FOR $row IN $replaced { UPSERT $row.id CONTENT $row RETURN NONE }",
        ]
        await database.write(
            f"BEGIN; {'; '.join(statements)}; COMMIT",
            cleared=dict(self._cleared),
            custom=list(self._custom.values()),
            deleted=self._deleted,
            replaced=self._replaced,
            # Each table has its own parameter, because the engine copies a whole object to read one field of it.
            **{f"{table}_rows": rows for table, rows in self._inserted.items()},
        )
