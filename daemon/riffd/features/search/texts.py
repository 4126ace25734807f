"""The index's copy of each passage's text, for snippets, substring scans and deletions.

A file's passages are compressed together in blocks, which takes half the space of compressing each one. A block has the
id of the last passage that was put in it.
"""

import sqlite3
from collections.abc import Iterator, Sequence

import msgspec
import zstandard

TEXT_SCHEMA = "CREATE TABLE body (id INTEGER PRIMARY KEY, block BLOB);"

_BLOCK_BYTES = 64 << 10
_REOPENED_BYTES = 8 << 10
"""A block that compresses to less than this also takes its file's next passages."""

_Block = dict[int, bytes]
_decode = msgspec.msgpack.Decoder(_Block).decode


class PassageTexts:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self._compress = zstandard.ZstdCompressor(level=3, write_checksum=True).compress
        self._decompress = zstandard.ZstdDecompressor().decompress
        self._pending: _Block = {}
        self._pending_bytes = 0

    def continue_file(self, ids: tuple[int, int]) -> None:
        """Reopens the last block in this range of ids if it is small, since a live session grows a line at a time."""
        self.flush()
        last = "SELECT id, block FROM body WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
        if (row := self._sql.execute(last, ids).fetchone()) and len(row[1]) < _REOPENED_BYTES:
            self._sql.execute("DELETE FROM body WHERE id = ?", [row[0]])
            self._pending = _decode(self._decompress(row[1]))
            self._pending_bytes = sum(map(len, self._pending.values()))

    def add(self, passage_id: int, data: bytes) -> None:
        """The id must be the highest of its file. Call `flush` before adding to another file, and before reading."""
        if self._pending_bytes + len(data) > _BLOCK_BYTES:
            self.flush()
        self._pending[passage_id] = data
        self._pending_bytes += len(data)

    def flush(self) -> None:
        if self._pending:
            self._save(max(self._pending), self._pending)
            self._pending, self._pending_bytes = {}, 0

    def _save(self, block_id: int, block: _Block) -> None:
        self._sql.execute("REPLACE INTO body VALUES (?, ?)", [block_id, self._compress(msgspec.msgpack.encode(block))])

    def _block_of(self, passage_id: int) -> tuple[int, _Block]:
        row = self._sql.execute("SELECT id, block FROM body WHERE id >= ? ORDER BY id LIMIT 1", [passage_id]).fetchone()
        if row is None or passage_id not in (block := _decode(self._decompress(row[1]))):
            raise sqlite3.IntegrityError("a passage has no text")
        return row[0], block

    def read(self, ids: Sequence[int]) -> Iterator[tuple[int, str]]:
        """The ids should be in ascending order."""
        block: _Block = {}
        for each in ids:
            if each not in block:
                _, block = self._block_of(each)
            yield each, block[each].decode()

    def delete(self, ids: Sequence[int]) -> None:
        """The ids must be in ascending order."""
        deleted, block_id = set(ids), 0
        for each in ids:
            if each > block_id:
                block_id, block = self._block_of(each)
                if kept := {other: data for other, data in block.items() if other not in deleted}:
                    self._save(block_id, kept)
                else:
                    self._sql.execute("DELETE FROM body WHERE id = ?", [block_id])
