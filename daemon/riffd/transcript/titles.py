"""Chooses a session's title from its first records, by one rule for every agent."""

from collections.abc import Callable, Iterable
from itertools import islice

from riffd.base.text import encodable, one_line_preview
from riffd.transcript.records import RIFFD_LABEL, Record, Text

_CHARACTERS = 120
_RECORDS_TRIED = 50


def as_title(text: str | None) -> str | None:
    """Returns the start of the text on one line, or None if the text is blank."""
    return encodable(one_line_preview((text or "").lstrip(), _CHARACTERS)) or None


def first_title(records: Iterable[Record | None], text_of: Callable[[Record], str | None]) -> str | None:
    """Returns the first title that `text_of` finds. Only a few records are read, since this runs on every append."""
    tried = filter(None, islice(records, _RECORDS_TRIED))
    return next(filter(None, (as_title(text_of(record)) for record in tried)), None)


def prompt_text(record: Record) -> str:
    """Returns what the user typed, or what a subagent was asked."""
    if record.role != "user":
        return ""
    return _own_text(record) if record.is_subagent and record.speaker == "user" else record.typed_text


def reply_text(record: Record) -> str:
    """Returns the model's words. They name a session in which nothing was typed, such as one begun with an image."""
    return _own_text(record) if record.speaker == "assistant" and not record.made_by_riffd else ""


def _own_text(record: Record) -> str:
    texts = (block.text for block in record.blocks if type(block) is Text)
    return "\n".join(text for text in texts if not text.startswith(RIFFD_LABEL))
