"""Finds and masks a secret in a file on the disk, which may be plain, compressed or an SQLite database.

A plain file is overwritten in place and keeps its length. So a client that riffd did not detect loses no line, open
descriptors stay valid, and no other file is left with the old bytes.
"""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import zstandard

from riffd.base import durable, system
from riffd.base.errors import RiffdError, describe
from riffd.base.files import OpenFile, open_file
from riffd.base.liveness import LiveError
from riffd.base.source import chunks
from riffd.editing import writing
from riffd.storage.frames import compress_all, unpacked
from riffd.transcript.secret import Secret
from riffd.transcript.splices import overwritten

_BUSY_SECONDS = 2
_PRIMARY_CODE = 0xFF
_TRANSIENT_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL)
_MAGIC_BYTES = {".zst": zstandard.FRAME_HEADER, ".sqlite": b"SQLite format 3"}


def packing_of(path: str) -> str | None:
    """Return the suffix if the file is compressed or is an SQLite database, and None for a plain file."""
    if (start := _MAGIC_BYTES.get(suffix := os.path.splitext(path)[1])) is None:
        return None
    with durable.opened(path, os.O_RDONLY) as descriptor:
        return suffix if os.pread(descriptor, len(start), 0) == start else None


def occurrences(secret: Secret, path: str) -> Iterator[object]:
    if (packing := packing_of(path)) == ".zst":
        yield from secret.splices(unpacked(Path(path)))
    elif packing == ".sqlite":
        yield from _in_database(secret, path)
    else:
        yield from _in_bytes(secret, path)


def _in_bytes(secret: Secret, path: str) -> Iterator[object]:
    with open_file(path) as file:
        yield from secret.splices(chunks(file))


def masked_content(secret: Secret, packed: Path) -> Iterator[bytes]:
    """Stream what can be read of a compressed file, with the secret masked. A second reader searches ahead."""
    return overwritten(unpacked(packed), secret.splices(unpacked(packed)))


def mask(secret: Secret, path: str, size: int, mtime_ns: int) -> None:
    """Mask the secret, and restore the mtime if the file still has `size`. An interrupted call can be repeated."""
    try:
        _mask_file(secret, path, size, mtime_ns)
    except (OSError, RiffdError):
        raise
    except Exception as error:  # A MemoryError, for example. It must not stop the other files.
        raise RiffdError(f"it could not be redacted: {describe(error)}") from None


def _mask_file(secret: Secret, path: str, size: int, mtime_ns: int) -> None:
    if (packing := packing_of(path)) == ".sqlite":
        return _mask_database(secret, path)
    with open_file(path) as file:
        try:
            writing.lock(file)
        except RiffdError as error:
            raise LiveError(str(error)) from None
        if packing == ".zst":
            durable.write_durably(path, compress_all(masked_content(secret, Path(path))), mtime=mtime_ns / 1e9)
            return os.chmod(path, stat.S_IMODE(file.status.st_mode))
        with _writable(file) as descriptor:
            for offset, _, mark in secret.splices(chunks(file)):
                os.lseek(descriptor, offset, os.SEEK_SET)
                durable.write_all(descriptor, bytes(mark))
            if os.fstat(descriptor).st_size == size:
                os.utime(descriptor, ns=(file.status.st_atime_ns, mtime_ns))
            return system.flush(descriptor)


@contextmanager
def _writable(file: OpenFile) -> Iterator[int]:
    """Open the file for writing even if it is read-only, as the backup of a read-only file is."""
    mode = stat.S_IMODE(file.status.st_mode)
    if is_read_only := not mode & stat.S_IWUSR:
        os.fchmod(file.descriptor, mode | stat.S_IWUSR)
    try:
        with durable.opened(file.path, os.O_WRONLY) as descriptor:
            if not os.path.samestat(os.fstat(descriptor), file.status):
                raise LiveError("it has just been replaced")
            yield descriptor
    finally:
        if is_read_only:
            os.fchmod(file.descriptor, mode)


@contextmanager
def _database(secret: Secret, path: str) -> Iterator[tuple[sqlite3.Connection, list[tuple[str, str]]]]:
    """Yield a connection that has the SQL function `covered`, and the quoted table and name of every column."""

    def covered(value: str | bytes | float | None) -> str | bytes | float | None:
        if isinstance(value, str):
            return secret.mask_text(value)
        return secret.mask(value) if isinstance(value, bytes) else value

    try:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=rw", timeout=_BUSY_SECONDS, uri=True)) as database:
            database.create_function("covered", 1, covered, deterministic=True)
            columns = database.execute(
                """SELECT printf('"%w"', t.name), printf('"%w"', c.name)
                FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"""
            )
            yield database, columns.fetchall()
    except sqlite3.Error as error:
        is_transient = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE in _TRANSIENT_ERRORS
        raise (LiveError if is_transient else RiffdError)(f"SQLite says: {secret.mask_text(str(error))}") from None


def _in_database(secret: Secret, path: str) -> list[object]:
    """Search the rows, since a long value spans pages, and then the bytes, which may still hold a deleted value."""
    with _database(secret, path) as (database, columns):
        selections = (f"SELECT 1 FROM {table} WHERE covered({name}) != {name}" for table, name in columns)
        rows: list[object] = [row for selection in selections for row in database.execute(selection)]
    return rows or [
        found for each in (path, f"{path}-wal") if os.path.exists(each) for found in _in_bytes(secret, each)
    ]


def _mask_database(secret: Secret, path: str) -> None:
    with _database(secret, path) as (database, columns):
        with database:
            for table, name in columns:
                database.execute(f"UPDATE {table} SET {name} = covered({name}) WHERE covered({name}) != {name}")
        database.execute("VACUUM")
        if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise LiveError("another program is reading it")
