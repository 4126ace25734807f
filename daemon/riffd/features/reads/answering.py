"""Answers the hook: looks at the disk, and lets each session's state judge the call."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import SupportsFloat

from anyio import CapacityLimiter, to_thread

from riffd.agents import agent_hooks, agent_of
from riffd.base.bounded import put
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.settings import ReadSettings
from riffd.base.source import lines
from riffd.features.reads.disk_state import MISSING, state_of
from riffd.features.reads.finder import has_left_context
from riffd.features.reads.history import Attempt, DiskState, RepeatedRead
from riffd.features.reads.live_session import Caller, LiveSession
from riffd.features.reads.notices import DamageNotices
from riffd.storage.catalog import Catalog
from riffd.storage.scope import Scope
from riffd.transcript.client import Hooks
from riffd.transcript.lookups import HookEvent, HookMoment, Lookup

_MAX_SESSIONS = 64
_MAX_TRANSCRIPT_BYTES = 2 << 20
_THREADS = 8


class LiveReads:
    def __init__(
        self,
        policy: ReadSettings,
        stale_seconds: SupportsFloat,
        catalog: Catalog,
        scope: Scope,
        on_repeat: Callable[[str, RepeatedRead], None],
    ) -> None:
        """`on_repeat` gets the caller's transcript and the verdict, which a second one for that call replaces."""
        self._policy = policy
        self._stale_seconds = stale_seconds
        self._catalog = catalog
        self._scope = scope
        self._on_repeat = on_repeat
        self._sessions: dict[tuple[str, str], LiveSession] = {}
        self._notices = DamageNotices(catalog)
        self._threads = CapacityLimiter(_THREADS)
        """Its own, so that a mount that hangs cannot take the threads that repairs need."""

    async def answer(self, data: bytes) -> str:
        """What the hook prints, which is mostly nothing."""
        hooks = agent_hooks()
        if (event := hooks.read(data)) is None or self._scope.excludes(event.main_transcript):
            return ""
        if advice := await self._advise(hooks, event):
            return advice
        return hooks.tell_user(news) if (news := self._notices.news_for(event)) else ""

    async def _advise(self, hooks: Hooks, event: HookEvent) -> str:
        key, call, transcript = (event.session, event.main_transcript), event.lookup, event.transcript
        session = self._sessions.get(key) or LiveSession(hooks, self._policy, self._stale_seconds)
        put(self._sessions, key, session, _MAX_SESSIONS)
        session.note(event)
        if call is None or (caller := session.caller(event)) is None:
            return ""
        if event.moment is HookMoment.BEFORE_CALL:
            state, size = await self._look_before(caller, call, transcript)
            answer = session.before(caller, self._attempt(caller, call, event, state, size))
        elif event.output is not None:
            state = await self._look_after(call)
            answer = session.after(caller, self._attempt(caller, call, event, state, _size(transcript)), event.output)
        else:
            return ""
        if answer.repeat is not None:
            self._on_repeat(transcript, answer.repeat)
        return answer.text

    async def _look_before(self, caller: Caller, call: Lookup, transcript: str) -> tuple[DiskState | None, int]:
        """No hook announces a rewind, so what the transcript has gained since the earlier call is checked for one."""
        earlier = caller.history.earlier(call)
        if earlier and (earlier.is_lost or time.time() - earlier.attempt.at > float(self._stale_seconds)):
            earlier = None

        def look() -> tuple[DiskState | None, int, bool | None]:
            return state_of(call), _size(transcript), _was_dropped(earlier.attempt, transcript) if earlier else False

        state, size, was_dropped = await to_thread.run_sync(look, abandon_on_cancel=True, limiter=self._threads)
        if was_dropped is None:
            caller.history.forget(call)
        elif earlier is not None:
            earlier.is_lost |= was_dropped
        # A path that only the client can resolve looks missing every time, and that proves nothing.
        known = caller.history.earlier(call)
        return None if state is MISSING and not (known and known.attempt.state) else state, size

    async def _look_after(self, call: Lookup) -> DiskState | None:
        """A search needs no second look: its state holds change times, which never come back."""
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
    """None if there is too much to read, or the file was rewritten. One that is not on the disk yet drops nothing."""
    with suppress(OSError, RiffdError), open_file(transcript) as file:
        if not 0 <= file.size - attempt.transcript_size <= _MAX_TRANSCRIPT_BYTES:
            return None
        records = (agent_of(transcript).records.read_record(line) for _, line in lines(file, attempt.transcript_size))
        return has_left_context(attempt.id, filter(None, records))
    return False
