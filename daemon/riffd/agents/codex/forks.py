"""Keeps a fork valid when its parent changes.

A fork's header holds the byte offset at which its inherited part of the parent ends. That offset must be updated when
the parent's bytes shift.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from riffd.agents.codex import layout
from riffd.agents.codex.header import HistoryBase, first_line, header_at
from riffd.agents.codex.thread_settings import with_values
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source, chunks, lines
from riffd.transcript.external import DependentEdit
from riffd.transcript.splices import Patched, Splice

_ORDINAL = re.compile(rb'"ordinal"\s*:\s*(\d{1,19})')
_LINE_START_BYTES = 128


class _Tokens(Struct):
    input_tokens: int
    output_tokens: int


class _TokenUsage(Struct):
    """The token usage of one response, and the thread's total up to and including that response."""

    usage: _Tokens
    thread_token_usage: _Tokens


class _TokenUsageLine(Struct):
    payload: _TokenUsage


def ordinal_of(line: bytes) -> int | None:
    """The client writes the ordinal before the payload, so only the start of the line is searched."""
    return int(found[1]) if (found := _ORDINAL.search(line, 0, _LINE_START_BYTES)) else None


def starts_a_line(source: Source, offset: int) -> bool:
    return 0 < offset <= source.size and source.read(offset - 1, 1) == b"\n"


def has_plausible_offset(parent: Source, base: HistoryBase) -> bool:
    """Check the fork's offset without reading the whole parent.

    A line must start at the offset, and it must not be a line that the fork should inherit.
    """
    if not starts_a_line(parent, base.end_byte_offset):
        return False
    following = ordinal_of(parent.read(base.end_byte_offset, _LINE_START_BYTES))
    return following is None or following >= base.end_ordinal_exclusive


def end_by_ordinal(parent: Source, base: HistoryBase) -> int | None:
    """Return the offset in the parent that matches the fork's end ordinal, or None if the parent ends earlier."""
    for offset, line in lines(parent):
        if (ordinal := ordinal_of(line)) is not None and ordinal >= base.end_ordinal_exclusive:
            return offset
        if ordinal == base.end_ordinal_exclusive - 1 and line.endswith(b"\n"):
            return offset + len(line)
    return None


def continues_token_count(fork: Source, parent: Source, end: int) -> bool:
    """Return whether the fork's running token count continues from the parent's count at `end`.

    A fork's count starts at the total of the turns that it inherits, and so identifies those turns.
    """
    first, last = next(_usages_in(fork, fork.size), None), deque(_usages_in(parent, end), maxlen=1)
    if first is None or not last or first.usage == last[0].usage:  # Some providers report fixed numbers.
        return False
    own, total = first.usage, first.thread_token_usage
    inherited = _Tokens(total.input_tokens - own.input_tokens, total.output_tokens - own.output_tokens)
    return inherited == last[0].thread_token_usage


def _usages_in(source: Source, end: int) -> Iterator[_TokenUsage]:
    for offset, line in lines(source):
        if offset >= end:
            return
        if b'"token_usage_record"' in line[:_LINE_START_BYTES]:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                yield msgspec.json.decode(line, type=_TokenUsageLine).payload


def set_end_offset(fork: Source, end: int) -> Splice:
    return with_values(0, first_line(fork), {("payload", "history_base", "end_byte_offset"): end})


def moves_bytes(result: Patched) -> bool:
    return any(size != len(data) and offset < result.base.size for offset, size, data in result.splices)


def dependent_edits(path: str, result: Patched) -> list[DependentEdit]:
    if result.only_appends:
        return []
    forks: dict[str, list[tuple[str, HistoryBase]]] = defaultdict(list)
    for other in layout.rollouts_near(path) if _may_shift(result) else ():
        if (header := header_at(other)) and header.history_base:
            forks[header.history_base.thread_id].append((other, header.history_base))
    return _fork_edits(path, result, forks)


def _may_shift(result: Patched) -> bool:
    """A change that preserves every size can still move a line's end, if it spans several lines."""
    return moves_bytes(result) or any(_spans_lines(result.base, offset, size) for offset, size, _ in result.splices)


def _spans_lines(source: Source, offset: int, size: int) -> bool:
    return any(b"\n" in data for data in chunks(source, offset, offset + size - 1))


def _fork_edits(path: str, result: Patched, forks: dict[str, list[tuple[str, HistoryBase]]]) -> list[DependentEdit]:
    found = []
    for fork, base in forks.pop(layout.part_id_of(path), ()):
        if (end := _end_offset_after(result, base)) is None and has_plausible_offset(result.base, base):
            raise RiffdError(f"it would lose turns that its fork {layout.session_id_of(fork)} goes on from")
        if end is not None and end != base.end_byte_offset:
            with open_file(fork) as file:
                # A longer number shifts this fork's bytes, which affects its own forks.
                splices = [set_end_offset(file, end)]
                found += [DependentEdit(fork, splices), *_fork_edits(fork, Patched(file, splices), forks)]
    return found


def _end_offset_after(result: Patched, base: HistoryBase) -> int | None:
    """Return the fork's new end offset. Positions are preferred to ordinals, which a repair may have changed."""
    end = base.end_byte_offset
    touching = ((offset, size) for offset, size, _ in result.splices if offset < end <= offset + size)
    is_within_a_change = any(_spans_lines(result.base, *each) for each in touching)
    shifted = end + sum(len(data) - size for offset, size, data in result.splices if offset < end)
    if not is_within_a_change and starts_a_line(result.base, end) and starts_a_line(result, shifted):
        return shifted
    return end_by_ordinal(result, base)
