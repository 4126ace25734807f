"""Tracks one running session from its hook events: its agents, their open calls, and the advice to give them."""

from typing import NamedTuple, SupportsFloat

from riffd.base.dictionaries import put
from riffd.base.settings import ReadSettings
from riffd.features.reads.history import Attempt, ReadHistory, RepeatedRead
from riffd.features.reads.signal import signal
from riffd.transcript.client import Hooks
from riffd.transcript.lookups import DENIAL, HookEvent, HookMoment, LookupOutcome, Output, tokens_in

_MAX_CALLERS = 32
_MAX_OPEN_CALLS = 64


class HookAnswer(NamedTuple):
    text: str = ""
    repeat: RepeatedRead | None = None


class _OpenCall(NamedTuple):
    attempt: Attempt
    tokens_counted: int
    was_told: bool


class Caller:
    def __init__(self, stale_seconds: SupportsFloat) -> None:
        self.history = ReadHistory(stale_seconds)
        self.last_number = 0
        self.open: dict[str, _OpenCall] = {}
        self.blocked: dict[str, None] = {}
        """`open` and `blocked` are keyed by signature. A call stays in `blocked` until it has run."""


class LiveSession:
    def __init__(self, hooks: Hooks, policy: ReadSettings, stale_seconds: SupportsFloat) -> None:
        self._hooks = hooks
        self._policy = policy
        self._stale_seconds = stale_seconds
        self._callers: dict[str | None, Caller] = {}
        self._wasted_tokens = 0
        self._names_agents = False
        self._foreground = 0
        self._background: dict[str, bool] = {}
        """These two track subagents for a client whose events do not name them.

        `_foreground` counts the awaited subagents, and `_background` says whether each of the others is running.
        """

    def caller(self, event: HookEvent) -> Caller | None:
        """Returns the agent that makes this call, or None while that is ambiguous."""
        if not self._names_agents and (self._foreground or any(self._background.values())):
            return None
        caller = self._callers.get(event.subagent) or Caller(self._stale_seconds)
        return put(self._callers, event.subagent, caller, _MAX_CALLERS)

    def note(self, event: HookEvent) -> None:
        """Tracks edits, compactions and subagents."""
        self._names_agents |= event.names_subagents
        for name, caller in self._callers.items():
            if event.moment is HookMoment.CONTEXT_LOST and event.subagent in (None, name):
                caller.history.lose_context()
            elif event.edited:
                caller.history.note_edit(event.edited)
        match None if self._names_agents else event.moment:
            case HookMoment.SUBAGENT_STARTING:
                self._foreground += 1
            case HookMoment.SUBAGENT_STARTED:
                self._foreground = max(0, self._foreground - 1)
                if name := event.in_background:
                    put(self._background, name, self._background.get(name, True), _MAX_CALLERS)
            case HookMoment.SUBAGENT_STOPPED:
                if not (self._foreground or self._background.get(event.subagent or "")):
                    # The subagent's start was missed, so its reads were attributed to the main agent.
                    self._callers.clear()
                put(self._background, event.subagent or "", False, _MAX_CALLERS)
            case HookMoment.TURN_ENDED:
                self._foreground = 0  # No event follows a failed launch of a subagent.

    def before(self, caller: Caller, attempt: Attempt) -> HookAnswer:
        signature = attempt.call.signature
        if (unanswered := caller.open.pop(signature, None)) is not None:
            caller.history.conclude(unanswered.attempt, Output(LookupOutcome.FAILED))  # A failed call sends no event.
        repeat = caller.history.predict(attempt)
        if repeat is not None and self._may_block(caller, repeat):
            put(caller.blocked, signature, None, _MAX_OPEN_CALLS)
            text = signal(repeat, self._wasted_tokens + repeat.tokens)
            cost = tokens_in(DENIAL + text)
            self._wasted_tokens += cost
            return HookAnswer(self._hooks.deny(f"{DENIAL}\n{text}"), repeat._replace(tokens=cost, is_blocked=True))
        tokens = repeat.tokens if repeat else 0
        self._wasted_tokens += tokens
        text = self._advice(HookMoment.BEFORE_CALL, repeat)
        # The clients that give no call id also discard a hook's output before a call.
        put(caller.open, signature, _OpenCall(attempt, tokens, bool(text and attempt.id)), _MAX_OPEN_CALLS)
        return HookAnswer(text, repeat)

    def after(self, caller: Caller, attempt: Attempt, output: Output) -> HookAnswer:
        """Judges a finished call, and gives advice unless it was given before the call.

        In both cases the model receives the signal together with the result.
        """
        signature = attempt.call.signature
        opened = _OpenCall(attempt, 0, False)
        if signature in caller.open and caller.open[signature].attempt.id == attempt.id:
            opened = caller.open.pop(signature)
        if attempt.call.tool == "Read" and opened.attempt.state != attempt.state:
            opened = opened._replace(attempt=opened.attempt._replace(state=None))  # The file changed during the call.
        caller.blocked.pop(signature, None)
        repeat = caller.history.conclude(opened.attempt, output)
        self._wasted_tokens += (repeat.tokens if repeat else 0) - opened.tokens_counted
        return HookAnswer("" if opened.was_told else self._advice(HookMoment.AFTER_CALL, repeat), repeat)

    def _may_block(self, caller: Caller, repeat: RepeatedRead) -> bool:
        # The client refuses to edit a file that was written since its last Read, even with the same bytes.
        is_untouched = repeat.attempt.state == repeat.previous.state
        is_first = repeat.attempt.call.signature not in caller.blocked
        return self._policy.block and self._names_agents and repeat.is_waste and is_untouched and is_first

    def _advice(self, moment: HookMoment, repeat: RepeatedRead | None) -> str:
        if repeat is None or not (repeat.is_waste or self._policy.signal_legitimate):
            return ""
        return self._hooks.advise(moment, signal(repeat, self._wasted_tokens))
