"""A repair as a unified diff that a person can read: whole lines, with long unchanged stretches left out."""

import re
from collections.abc import Iterator

from riffd.base.source import BytesSource, lines
from riffd.base.text import common_affix_lengths
from riffd.transcript.splices import Patched

_MAX_HUNKS = 200
_MAX_LINES_PER_SIDE = 40
_CONTEXT_CHARACTERS = 60
_LINE_CHARACTERS = 900


def unified_diff(path: str, result: Patched) -> list[str]:
    output = [f"--- {path}", f"+++ {path} (repaired)"]
    shift = 0
    for count, (number, old, new) in enumerate(_hunks(result)):
        if count == _MAX_HUNKS:
            output.append("… and more changes")
            break
        output.append(f"@@ -{number},{len(old)} +{number + shift},{len(new)} @@")
        shift += len(new) - len(old)
        before, after = ([_text(line) for line in side[:_MAX_LINES_PER_SIDE]] for side in (old, new))
        if len(before) == len(after):
            pairs = [_focus(*pair) for pair in zip(before, after, strict=True)]
            before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        for sign, shown, side in (("-", before, old), ("+", after, new)):
            output += [sign + _clip(line) for line in shown]
            output += [f"{sign}… {len(side) - len(shown):,} more lines"] if len(side) > len(shown) else []
    return output


def _hunks(result: Patched) -> Iterator[tuple[int, list[bytes], list[bytes]]]:
    """Yield the first line number, the old lines and the new lines of each changed range."""
    splices = list(result.splices)[::-1]
    old: list[bytes] = []
    first = start = covered = shift = growth = number = 0

    def hunk(end: int) -> tuple[int, list[bytes], list[bytes]]:
        new = [line for _, line in lines(BytesSource(result.read(start + shift, end - start + growth)))]
        kept = 1 if old and new[-1:] == old[-1:] else 0  # Omit the unchanged line that follows an insertion.
        return first, old[: len(old) - kept], new[: len(new) - kept]

    for number, (offset, line) in enumerate(lines(result.base), 1):
        end = offset + len(line)
        if not old and not (splices and splices[-1].offset < end):
            if not splices:
                return
            continue
        if not old:
            first, start = number, offset
        old.append(line)
        while splices and splices[-1].offset < end:
            splice = splices.pop()
            covered, growth = splice.offset + splice.size, growth + len(splice.data) - splice.size
        if covered <= end:
            yield hunk(end)
            old, shift, growth = [], shift + growth, 0
    if splices:
        added = b"".join(bytes(splice.data) for splice in reversed(splices)).lstrip(b"\r\n")
        yield number + 1, [], [line for _, line in lines(BytesSource(added))]


def _text(line: bytes) -> str:
    text = line.decode(errors="replace").rstrip("\r\n").replace("\ufeff", "⟨BOM⟩")
    return re.sub("\0+", lambda run: f"⟨{len(run[0]):,} NUL⟩", text)


def _focus(old: str, new: str) -> tuple[str, str]:
    """Shorten the common prefix and suffix of two lines to a little context."""
    head, tail = (max(0, shared - _CONTEXT_CHARACTERS) for shared in common_affix_lengths(old, new))
    old, new = ("…" * bool(head) + line[head : len(line) - tail] + "…" * bool(tail) for line in (old, new))
    return old, new


def _clip(line: str) -> str:
    if len(line) <= _LINE_CHARACTERS:
        return line
    half = _LINE_CHARACTERS // 2
    return f"{line[:half]}⟨{len(line) - 2 * half:,} more characters⟩{line[-half:]}"
