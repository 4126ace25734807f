"""A fork names the byte at which its share of its parent ends, so that number has to follow the parent's changes."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from riffd.agents.codex import layout
from riffd.agents.codex.header import Base, first_line, header_at
from riffd.agents.codex.thread_settings import with_values
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source, chunks, lines
from riffd.transcript.outside import DependentEdit
from riffd.transcript.splices import Patched, Splice

_ORDINAL = re.compile(rb'"ordinal"\s*:\s*(\d{1,19})')
_LINE_START_BYTES = 128


class _Tokens(Struct):
    input_tokens: int
    output_tokens: int


class _Usage(Struct):
    """Of one response, and of the thread up to and with it."""

    usage: _Tokens
    thread_token_usage: _Tokens


class _UsageLine(Struct):
    payload: _Usage


def ordinal_of(line: bytes) -> int | None:
    """The client writes it ahead of the payload."""
    return int(found[1]) if (found := _ORDINAL.search(line, 0, _LINE_START_BYTES)) else None


def starts_a_line(source: Source, offset: int) -> bool:
    return 0 < offset <= source.size and source.read(offset - 1, 1) == b"\n"


def looks_right(parent: Source, base: Base) -> bool:
    """Without reading the parent: a line starts there, and it is not one that the fork should have."""
    if not starts_a_line(parent, base.end_byte_offset):
        return False
    following = ordinal_of(parent.read(base.end_byte_offset, _LINE_START_BYTES))
    return following is None or following >= base.end_ordinal_exclusive


def end_by_ordinal(parent: Source, base: Base) -> int | None:
    """None if the parent ends before that."""
    for offset, line in lines(parent):
        if (ordinal := ordinal_of(line)) is not None and ordinal >= base.end_ordinal_exclusive:
            return offset
        if ordinal == base.end_ordinal_exclusive - 1 and line.endswith(b"\n"):
            return offset + len(line)
    return None


def counts_on_from(fork: Source, parent: Source, end: int) -> bool:
    """A fork's running count of tokens starts at that of the turns which it inherits, and so identifies them."""
    first, last = next(_usages_in(fork, fork.size), None), deque(_usages_in(parent, end), maxlen=1)
    if first is None or not last or first.usage == last[0].usage:  # Some providers report fixed numbers.
        return False
    own, total = first.usage, first.thread_token_usage
    inherited = _Tokens(total.input_tokens - own.input_tokens, total.output_tokens - own.output_tokens)
    return inherited == last[0].thread_token_usage


def _usages_in(source: Source, end: int) -> Iterator[_Usage]:
    for offset, line in lines(source):
        if offset >= end:
            return
        if b'"token_usage_record"' in line[:_LINE_START_BYTES]:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                yield msgspec.json.decode(line, type=_UsageLine).payload


def with_end(fork: Source, end: int) -> Splice:
    return with_values(0, first_line(fork), {("payload", "history_base", "end_byte_offset"): end})


def moves_bytes(result: Patched) -> bool:
    return any(size != len(data) and offset < result.base.size for offset, size, data in result.splices)


def dependent_edits(path: str, result: Patched) -> list[DependentEdit]:
    if result.only_appends:
        return []
    forks: dict[str, list[tuple[str, Base]]] = defaultdict(list)
    for other in layout.rollouts_around(path) if _may_shift(result) else ():
        if (header := header_at(other)) and header.history_base:
            forks[header.history_base.thread_id].append((other, header.history_base))
    return _following(path, result, forks)


def _may_shift(result: Patched) -> bool:
    """A change that keeps every size can still move the end of a line, if it spans several."""
    return moves_bytes(result) or any(_spans_lines(result.base, offset, size) for offset, size, _ in result.splices)


def _spans_lines(source: Source, offset: int, size: int) -> bool:
    return any(b"\n" in data for data in chunks(source, offset, offset + size - 1))


def _following(path: str, result: Patched, forks: dict[str, list[tuple[str, Base]]]) -> list[DependentEdit]:
    found = []
    for fork, base in forks.pop(layout.part_id_of(path), ()):
        if (end := _end_after(result, base)) is None and looks_right(result.base, base):
            raise RiffdError(f"it would lose turns that its fork {layout.session_id_of(fork)} goes on from")
        if end is not None and end != base.end_byte_offset:
            with open_file(fork) as file:
                splices = [with_end(file, end)]  # One more digit moves the bytes of the fork's own forks.
                found += [DependentEdit(fork, splices), *_following(fork, Patched(file, splices), forks)]
    return found


def _end_after(result: Patched, base: Base) -> int | None:
    """By position where that tells, since a repair may have changed the ordinals."""
    end = base.end_byte_offset
    touching = ((offset, size) for offset, size, _ in result.splices if offset < end <= offset + size)
    is_within_a_change = any(_spans_lines(result.base, *each) for each in touching)
    shifted = end + sum(len(data) - size for offset, size, data in result.splices if offset < end)
    if not is_within_a_change and starts_a_line(result.base, end) and starts_a_line(result, shifted):
        return shifted
    return end_by_ordinal(result, base)
