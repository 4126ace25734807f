"""Counts one transcript's responses, and gives each duplicate in it a stable id."""

import sys
from collections.abc import Container, Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from riffd.base.saved import Saved
from riffd.base.source import Source
from riffd.features.duplicates.rates import DuplicateCount, Tally, count_for
from riffd.transcript.agent import Agent
from riffd.transcript.carried_over import CarriedOver
from riffd.transcript.passages.findings import Method, RepeatFinding, RepeatKind, Stage, advise
from riffd.transcript.passages.records import RecordRepeats
from riffd.transcript.reading import records_in
from riffd.transcript.records import NO_MODEL, Record
from riffd.transcript.times import parse_time, time_at

UNKNOWN_MODEL = "unknown"


class DuplicateFinding(Struct, frozen=True, omit_defaults=True):
    """A duplicate that was found, with its location in the transcript."""

    event_id: str
    """The id stays the same when lines move or the transcript is read again."""
    line: int
    uuid: str
    response: str | None
    at: datetime
    model: str | None
    type: RepeatKind
    method: Method
    stage: Stage
    position: int
    length: int
    preview: str | None = None
    stop_hook: str | None = None
    """The Stop hook that caused the repeat, if any. It is empty if the hook's name is unknown."""
    repair: str | None = None
    """The id of the repair that removed the duplicate."""

    def without_text(self) -> "DuplicateFinding":
        return replace(self, preview=None, stop_hook=self.stop_hook and "")

    @property
    def advice(self) -> str:
        if self.stop_hook is None:
            return advise(self.stage, self.model)
        hook = f"The Stop hook `{self.stop_hook}`" if self.stop_hook else "A Stop hook"
        return (
            f"{hook} blocked the end of the turn, and the model answered again. "
            "Have it pass when `stop_hook_active` is set, or say in its reason what is left to do."
        )

    def view(self) -> dict[str, Any]:
        """These fields are public, in the `duplicate` table and in JSON."""
        return {
            "event_id": self.event_id,
            "response": self.response,
            "uuid": self.uuid,
            "line": self.line,
            "at": self.at,
            "model": self.model,
            "type": self.type.value,
            "method": self.method.value,
            "stage": self.stage.value,
            "position": self.position,
            "length": self.length,
            "preview": self.preview,
            "advice": self.advice,
            "status": "resolved" if self.repair else "open",
        }


class CountedResponse(Struct, gc=False, array_like=True):
    id: str
    at: datetime
    model: str
    chunks: int = 0
    """The number of records that the response is stored in."""
    duplicate_chunks: int = 0
    stages: tuple[Stage, ...] = ()
    """The stages of the duplicates in the response and in the results of its tool calls."""


_Place = tuple[int, str | None, str | None]
"""The line, the timestamp and the model of a record."""


class DuplicateCounter(Saved):
    """Finds and counts one transcript's duplicates. Those that a repair removed still count towards the rates.

    `seed` makes the event ids unique to this transcript. `modified_at` is used for records without a timestamp.
    """

    tally: Tally
    _repeats: RecordRepeats
    _carried_over: CarriedOver
    responses: dict[str, CountedResponse]
    resolved: dict[str, DuplicateFinding]
    _occurrences: dict[str, int]
    _flagged_types: set[tuple[str | None, int, RepeatKind]]
    _flagged_chunks: set[tuple[str | None, int]]
    _last_text: _Place | None
    _turn_model: str | None
    """Codex names the model once for each turn, in a record that is not a message."""

    def __init__(self, seed: str, modified_at: float, resolved: Iterable[DuplicateFinding] = ()) -> None:
        self.tally = Tally()
        self._seed = seed
        self._fallback_time = time_at(modified_at)
        self._repeats = RecordRepeats()
        self._carried_over = CarriedOver()
        self.responses = {}
        self._changed: dict[str, CountedResponse] = {}
        self._occurrences = {}
        self.resolved = {}
        self._flagged_types = set()
        self._flagged_chunks = set()
        self._last_text = None
        self._turn_model = None
        for duplicate in resolved:
            self._count_resolved(duplicate)
        self._changed.clear()  # Responses that are still in the transcript are marked again when read.

    def read(self, line: int, record: Record) -> list[DuplicateFinding]:
        if self._carried_over.includes(record):  # These responses count in the source, which names their model.
            return []
        if record.model is None:
            if self._turn_model and record.role == "assistant":
                record = msgspec.structs.replace(record, model=self._turn_model)
        elif not record.is_message:
            self._turn_model = record.model
        kinds, findings = self._repeats.take(record)
        for kind in kinds:
            count_for(self.tally.types, kind).total += 1
        if record.role == "assistant" and not record.is_api_error and record.model != NO_MODEL:
            name = record.response or record.uuid
            response = self.responses.get(name) or self._add_response(
                name, self._time_of(record.timestamp), record.model
            )
            response.chunks += 1
            self._changed[name] = response
        duplicates = [self._locate(finding, line, record) for finding in findings] if findings else []
        for duplicate in duplicates:
            self._count_finding(duplicate)
        if RepeatKind.TEXT in kinds:
            self._last_text = (line, record.timestamp, record.model)
        return duplicates

    def reopen(self, undone: Container[str]) -> None:
        """Stops counting the duplicates that these undone repairs had removed.

        An undo that only appends puts the duplicates back at the end of the file, where they are read next.
        """
        for duplicate in [each for each in self.resolved.values() if (each.repair or "") in undone]:
            del self.resolved[duplicate.event_id]
            self.tally.resolved -= 1
            self.tally.findings -= 1
            place, is_gone = (duplicate.repair, duplicate.line), _removed_whole_record(duplicate)
            if (*place, duplicate.type) in self._flagged_types:
                self._flagged_types.remove((*place, duplicate.type))
                self.tally.types[duplicate.type].total -= is_gone
                self.tally.types[duplicate.type].duplicated -= 1
            if place in self._flagged_chunks:
                self._flagged_chunks.remove(place)
                self.responses[duplicate.response or ""].chunks -= is_gone
                self.responses[duplicate.response or ""].duplicate_chunks -= 1

    def take_changed(self) -> list[CountedResponse]:
        """The responses whose counts have changed since the last call."""
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _time_of(self, timestamp: str | None) -> datetime:
        return parse_time(timestamp) or self._fallback_time

    def _locate(self, finding: RepeatFinding, line: int, record: Record) -> DuplicateFinding:
        timestamp, model = record.timestamp, record.model
        # A short text counts only once the call after it repeats too.
        if finding.record_id != record.uuid and self._last_text is not None:
            line, timestamp, model = self._last_text
        response = self.responses.get(finding.response_id or "")
        return DuplicateFinding(
            event_id=self._new_event_id(finding),
            line=line,
            uuid=finding.record_id,
            response=finding.response_id,
            at=self._time_of(timestamp),
            model=response.model if response else model,
            type=finding.kind,
            method=finding.method,
            stage=finding.stage,
            position=finding.position,
            length=finding.length,
            preview=finding.preview,
            stop_hook=self._repeats.stop_hook
            if (finding.stage, finding.kind) == (Stage.RUNNER, RepeatKind.TEXT)
            else None,
        )

    def _new_event_id(self, finding: RepeatFinding) -> str:
        """Returns an unused event id. A record that is written again after its copy was removed is a new event."""
        subject = f"{self._seed} {finding.record_id} {finding.kind} {finding.method} {finding.stage}"
        while True:
            self._occurrences[subject] = self._occurrences.get(subject, 0) + 1
            event_id = "d" + sha256(ascii((subject, self._occurrences[subject])).encode()).hexdigest()[:15]
            if event_id not in self.resolved:
                return event_id

    def _add_response(self, name: str, at: datetime, model: str | None) -> CountedResponse:
        response = self.responses[name] = CountedResponse(name, at, sys.intern(model or UNKNOWN_MODEL))
        self.tally.responses += 1
        for count in self._counts_of(response):
            count.total += 1
        return response

    def _counts_of(self, response: CountedResponse) -> tuple[DuplicateCount, DuplicateCount]:
        day = response.at.date().isoformat()
        return count_for(self.tally.days, day), count_for(self.tally.models, response.model)

    def _count_resolved(self, duplicate: DuplicateFinding) -> None:
        """Counts a duplicate that a repair has removed from the file."""
        self.resolved[duplicate.event_id] = duplicate
        self.tally.resolved += 1
        place, name = (duplicate.repair, duplicate.line), duplicate.response
        is_gone = _removed_whole_record(duplicate)
        if is_gone and (*place, duplicate.type) not in self._flagged_types:
            count_for(self.tally.types, duplicate.type).total += 1
        if name is not None and duplicate.model not in (None, NO_MODEL):
            response = self.responses.get(name) or self._add_response(name, duplicate.at, duplicate.model)
            response.chunks += is_gone and duplicate.type is not RepeatKind.RESULT and place not in self._flagged_chunks
        self._count_finding(duplicate)

    def _count_finding(self, duplicate: DuplicateFinding) -> None:
        tally, place = self.tally, (duplicate.repair, duplicate.line)
        tally.findings += 1
        tally.stages.setdefault(duplicate.stage, 0)
        if (*place, duplicate.type) not in self._flagged_types:
            self._flagged_types.add((*place, duplicate.type))
            count_for(tally.types, duplicate.type).duplicated += 1
        if (response := self.responses.get(duplicate.response or "")) is None:
            return
        self._changed[response.id] = response
        if duplicate.type is not RepeatKind.RESULT and place not in self._flagged_chunks:
            self._flagged_chunks.add(place)
            response.duplicate_chunks += 1
        if not response.stages:
            tally.duplicated += 1
            for count in self._counts_of(response):
                count.duplicated += 1
        if duplicate.stage not in response.stages:
            response.stages += (duplicate.stage,)
            tally.stages[duplicate.stage] += 1


def _removed_whole_record(resolved: DuplicateFinding) -> bool:
    """Whether the repair removed the whole record, and not only a repeat inside it."""
    return resolved.position == 0


def find_duplicates(agent: Agent, source: Source, counter: DuplicateCounter) -> list[DuplicateFinding]:
    return [duplicate for line, record in records_in(agent.records, source) for duplicate in counter.read(line, record)]
