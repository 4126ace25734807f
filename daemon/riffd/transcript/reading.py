"""Reads a transcript's lines in order, for the agents whose lines are not one record each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from riffd.transcript.records import Record


class Read(NamedTuple):
    key: int
    """An offset in the line that first held the record. No other record has it."""
    line: int
    record: Record
    """As it now stands."""
    news: Record | None
    """The blocks that no earlier line held, under a uuid of their own."""

    @property
    def is_rewrite(self) -> bool:
        """It takes the place of the record that came with this key."""
        return self.news is not self.record


class RecordReader(Protocol):
    def __call__(self, line: bytes, offset: int, number: int, /) -> Sequence[Read]:
        """Takes every line from the first on. One without its end may come again."""


def one_a_line(read_record: Callable[[bytes], Record | None]) -> RecordReader:
    def read(line: bytes, offset: int, number: int) -> Sequence[Read]:
        record = read_record(line)
        return () if record is None else (Read(offset, number, record, record),)

    return read
