"""Recognises a compaction's summary that holds nothing of the conversation that it replaces."""

import re

_LONGEST_ERROR = 3000
_ERROR = re.compile(
    r"API Error\b|Prompt is too long|Request (timed out|was aborted|too large)|Credit balance is too low"
    r"|Invalid API key|Not logged in|Claude (AI )?usage limit reached|You.ve hit your [\w ]*limit"
)
_UNAVAILABLE = re.compile(
    r"\W*(Context contained \d+ messages[^.\n]*\.\s*)?"
    r"(summary (is )?(unavailable|not available)( due to [\w ]{1,40})?|no summary (is )?(available|generated))"
    r"\W*(Older messages were truncated\W*)?",
    re.IGNORECASE,
)


def is_failed_summary(text: str) -> bool:
    """Whether the text is empty, is an error, or only says that there is no summary.

    The caller first removes whatever its client puts around the model's words.
    """
    text = text.strip()
    return len(text) < _LONGEST_ERROR and bool(not text or _ERROR.match(text) or _UNAVAILABLE.fullmatch(text))
