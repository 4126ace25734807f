"""A fork's parent has changed in length, so the byte offset at which the fork continues from it is wrong.

If the parent is shorter than that, Codex does not load the fork. Otherwise the fork silently loses its last inherited
items, or gains some that came after it. riffd finds the place again by its ordinal. A parent that continued differently
on two machines has other turns under the same ordinals, so that is safe only if the fork's running count of tokens
continues from the parent's there. If the parent has lost those turns, restore it: the fix only lets the fork load
without them.
"""

from collections.abc import Iterator

from riffd.agents.codex import forks
from riffd.agents.codex.home_context import HomeContext
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import lines
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(context: HomeContext) -> Iterator[Finding]:
    base, path = next(context.location.ancestors(context.header), (None, None))
    if base is None or path is None:
        return
    try:
        with open_file(path) as parent:
            if (
                forks.has_plausible_offset(parent, base)
                or (end := forks.end_by_ordinal(parent, base)) == base.end_byte_offset
            ):
                return
            severity = Severity.BLOCKS_RESUME if base.end_byte_offset > parent.size else Severity.LOSES_HISTORY
            is_proven = end is not None and forks.continues_token_count(context.source, parent, end)
            last_whole = end or max((at + len(line) for at, line in lines(parent) if line[-1:] == b"\n"), default=0)
    except (OSError, RiffdError):
        return  # An unreadable parent is reported as an issue of the parent.
    if end:
        message = f"It continues from byte {base.end_byte_offset} of its parent, and that place is now byte {end}."
        fix = Fix(
            "correct the offset", (forks.set_end_offset(context.source, end),), None if is_proven else Risk.OTHER_TURNS
        )
    else:
        message = "Its parent has lost turns that it inherits. Try `riffd restore --force` on the parent."
        fix = Fix(
            "continue from the parent's end", (forks.set_end_offset(context.source, last_whole),), Risk.DISCARDS_CONTENT
        )
    if last_whole != base.end_byte_offset:
        yield Finding(f"{base.end_byte_offset} {end}", 1, message, fix if last_whole else None, severity)


RULE = Rule(
    "codex-fork-offset",
    910,
    find,
    (Severity.BLOCKS_RESUME, Severity.LOSES_HISTORY),
    "Correct the offset in the fork's header",
    (Risk.DISCARDS_CONTENT, Risk.OTHER_TURNS),
    checks_external_state=True,
)
