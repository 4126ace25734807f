"""The journal's storage: hash-chained lines, kept in two files so that either can heal the other."""

import os
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from riffd.base import durable, system
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp

FORMAT = 3
_REDACTED = b'{"type":"redacted"'


class _Fields(Struct):
    v: int = 1
    previous: str = ""
    hash: str = ""
    entry: Raw = Raw()


class ChainLine(NamedTuple):
    data: bytes
    fields: _Fields
    is_intact: bool


class HashChain:
    def __init__(self, path: Path) -> None:
        self._paths = (path, spare_of(path))
        copies = [_read(each) for each in self._paths]
        self.torn_bytes = len(copies[0]) - copies[0].rfind(b"\n") - 1
        self.lines = _merge(_since_the_last_redaction([list(_lines(copy)) for copy in dict.fromkeys(copies)]))
        if newer := next((line for line in self.lines if line.is_intact and line.fields.v > FORMAT), None):
            raise RiffdError(f"{path} was written by a newer riffd (format {newer.fields.v}); upgrade riffd")
        self._stamps: list[FileStamp | None] = []

    @property
    def head(self) -> str:
        return next((line.fields.hash for line in reversed(self.lines) if line.fields.hash), "")

    def faults(self) -> Iterator[str]:
        """Describe each break in the chain that neither file can heal."""
        expected: str | None = ""
        for number, line in enumerate(self.lines, 1):
            if not line.is_intact:
                yield f"line {number} of {self._paths[0]} is damaged, so the hash chain breaks there"
            elif expected not in (None, line.fields.previous):
                yield f"the hash chain of {self._paths[0]} breaks at line {number}: entries are missing"
            expected = line.fields.hash if line.is_intact else None

    @property
    def is_unmodified(self) -> bool:
        return self._stamps == list(map(_stamp, self._paths))

    def heal(self) -> list[str]:
        """Make both files hold every line.

        Return the damage that was found, except for what a crash normally leaves.
        """
        whole, found = b"".join(line.data for line in self.lines), []
        for path in self._paths:
            if (data := _read(path)) == whole:
                continue
            ended = data[: data.rfind(b"\n") + 1]
            if _redactions(_lines(data)) < _redactions(self.lines) and all(line.is_intact for line in _lines(data)):
                pass  # A kill can leave the spare unredacted. It is not set aside, since it has the old hashes.
            elif not whole.startswith(ended):
                aside = path.with_name(f"journal.damaged-{sha256(data).hexdigest()[:8]}")
                durable.write_durably(aside, [data])
                found.append(f"the hash chain of {path} was damaged; the file as it was found is {aside}")
            # The spare is written second, so a crash can leave it a line behind.
            elif (missing := whole.count(b"\n", len(ended))) > (path is self._paths[1]):
                found.append(f"{path} had lost {missing} of its {len(self.lines)} entries, which its other copy held")
            durable.write_durably(path, [whole])
        self._stamps = list(map(_stamp, self._paths))
        return found

    def append(self, entry: bytes, version: int) -> None:
        fields = _Fields(version, self.head, _hash(self.head, entry), Raw(entry))
        line = ChainLine(msgspec.json.encode(fields) + b"\n", fields, True)
        try:
            for path in self._paths:
                with durable.opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as descriptor:
                    durable.write_all(descriptor, line.data)
                    system.flush(descriptor)
            if not self.lines:
                durable.flush(self._paths[0].parent)
            self.lines.append(line)
        except OSError:
            for path, stamp in zip(self._paths, self._stamps, strict=True):
                if path.exists():
                    os.truncate(path, stamp.size if stamp else 0)
            raise
        finally:
            self._stamps = list(map(_stamp, self._paths))

    def rewrite(self, rewritten: Callable[[bytes], bytes], entry: bytes) -> None:
        """Atomically rewrite the entries and append one. An existing break in the chain is preserved."""
        lines, hashes = [], dict[str, str]()
        for line in self.lines:
            previous = hashes.get(line.fields.previous, line.fields.previous)
            new = rewritten(old := bytes(line.fields.entry))
            if (previous, new) == (line.fields.previous, old):
                lines.append(line)
                continue
            fields = _Fields(line.fields.v, previous, _hash(previous, new) if line.is_intact else "", Raw(new or b"0"))
            lines.append(ChainLine(msgspec.json.encode(fields) + b"\n", fields, line.is_intact))
            if line.is_intact:
                hashes[line.fields.hash] = fields.hash
        head = hashes.get(self.head, self.head)
        fields = _Fields(FORMAT, head, _hash(head, entry), Raw(entry))
        lines.append(ChainLine(msgspec.json.encode(fields) + b"\n", fields, True))
        durable.write_durably(self._paths[0], (line.data for line in lines))
        self.lines = lines
        self.heal()


def spare_of(path: Path) -> Path:
    return path.with_suffix(".spare.jsonl")


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _stamp(path: Path) -> FileStamp | None:
    return FileStamp.of(path.stat()) if path.exists() else None


def _hash(previous: str, entry: bytes) -> str:
    return sha256(previous.encode() + entry).hexdigest()


def _lines(copy: bytes) -> Iterator[ChainLine]:
    """Parse the complete lines. A torn last entry never took effect, so it is skipped."""
    for data in filter(bytes.strip, copy.split(b"\n")[:-1]):
        try:
            fields = msgspec.json.decode(data, type=_Fields)
        except (msgspec.DecodeError, UnicodeDecodeError):
            fields = _Fields()
        yield ChainLine(data + b"\n", fields, fields.hash == _hash(fields.previous, bytes(fields.entry)))


def _redactions(lines: Iterable[ChainLine]) -> int:
    return sum(line.is_intact and memoryview(line.fields.entry)[: len(_REDACTED)] == _REDACTED for line in lines)


def _since_the_last_redaction(copies: list[list[ChainLine]]) -> list[list[ChainLine]]:
    """Drop a copy that predates the latest redaction, because its hashes form a different chain."""
    counts = list(map(_redactions, copies)) if copies[1:] else [0]
    return [copy for copy, count in zip(copies, counts, strict=True) if count == max(counts)]


def _merge(copies: Iterable[list[ChainLine]]) -> list[ChainLine]:
    """Order every intact line after its predecessor. A damaged line is kept only where no intact one replaces it."""
    intact: dict[str, ChainLine] = {}
    damaged_after: dict[str, list[ChainLine]] = {}
    for copy in copies:
        previous, damaged = "", dict[str, list[ChainLine]]()
        for line in copy:
            if not line.is_intact:
                damaged.setdefault(previous, []).append(line)
            # The hash covers neither a line's format number nor its JSON encoding.
            elif (duplicate := intact.get(previous := line.fields.hash)) is None or _irregularities(
                line
            ) < _irregularities(duplicate):
                intact[previous] = line
        damaged_after = damaged | damaged_after
    for line in intact.values():
        damaged_after.pop(line.fields.previous, None)
    following = {line.fields.previous: line for line in reversed(intact.values())}
    merged = damaged_after.get("", [])
    starts = [line for line in intact.values() if line.fields.previous not in intact]
    for start in [*sorted(starts, key=lambda line: bool(line.fields.previous)), *intact.values()]:
        current: ChainLine | None = start
        while current is not None and current.fields.hash in intact:
            del intact[current.fields.hash]
            merged += [current, *damaged_after.get(current.fields.hash, ())]
            current = following.get(current.fields.hash)
    return merged


def _irregularities(line: ChainLine) -> tuple[bool, bool]:
    return line.data != msgspec.json.encode(line.fields) + b"\n", not 0 < line.fields.v <= FORMAT
