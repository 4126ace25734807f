"""Tells whether a compaction record has a summary."""

import re

from riffd.transcript.failed_summaries import is_failed_summary
from riffd.transcript.values import Json, string_at

# pi, and programs that embed it, append these to whatever the model wrote.
_APPENDIX = re.compile(r"(?m)^(<(read-files|modified-files|workspace-critical-rules)>|## Tool Failures$)")
_SPLIT_TURN = re.compile(r"---\s+\*\*Turn Context \(split turn\):\*\*")
_NOTHING_BEFORE_THE_TURN = "No prior history."


def has_failed_summary(compaction: Json) -> bool:
    summary = string_at(compaction, "summary") or ""
    if not summary.strip() and compaction.get("fromHook") is True:
        return False  # An extension clears the context on purpose in this way.
    sections = [each.strip() for each in _SPLIT_TURN.split(_APPENDIX.split(summary, maxsplit=1)[0])]
    written = [each for each in sections if each != _NOTHING_BEFORE_THE_TURN]
    return bool(written) and all(map(is_failed_summary, written))
