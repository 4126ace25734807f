"""A refused request as a list of parts, in terms that do not depend on the agent."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from riffd.transcript.images import ImageHeader, image_header
from riffd.transcript.issues import Finding, Fix, Risk
from riffd.transcript.refusals import Refusal
from riffd.transcript.values import Json, JsonPath, serialise, value_at

CHARACTERS_PER_TOKEN = 4
_TOKENS_OF_AN_IMAGE = 1600
_ENCODED_CHARACTERS_PER_TOKEN = 50


class PartKind(Enum):
    MEDIA = auto()
    OUTPUT = auto()
    """The text of a tool's result."""
    INPUT = auto()
    """A call's arguments, as an object or as text."""
    PROSE = auto()
    """A prompt, an answer or reasoning. No fix changes these."""


class Holder(NamedTuple):
    """The message that holds a part."""

    node: Any
    """The agent's own handle for the message."""
    line: int
    label: str
    """How a note tells the reader where to find the message in the archive, such as `record 3f2a`."""
    is_untried: bool = False
    """Whether the API has never accepted a request with this message's media."""


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """A part keeps no content, since a refused request can be hundreds of megabytes long."""

    kind: PartKind
    holder: Holder
    path: JsonPath
    """The path within the message. For media it leads to the whole block, which is an item of a list."""
    size: int
    """In characters."""
    tokens: int
    media_type: str = ""
    image: ImageHeader | None = None


def text_part(kind: PartKind, holder: Holder, path: JsonPath, value: object) -> Part:
    size = len(value if isinstance(value, str) else serialise(value))
    return Part(kind, holder, path, size, round(size / CHARACTERS_PER_TOKEN))


def media_part(holder: Holder, path: JsonPath, media_type: str, encoded: str) -> Part:
    if media_type.startswith("image/"):
        return Part(PartKind.MEDIA, holder, path, len(encoded), _TOKENS_OF_AN_IMAGE, media_type, image_header(encoded))
    tokens = max(_TOKENS_OF_AN_IMAGE, len(encoded) // _ENCODED_CHARACTERS_PER_TOKEN)
    return Part(PartKind.MEDIA, holder, path, len(encoded), tokens, media_type)


Change = tuple[Part, object]
"""A part and its new value. For media, the value is the text of the note that takes its place."""


class RefusedRequest(ABC):
    usual_context_tokens = 200_000

    def __init__(self, refusal: Refusal, session_id: str) -> None:
        self.refusal, self.session_id = refusal, session_id

    @cached_property
    def parts(self) -> list[Part]:
        """Everything that a resume sends, in order."""
        return list(self.find_parts())

    @abstractmethod
    def find_parts(self) -> Iterator[Part]: ...

    @abstractmethod
    def read(self, holder: Holder) -> Json:
        """Return the message in which the paths of the holder's parts start."""

    @abstractmethod
    def edits(self, changes: Sequence[Change]) -> Iterable[object]: ...

    def tokens_and_limit(self, estimate: int) -> tuple[int, int]:
        """Return the request's token count and the model's limit, for an error that states neither."""
        return estimate, min(estimate, self.usual_context_tokens)

    def value_of(self, part: Part) -> object:
        return value_at(self.read(part.holder), *part.path)

    def finding(self, line: int, message: str, summary: str, changes: Sequence[Change]) -> Finding:
        return Finding("", line, message, Fix(summary, tuple(self.edits(changes)), Risk.DISCARDS_CONTENT))

    def changed_messages(
        self, changes: Sequence[Change], text_block: Callable[[Holder, str], Json]
    ) -> Iterator[tuple[Holder, Json]]:
        """Yield each message with its changes applied. `read` must return a value that may be modified."""
        by_message: dict[int, list[Change]] = {}
        for change in changes:
            by_message.setdefault(id(change[0].holder.node), []).append(change)
        for own in by_message.values():
            message = self.read(holder := own[0][0].holder)
            notes: dict[JsonPath, set[str | int]] = {}
            for part, value in own:
                is_media, (*above, last) = part.kind is PartKind.MEDIA, part.path
                value_at(message, *above)[last] = text_block(holder, str(value)) if is_media else value
                if is_media:
                    notes.setdefault(tuple(above), set()).add(last)
            for path, indexes in notes.items():
                # A message that starts with a note would no longer count as the user's prompt.
                blocks = value_at(message, *path)
                leading = next((index for index in range(len(blocks)) if index not in indexes), 0)
                blocks[:] = [*blocks[leading:], *blocks[:leading]]
            yield holder, message


def largest_and_oldest(
    request: RefusedRequest, candidates: Iterable[Part], saving: Callable[[Part], float], excess: float
) -> list[Part]:
    """Choose at least one part, and as many as it takes to save `excess`. The oldest counts as twice its size."""
    age = {part: 2 - index / len(request.parts) for index, part in enumerate(request.parts)}
    chosen: list[Part] = []
    for part in sorted(candidates, key=lambda part: -saving(part) * age[part]):
        if chosen and excess <= 0:
            break
        chosen.append(part)
        excess -= saving(part)
    return chosen
