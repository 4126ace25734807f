"""Answers the hook's events, by comparing each tool call with the disk and with the session's earlier reads."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import SupportsFloat

from anyio import CapacityLimiter, to_thread

from riffd.agents import agent_hooks, agent_of
from riffd.api.feature import Feature
from riffd.base.dictionaries import put
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.settings import ReadSettings
from riffd.base.source import lines
from riffd.features.reads.disk_state import MISSING, state_of
from riffd.features.reads.finder import has_left_context
from riffd.features.reads.history import Attempt, DiskState, RepeatedRead
from riffd.features.reads.live_session import Caller, LiveSession
from riffd.features.reads.notices import SessionNotices
from riffd.storage.catalog import Catalog
from riffd.storage.scope import Scope
from riffd.transcript.client import Hooks
from riffd.transcript.lookups import HookEvent, HookMoment, Lookup

_MAX_SESSIONS = 64
_MAX_TRANSCRIPT_BYTES = 2 << 20
_THREADS = 8


class HookResponder:
    def __init__(
        self,
        policy: ReadSettings,
        stale_seconds: SupportsFloat,
        catalog: Catalog,
        scope: Scope,
        on_repeat: Callable[[str, RepeatedRead], None],
        features: Sequence[Feature],
    ) -> None:
        """`on_repeat` receives the caller's transcript and a verdict. A later verdict on a call replaces the first."""
        self._policy = policy
        self._stale_seconds = stale_seconds
        self._catalog = catalog
        self._scope = scope
        self._on_repeat = on_repeat
        self._sessions: dict[tuple[str, str], LiveSession] = {}
        self._notices = SessionNotices(catalog, features)
        self._threads = CapacityLimiter(_THREADS)
        """The limiter is separate, so that a hung mount cannot use up the threads that repairs need."""

    async def answer(self, data: bytes) -> str:
        """Returns the text for the hook to print, which is usually empty."""
        hooks = agent_hooks()
        if (event := hooks.read(data)) is None or self._scope.excludes(event.main_transcript):
            return ""
        if advice := await self._advise(hooks, event):
            return advice
        return hooks.tell_user(notice) if (notice := self._notices.notice_for(event)) else ""

    async def _advise(self, hooks: Hooks, event: HookEvent) -> str:
        key, call, transcript = (event.session, event.main_transcript), event.lookup, event.transcript
        session = self._sessions.get(key) or LiveSession(hooks, self._policy, self._stale_seconds)
        put(self._sessions, key, session, _MAX_SESSIONS)
        session.note(event)
        if call is None or (caller := session.caller(event)) is None:
            return ""
        if event.moment is HookMoment.BEFORE_CALL:
            state, size = await self._state_before(caller, call, transcript)
            answer = session.before(caller, self._attempt(caller, call, event, state, size))
        elif event.output is not None:
            state = await self._state_after(call)
            answer = session.after(caller, self._attempt(caller, call, event, state, _size(transcript)), event.output)
        else:
            return ""
        if answer.repeat is not None:
            self._on_repeat(transcript, answer.repeat)
        return answer.text

    async def _state_before(self, caller: Caller, call: Lookup, transcript: str) -> tuple[DiskState | None, int]:
        """Returns the disk state of the call's target, and the transcript's size.

        No hook event announces a rewind, so this also checks the lines that were appended since the earlier call.
        """
        earlier = caller.history.earlier(call)
        if earlier and (earlier.is_lost or time.time() - earlier.attempt.at > float(self._stale_seconds)):
            earlier = None

        def inspect() -> tuple[DiskState | None, int, bool | None]:
            return state_of(call), _size(transcript), _was_dropped(earlier.attempt, transcript) if earlier else False

        state, size, was_dropped = await to_thread.run_sync(inspect, abandon_on_cancel=True, limiter=self._threads)
        if was_dropped is None:
            caller.history.forget(call)
        elif earlier is not None:
            earlier.is_lost |= was_dropped
        # A path that only the client can resolve looks missing every time, and that proves nothing.
        previous = caller.history.earlier(call)
        return None if state is MISSING and not (previous and previous.attempt.state) else state, size

    async def _state_after(self, call: Lookup) -> DiskState | None:
        """Returns the disk state after a Read. A search needs none, since its state holds ctimes, which never recur."""
        if call.tool != "Read":
            return None
        state = await to_thread.run_sync(state_of, call, abandon_on_cancel=True, limiter=self._threads)
        return None if state is MISSING else state

    def _attempt(self, caller: Caller, call: Lookup, event: HookEvent, state: DiskState | None, size: int) -> Attempt:
        entry = self._catalog.at(event.transcript)
        caller.last_number = max(caller.last_number + 1, entry.summary.messages if entry else 0)
        return Attempt(call, event.call_id, caller.last_number, time.time(), state, size)


def _size(transcript: str) -> int:
    try:
        return os.path.getsize(transcript)
    except OSError:
        return 0


def _was_dropped(attempt: Attempt, transcript: str) -> bool | None:
    """Whether a rewind or a compaction has dropped the attempt's result from the context.

    Returns None if there is too much to read or the file was rewritten, and False if the file does not exist yet.
    """
    with suppress(OSError, RiffdError), open_file(transcript) as file:
        if not 0 <= file.size - attempt.transcript_size <= _MAX_TRANSCRIPT_BYTES:
            return None
        records = (agent_of(transcript).records.read_record(line) for _, line in lines(file, attempt.transcript_size))
        return has_left_context(attempt.id, filter(None, records))
    return False
