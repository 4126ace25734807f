"""Tool calls that only read files, which riffd names Read, Grep and Glob, and the hook events about them."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from riffd.transcript.actions import Action
from riffd.transcript.records import Call, Result

DENIAL = "riffd blocked this call: you already have its output. Make the same call again if you do need it."
REUSE = "REUSE_PREVIOUS_OUTPUT"
"""The action that riffd's signal suggests for a wasted call."""
_CHARACTERS_PER_TOKEN = 4


class Lookup(NamedTuple):
    tool: str
    path: str
    """The file that is read, or the place that is searched."""
    pattern: str | None
    offset: int | None
    limit: int | None
    signature: str
    """Calls that ask for the same thing have equal signatures."""


class LookupOutcome(Enum):
    DELIVERED = auto()
    FAILED = auto()
    STUBBED = auto()
    """The client only said that the file is unchanged."""
    BLOCKED = auto()


class Output(NamedTuple):
    outcome: LookupOutcome
    tokens: int = 0
    digest: str = ""


def tokens_in(text: str) -> int:
    return max(1, round(len(text) / _CHARACTERS_PER_TOKEN))


class HookMoment(Enum):
    BEFORE_CALL = auto()
    AFTER_CALL = auto()
    CONTEXT_LOST = auto()
    SUBAGENT_STARTING = auto()
    SUBAGENT_STARTED = auto()
    SUBAGENT_STOPPED = auto()
    TURN_ENDED = auto()
    PROMPT_SUBMITTED = auto()


class HookEvent(NamedTuple):
    moment: HookMoment | None
    session: str
    main_transcript: str
    transcript: str
    """The transcript of the agent or subagent that makes the call."""
    subagent: str | None
    names_subagents: bool
    """Whether the event shows that this client reports which subagent makes a call."""
    call_id: str | None
    lookup: Lookup | None
    output: Output | None
    edited: str | None
    in_background: str | None
    """The subagent that was started in the background, if any."""


class Tools:
    """Recognises an agent's calls that read or edit files, run commands or start subagents."""

    def action_of(self, call: Call, directory: str | None) -> Action | None:
        """Return None for any other tool, and for arguments of an unexpected shape."""
        return None

    def subagent_started_by(self, call: Call, call_line: bytes, result_line: bytes) -> str | None:
        """Return the name that the parent's transcript has for the subagent of a `Delegation`."""
        return None

    def subagent_names(self, first_line: bytes) -> Iterable[str | None]:
        """Return the names by which a parent may know the subagent whose transcript starts with this line."""
        return ()

    def lookup_of(self, call: Call, directory: str | None) -> Lookup | None:
        return None

    def output_of(self, lookup: Lookup, result: Result) -> Output:
        return Output(
            LookupOutcome.FAILED if result.failed else LookupOutcome.DELIVERED, tokens_in(result.text), result.text
        )

    def edited_by(self, call: Call, directory: str | None) -> str | None:
        return None
