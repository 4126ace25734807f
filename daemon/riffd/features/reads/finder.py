"""Finds the repeated reads in a transcript, record by record, in bounded memory."""

from collections.abc import Iterable
from typing import SupportsFloat

from riffd.base.dictionaries import put
from riffd.base.saved import Saved
from riffd.features.reads.history import Attempt, ReadHistory, RepeatedRead
from riffd.transcript.agent import Agent
from riffd.transcript.carried_over import CarriedOver
from riffd.transcript.records import Call, Pairer, Record, Result
from riffd.transcript.times import parse_time

_RECORDS_PER_GENERATION = 512
_MAX_OPEN_CALLS = 256
_MAX_EARLY_RESULTS = 4
_MAX_RECENT_REPEATS = 32
_RETRY_SECONDS = 30
_MAX_TIMESTAMP = 1e11
"""Later timestamps cannot be converted back to a date."""


class ReadFinder(Saved):
    _history: ReadHistory
    _carried_over: CarriedOver
    _is_subagent: bool | None
    _directory: str | None
    """The last working directory that a record named. Some agents name it only in their header."""
    _messages: int
    _last_uuid: str | None
    _newer: dict[str, int]
    _older: dict[str, int]
    """These two generations map recent uuids to message numbers. A rewind to an older record loses every output."""
    _open: Pairer[Attempt | str | None]
    """The calls that have no result yet. The value is a read, the path of an edit, or None for any other call."""
    _early: dict[str, Result]
    """Results that were written before their call."""
    _repeats: dict[str, RepeatedRead]
    """The latest repeat of each call, by signature."""
    _signalled: dict[str | None, None]
    """The ids of signalled calls whose repeat is not marked yet. A signal may be written before or after the result."""

    def __init__(self, agent: Agent, stale_seconds: SupportsFloat) -> None:
        self._agent = agent
        self._history = ReadHistory(stale_seconds)
        self._carried_over = CarriedOver()
        self._is_subagent = None
        self._directory = None
        self._messages = 0
        self._last_uuid = None
        self._newer = {}
        self._older = {}
        self._open = Pairer[Attempt | str | None](_MAX_OPEN_CALLS)
        self._early = {}
        self._repeats = {}
        self._signalled = {}

    def feed(self, record: Record) -> list[RepeatedRead]:
        """Returns the repeats that this record completes. A signalled repeat is returned again, with its flag set."""
        if not self._follow(record):
            return []
        found, self._directory = [], record.directory or self._directory
        if self._carried_over.includes(record):  # These calls count in the source, which has their whole outputs.
            return []
        for block in record.blocks:
            if isinstance(block, Call) and block.runs_locally:
                self._open.note(block, self._opened(block, record))
                result = self._early.pop(block.id, None)
            else:
                result = block if isinstance(block, Result) else None
            if result is not None and (repeat := self._close(result)) is not None:
                found.append(self._remember(repeat))
        if record.signalled_call:
            put(self._signalled, record.signalled_call, None, _MAX_RECENT_REPEATS)
        if self._signalled and (found or record.signalled_call):
            found += self._mark_signalled()
        return found

    def _remember(self, repeat: RepeatedRead) -> RepeatedRead:
        signature = repeat.attempt.call.signature
        last = self._repeats.get(signature)
        is_soon = last is not None and repeat.attempt.at - last.attempt.at <= _RETRY_SECONDS
        if last and is_soon and (last.is_blocked or last.is_signalled) and repeat.has_changed is False:
            repeat = repeat._replace(insists_on=last.attempt.id, has_changed=None)
        return put(self._repeats, signature, repeat, _MAX_RECENT_REPEATS)

    def _mark_signalled(self) -> list[RepeatedRead]:
        marked = [r._replace(is_signalled=True) for r in self._repeats.values() if r.attempt.id in self._signalled]
        for repeat in marked:
            self._repeats[repeat.attempt.call.signature] = repeat
            del self._signalled[repeat.attempt.id]
        return marked

    def _follow(self, record: Record) -> bool:
        """Tracks compactions and rewinds. Returns False for a record that adds nothing to this agent's context."""
        if record.is_subagent is not self._is_subagent:
            if self._is_subagent is not None:
                return False  # The oldest clients mix all subagents into the main file, without ids.
            self._is_subagent = record.is_subagent
        if record.uuid in self._newer or record.uuid in self._older:
            return False
        if record.is_summary:
            self._history.lose_context()
        elif record.parent != self._last_uuid and _can_branch(record):
            parent = record.parent or ""
            self._history.lose_context(self._newer.get(parent, self._older.get(parent, -1)))
        if len(self._newer) >= _RECORDS_PER_GENERATION:
            self._older, self._newer = self._newer, {}
        self._messages += record.is_message
        self._newer[record.uuid], self._last_uuid = self._messages, record.uuid
        return True

    def _opened(self, call: Call, record: Record) -> Attempt | str | None:
        if (lookup := self._agent.tools.lookup_of(call, self._directory)) is None:
            return self._agent.tools.edited_by(call, self._directory)
        if (time := parse_time(record.timestamp)) is None or not 0 <= (at := time.timestamp()) < _MAX_TIMESTAMP:
            return None
        return Attempt(lookup, call.id, self._messages, at)

    def _close(self, result: Result) -> RepeatedRead | None:
        if result not in self._open:
            put(self._early, result.call_id, result, _MAX_EARLY_RESULTS)
        elif isinstance(opened := self._open.find(result), Attempt):
            return self._history.conclude(opened, self._agent.tools.output_of(opened.call, result))
        elif opened is not None and not result.failed:
            self._history.note_edit(opened)
        return None


def has_left_context(call_id: str | None, records: Iterable[Record]) -> bool:
    """Whether the records written since a call drop its result from the context.

    If `call_id` is None, the first result is taken to be the call's.
    """
    since: set[str | None] = set()
    for record in records:
        if since:
            if record.is_summary or (record.parent not in since and _can_branch(record)):
                return True
            since.add(record.uuid)
        elif any(call_id in (None, result.call_id) for result in record.results):
            since.add(record.uuid)
    return False


def _can_branch(record: Record) -> bool:
    """Whether the record can start a new branch, as the prompt after a rewind does.

    Tool results and hook notes are children of their own call, and abandon no messages.
    """
    if record.parent is None:
        return True
    # An empty parent marks a format without links, in which each record follows the previous one.
    return bool(record.parent) and record.role == "user" and not record.results
