"""Whether a repeated Read, Grep or Glob is waste. The hook and the transcript reader both decide it here."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, SupportsFloat

from riffd.base.paths import is_below
from riffd.base.saved import Saved
from riffd.transcript.lookups import Lookup, LookupOutcome, Output

_MAX_CALLS = 1024


class Reason(StrEnum):
    """Why a repeat is legitimate. The first that applies is given."""

    FAILED = "previous_call_failed"
    CONTEXT_LOST = "context_lost"
    MODIFIED = "verification_after_modification"
    STALE = "stale_context_refresh"


class DiskState(NamedTuple):
    """What a call would read, as it is on the disk."""

    digest: str
    stamp: object = None
    """This changes when a file is written, even with the bytes that it had."""


class Attempt(NamedTuple):
    """One making of a call. A transcript gives no state, and the oldest clients give a hook no id."""

    call: Lookup
    id: str | None
    number: int
    """Of its message in the conversation."""
    at: float
    state: DiskState | None = None
    transcript_size: int = 0


@dataclass(slots=True)
class Earlier:
    """The last attempt at a call, with what has become of its output."""

    attempt: Attempt
    output: Output
    is_lost: bool = False
    is_edited: bool = False
    """By the agent itself: the file that was read, or one where it searched."""


class RepeatedRead(NamedTuple):
    attempt: Attempt
    previous: Attempt
    reason: Reason | None
    """None for waste."""
    tokens: int = 0
    is_blocked: bool = False
    has_changed: bool | None = None
    """Whether the output changed with no edit by the agent. None where the repeat says nothing of that."""
    is_signalled: bool = False
    insists_on: str | None = None
    """The id of the signalled or blocked repeat that this one makes again. Only a transcript gives these two."""

    @property
    def is_waste(self) -> bool:
        return self.reason is None

    @property
    def seconds(self) -> float:
        return abs(self.attempt.at - self.previous.at)


class ReadHistory(Saved):
    """The outputs that one agent has been given. A verdict of None means a first call, or doubt."""

    _earlier: dict[str, Earlier]

    def __init__(self, stale_seconds: SupportsFloat) -> None:
        self._stale_seconds = stale_seconds
        self._earlier = {}
        self._unedited: dict[str, Earlier] = {}

    def after_loading(self) -> None:
        self._unedited = {signature: each for signature, each in self._earlier.items() if not each.is_edited}

    def earlier(self, call: Lookup) -> Earlier | None:
        return self._earlier.get(call.signature)

    def predict(self, attempt: Attempt) -> RepeatedRead | None:
        """Judge a call that has not run yet, by the state of what it would read."""
        if (earlier := self.earlier(attempt.call)) is None:
            return None
        return self._verdict(attempt, earlier, _states_differ(attempt, earlier.attempt), earlier.output.tokens)

    def conclude(self, attempt: Attempt, output: Output) -> RepeatedRead | None:
        """Judge a call by its output, and remember that output."""
        earlier, repeat = self.earlier(attempt.call), None
        if earlier is not None and (attempt.id is None or attempt.id != earlier.attempt.id):
            has_changed: bool | None = False
            if output.outcome is LookupOutcome.DELIVERED:
                has_changed = output.digest != earlier.output.digest or bool(_states_differ(attempt, earlier.attempt))
            elif output.outcome is LookupOutcome.FAILED:
                has_changed = None
            repeat = self._verdict(attempt, earlier, has_changed, output.tokens)
        # A stub or a denial only points at the earlier output, which stays the one that the agent has.
        if output.outcome in (LookupOutcome.DELIVERED, LookupOutcome.FAILED):
            self._remember(Earlier(attempt, output))
        return repeat and repeat._replace(is_blocked=output.outcome is LookupOutcome.BLOCKED)

    def _verdict(
        self, attempt: Attempt, earlier: Earlier, has_changed: bool | None, tokens: int
    ) -> RepeatedRead | None:
        if earlier.output.outcome is LookupOutcome.FAILED:
            return RepeatedRead(attempt, earlier.attempt, Reason.FAILED)
        if earlier.is_lost:
            return RepeatedRead(attempt, earlier.attempt, Reason.CONTEXT_LOST)
        repeat = RepeatedRead(attempt, earlier.attempt, None, has_changed=None if earlier.is_edited else has_changed)
        # Only searching again can show that an edit left the matches alone, so that is no waste.
        if has_changed or (earlier.is_edited and attempt.call.tool != "Read"):
            return repeat._replace(reason=Reason.MODIFIED)
        if repeat.seconds > float(self._stale_seconds):
            return repeat._replace(reason=Reason.STALE)
        return None if has_changed is None else repeat._replace(tokens=tokens)

    def note_edit(self, path: str) -> None:
        for signature, earlier in list(self._unedited.items()):
            if is_below(path, earlier.attempt.call.path):
                earlier.is_edited = True
                del self._unedited[signature]

    def lose_context(self, after_number: int = -1) -> None:
        for earlier in self._earlier.values():
            earlier.is_lost |= earlier.attempt.number > after_number

    def forget(self, call: Lookup) -> None:
        self._earlier.pop(call.signature, None)
        self._unedited.pop(call.signature, None)

    def _remember(self, earlier: Earlier) -> None:
        call = earlier.attempt.call
        self.forget(call)
        self._earlier[call.signature] = self._unedited[call.signature] = earlier
        if len(self._earlier) > _MAX_CALLS:
            self.forget(next(iter(self._earlier.values())).attempt.call)


def _states_differ(one: Attempt, other: Attempt) -> bool | None:
    return None if one.state is None or other.state is None else one.state.digest != other.state.digest
