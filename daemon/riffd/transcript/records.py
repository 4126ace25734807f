"""Records and their blocks, in one form for every agent. All their text can be encoded as UTF-8."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

from msgspec import Struct

from riffd.base.dictionaries import put
from riffd.base.saved import Saved

NO_MODEL = "<synthetic>"
"""The model name of a response that the client wrote itself."""
RIFFD_LABEL = "[riffd:"
"""The prefix of any text that riffd puts in a conversation."""


class Text(Struct, frozen=True, gc=False):
    text: str
    is_typed: bool = False
    """Whether a person typed the text. Clients write much other text in the user's role."""


def split_prompt(text: str, start: int, end: int | None = None) -> list[Text]:
    """Separate the typed words, `text[start:end]`, from the context that a client put around them.

    `Record.text` joins blocks with a newline, so one newline is dropped at each cut.
    """
    before, words, after = text[:start], text[start:end], "" if end is None else text[end:]
    if not words.strip():
        return [Text(text)]
    blocks = Text(before.removesuffix("\n")), Text(words, True), Text(after.removeprefix("\n"))
    return [block for block in blocks if block.text]


class Thinking(Struct, frozen=True, gc=False):
    thought: str
    text: ClassVar[str] = ""
    """This is empty because thinking is not part of a message's text."""


class Call(Struct, frozen=True, gc=False):
    id: str
    name: str
    arguments: Any
    text: str
    """The name, a space, and the arguments as compact JSON."""
    runs_locally: bool = True


class Result(Struct, frozen=True, gc=False):
    call_id: str
    text: str
    failed: bool = False
    content: Any = None
    """The content as the transcript has it, for agent-specific code."""


class Other(Struct, frozen=True, gc=False):
    text: str
    """A placeholder for the block, such as `[image]`."""


Block = Text | Thinking | Call | Result | Other


class Record(Struct, frozen=True, gc=False):
    """One decoded item of a transcript. A record that only links others has its type as its role, and no blocks."""

    uuid: str
    parent: str | None
    role: str
    blocks: Sequence[Block]
    timestamp: str | None = None
    response: str | None = None
    model: str | None = None
    directory: str | None = None
    is_from_client: bool = False
    """Whether the client wrote the record in the user's role, as it does a compaction's summary."""
    is_summary: bool = False
    is_api_error: bool = False
    is_subagent: bool = False
    made_by_riffd: bool = False
    stop_hook: str | None = None
    """The Stop hook whose refusal to end the turn this record holds. It is empty if the hook is not named."""
    signalled_call: str | None = None
    """If the record tells the agent that a call was wasted, this is the id of that call."""

    @property
    def is_message(self) -> bool:
        return self.role in ("user", "assistant")

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.blocks if type(block) is Call and block.runs_locally]

    @property
    def results(self) -> list[Result]:
        return [block for block in self.blocks if type(block) is Result]

    @property
    def text(self) -> str:
        return self.blocks[0].text if len(self.blocks) == 1 else "\n".join(b.text for b in self.blocks if b.text)

    @property
    def typed_text(self) -> str:
        return "\n".join(block.text for block in self.blocks if type(block) is Text and block.is_typed)

    @property
    def speaker(self) -> Literal["user", "assistant", "tool", "client", "compaction"]:
        if self.role != "user":
            return "compaction" if not self.is_message else "client" if self.is_api_error else "assistant"
        if self.results or self.text.startswith(RIFFD_LABEL):
            return "tool"
        return "user" if self.typed_text or (self.is_subagent and not self.is_from_client) else "client"


_Note = TypeVar("_Note")


class Pairer(Saved, Generic[_Note]):
    """Stores a note for each call, and finds it again for the call's result. Only the latest calls are kept."""

    _calls: dict[str, _Note]

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._calls = {}

    def __contains__(self, result: Result) -> bool:
        return result.call_id in self._calls

    def note(self, call: Call, note: _Note) -> None:
        put(self._calls, call.id, note, self._limit)

    def find(self, result: Result, *, closing: bool = True) -> _Note | None:
        return self._calls.pop(result.call_id, None) if closing else self._calls.get(result.call_id)
