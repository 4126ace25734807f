"""Decides whether a repeated Read, Grep or Glob is waste, for both the hook and the transcript reader."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, SupportsFloat

from riffd.base.paths import is_below
from riffd.base.saved import Saved
from riffd.transcript.lookups import Lookup, LookupOutcome, Output

_MAX_CALLS = 1024


class RepeatReason(StrEnum):
    """Why a repeat is legitimate. The first that applies is given."""

    FAILED = "previous_call_failed"
    CONTEXT_LOST = "context_lost"
    MODIFIED = "verification_after_modification"
    STALE = "stale_context_refresh"


class DiskState(NamedTuple):
    """A fingerprint of the files that a call would read."""

    digest: str
    stamp: object = None
    """The stamp changes whenever a file is written, even with identical bytes."""


class Attempt(NamedTuple):
    """One invocation of a call. `state` is None when read from a transcript, and `id` in the oldest clients' hooks."""

    call: Lookup
    id: str | None
    number: int
    """The number of the call's message in the conversation."""
    at: float
    state: DiskState | None = None
    transcript_size: int = 0


@dataclass(slots=True)
class PreviousRead:
    """The latest attempt at a call, with its output and whether that output is still valid."""

    attempt: Attempt
    output: Output
    is_lost: bool = False
    is_edited: bool = False
    """Whether the agent has since edited the file that was read, or a file in the searched folder."""


class RepeatedRead(NamedTuple):
    attempt: Attempt
    previous: Attempt
    reason: RepeatReason | None
    """Why the repeat is legitimate, or None if it is waste."""
    tokens: int = 0
    is_blocked: bool = False
    has_changed: bool | None = None
    """Whether the output changed without an edit by the agent. None if the repeat gives no evidence either way."""
    is_signalled: bool = False
    insists_on: str | None = None
    """The id of the signalled or blocked repeat that this one retries.

    This field and `is_signalled` are set only when a transcript is read.
    """

    @property
    def is_waste(self) -> bool:
        return self.reason is None

    @property
    def seconds(self) -> float:
        return abs(self.attempt.at - self.previous.at)


class ReadHistory(Saved):
    """The outputs that one agent has received. A verdict of None means a first call, or too little evidence."""

    _earlier: dict[str, PreviousRead]

    def __init__(self, stale_seconds: SupportsFloat) -> None:
        self._stale_seconds = stale_seconds
        self._earlier = {}
        self._unedited: dict[str, PreviousRead] = {}

    def after_loading(self) -> None:
        self._unedited = {signature: each for signature, each in self._earlier.items() if not each.is_edited}

    def earlier(self, call: Lookup) -> PreviousRead | None:
        return self._earlier.get(call.signature)

    def predict(self, attempt: Attempt) -> RepeatedRead | None:
        """Judges a call that has not run yet, by the disk state of its target."""
        if (earlier := self.earlier(attempt.call)) is None:
            return None
        return self._verdict(attempt, earlier, _states_differ(attempt, earlier.attempt), earlier.output.tokens)

    def conclude(self, attempt: Attempt, output: Output) -> RepeatedRead | None:
        """Judges a finished call by its output, and remembers that output."""
        earlier, repeat = self.earlier(attempt.call), None
        if earlier is not None and (attempt.id is None or attempt.id != earlier.attempt.id):
            has_changed: bool | None = False
            if output.outcome is LookupOutcome.DELIVERED:
                has_changed = output.digest != earlier.output.digest or bool(_states_differ(attempt, earlier.attempt))
            elif output.outcome is LookupOutcome.FAILED:
                has_changed = None
            repeat = self._verdict(attempt, earlier, has_changed, output.tokens)
        # A stub or a denial only refers to the earlier output, so that output remains the one that the agent has.
        if output.outcome in (LookupOutcome.DELIVERED, LookupOutcome.FAILED):
            self._remember(PreviousRead(attempt, output))
        return repeat and repeat._replace(is_blocked=output.outcome is LookupOutcome.BLOCKED)

    def _verdict(
        self, attempt: Attempt, earlier: PreviousRead, has_changed: bool | None, tokens: int
    ) -> RepeatedRead | None:
        if earlier.output.outcome is LookupOutcome.FAILED:
            return RepeatedRead(attempt, earlier.attempt, RepeatReason.FAILED)
        if earlier.is_lost:
            return RepeatedRead(attempt, earlier.attempt, RepeatReason.CONTEXT_LOST)
        repeat = RepeatedRead(attempt, earlier.attempt, None, has_changed=None if earlier.is_edited else has_changed)
        # Only a new search can show that an edit left the matches unchanged, so it is not waste.
        if has_changed or (earlier.is_edited and attempt.call.tool != "Read"):
            return repeat._replace(reason=RepeatReason.MODIFIED)
        if repeat.seconds > float(self._stale_seconds):
            return repeat._replace(reason=RepeatReason.STALE)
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

    def _remember(self, earlier: PreviousRead) -> None:
        call = earlier.attempt.call
        self.forget(call)
        self._earlier[call.signature] = self._unedited[call.signature] = earlier
        if len(self._earlier) > _MAX_CALLS:
            self.forget(next(iter(self._earlier.values())).attempt.call)


def _states_differ(one: Attempt, other: Attempt) -> bool | None:
    return None if one.state is None or other.state is None else one.state.digest != other.state.digest
