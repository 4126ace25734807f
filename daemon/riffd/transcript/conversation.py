"""The neutral conversation through which a session is converted, and the interface of each agent's reader and writer.

A reader yields what a resume loads as `StoredMessage`s, newest first. They are decoded on demand, so a conversion reads
only as much of a long session as fits. A writer gets a `Conversation`, which is already paired, fitted and cleaned.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import Struct

from riffd.base.source import Source
from riffd.transcript.tool_mapping import NativeTool, Operation, native_call, operation_in
from riffd.transcript.values import Json, parse_encodable

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"


class Media(Struct, frozen=True):
    type: str
    data: str
    """Base64. It is empty if the transcript holds only an address or a provider's file id."""


Part = str | Media


class Kind(StrEnum):
    PROMPT = "prompt"
    REPLY = "reply"
    CONTEXT = "context"
    """What a client adds in the user's role, such as an attached file or a hook's output."""
    SUMMARY = "summary"


class Omission(StrEnum):
    """The kinds of content that a conversion leaves out. These names are public."""

    REASONING = "reasoning"
    ENCRYPTED_SUMMARY = "encrypted_summary"
    PROVIDER_ITEM = "provider_item"
    MEDIA = "media"
    SHORTENED = "shortened"
    CALLS = "calls"
    CONTEXT = "context"
    MESSAGES = "messages"
    MISSING_BASE = "missing_base"
    UNREPAIRED = "unrepaired"


class Said(Struct, frozen=True):
    kind: Kind
    part: Part


class Called(Struct, frozen=True):
    id: str
    name: str
    arguments: Any
    """An object, or the text of a tool that takes free-form input."""


class Returned(Struct, frozen=True):
    call_id: str
    parts: list[Part]
    failed: bool = False


Item = Said | Called | Returned | Omission


class Decoded(NamedTuple):
    items: Sequence[Item]
    timestamp: str | None = None
    id: str | None = None
    """An id by which the message's line can be found in the transcript."""


class StoredMessage(NamedTuple):
    decode: Callable[[], Decoded]
    only_results: bool = False
    """If a reader knows this without decoding, the message is skipped once no more calls fit."""
    may_be_summary: bool = False
    """Such a message is decoded even when nothing else of its age fits."""
    base: str | None = None
    """The id of the transcript that holds the message, if that is one from which the source inherits."""


class Checked(NamedTuple):
    """A transcript's bytes, and its agent's checker after it has read all of them."""

    checker: Any
    source: Source


class Bases(Protocol):
    """Gives a reader the transcripts from which a fork inherits its first turns."""

    def open(self, part_id: str) -> Source | None: ...

    def repaired(self, source: Source) -> Checked: ...


class ToolUse(Struct):
    """A call in the target's terms, with its result."""

    id: str
    name: str
    arguments: Any
    output: list[Part]
    failed: bool = False

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.output if isinstance(part, str))


class Message(Struct):
    """It holds no blank text. Only a reply has calls, which follow its text."""

    kind: Kind
    parts: list[Part]
    calls: list[ToolUse]
    time: datetime
    """Messages are at least two milliseconds apart, which leaves a time for their results."""

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in self.parts if isinstance(part, str))


class Conversation(NamedTuple):
    """The first message is in the user's role, and a reply without calls is never followed by another reply."""

    messages: Sequence[Message]
    project: str
    title: str | None
    now: datetime
    folder: str
    """The watched folder that the new session goes into."""


class NewSession(NamedTuple):
    id: str
    name: str
    """The file's name, as `Layout.name_of` gives it."""
    records: Sequence[Json]


class Converter(ABC):
    """One agent's reader and writer. It knows nothing of any other agent."""

    tools: Sequence[NativeTool] = ()
    media_types = IMAGE_TYPES
    takes_text_input = False
    """Whether a call's arguments may be text in place of an object."""

    @abstractmethod
    def read(self, transcript: Checked, bases: Bases) -> Iterator[StoredMessage]:
        """Yield the messages that a resume loads, newest first, without the client's own instructions."""

    @abstractmethod
    def final_errors(self, transcript: Checked) -> list[str]:
        """Return the API errors that the client logged since the model's last response, newest first."""

    def may_be_refused(self, transcript: Checked) -> bool:
        """Whether the last request may have failed without a logged error."""
        return False

    @abstractmethod
    def write(self, conversation: Conversation) -> NewSession: ...

    def operation_of(self, name: str, arguments: Any) -> Operation | None:
        """Return the meaning of one of this agent's calls, if other agents may have a tool for it."""
        return operation_in(self.tools, name, arguments)

    def call_for(self, operation: Operation, project: str) -> tuple[str, Any] | None:
        """Return the name and the arguments of this agent's call with the same meaning, if it has one."""
        return native_call(self.tools, operation, project)

    def foreign_name(self, name: str) -> str:
        """Return the name under which a call to another agent's tool is written. `own_name` is the inverse."""
        return name

    def own_name(self, name: str) -> str:
        return name


def decode_json(raw: bytes) -> Any:
    """Parse a record so that all its text can be encoded as UTF-8."""
    try:
        return msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return parse_encodable(raw)


def objects_in(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
