"""What the detector reports, and what to do about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

PREVIEW_LENGTH = 100


class Method(StrEnum):
    """How a duplicate was recognised."""

    HASH = "hash"
    """The text is an exact copy."""
    PATTERN = "pattern"
    """A run of blocks is repeated, or an answer starts over."""
    SIMILARITY = "similarity"
    """The text is nearly the same. It may be a correction, so it must never be removed."""


class Stage(StrEnum):
    """The layer that caused a duplicate."""

    MODEL = "model"
    """The repeat is inside one response."""
    RUNNER = "runner"
    """A second response or tool output came with no new prompt."""
    HISTORY = "history"
    """The same records were stored again."""
    STREAM = "stream"
    """Chunks are cumulative, or a final event repeats its partial ones."""


class RepeatKind(StrEnum):
    """The type of message that was duplicated."""

    PROMPT = "prompt"
    TEXT = "text"
    CALL = "call"
    RESULT = "result"


@dataclass(frozen=True, slots=True)
class RepeatFinding:
    """One duplicate. It locates the later copy, never the original."""

    method: Method
    stage: Stage
    kind: RepeatKind
    record_id: str
    response_id: str | None
    """This is None for a prompt. The detector leaves it as None for a result too."""
    position: int
    """Where the copy starts, in characters, in the record's text blocks joined by a blank line."""
    length: int
    preview: str


def advise(stage: Stage, model: str | None = None, sampling: Mapping[str, object] | None = None) -> str:
    """Say what to do about a duplicate from `stage`. Sampling settings that are None count as not recorded."""
    match stage:
        case Stage.MODEL:
            settings = ", ".join(f"{name}={value}" for name, value in (sampling or {}).items() if value is not None)
            return (
                f"{model or 'The model'} repeated itself within one response "
                f"({settings or 'no sampling settings recorded'}). "
                "Try a higher temperature, a repetition penalty or a shorter context."
            )
        case Stage.RUNNER:
            return (
                "A second response or tool output came with no new prompt. Look for a retry, a stream fallback "
                "or a blocking Stop hook, and check whether a tool ran twice."
            )
        case Stage.HISTORY:
            return (
                "The same records were stored again. Look for a resume, a compaction or a proxy "
                "that appends history which is already there."
            )
        case Stage.STREAM:
            return (
                "The stream sends text again, in cumulative chunks or in a final event. "
                "Replace the text so far instead of appending to it."
            )
