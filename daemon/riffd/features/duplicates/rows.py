"""Builds the `duplicate`, `response` and `response_tally` rows. The fields of the first two are public."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from riffd.features.duplicates.counting import CountedResponse, DuplicateFinding
from riffd.features.duplicates.detector import DuplicateDetector
from riffd.features.duplicates.ledger import DuplicateLedger
from riffd.features.duplicates.rates import rate
from riffd.features.tables.rows import RowFactory
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.surreal.batch import Batch, Row, present, rows_of
from riffd.surreal.rpc import record_id
from riffd.transcript.records import Record

# A resolved duplicate's row is kept, since its preview can no longer be read from the transcript.
_CLEAR_FINDINGS = f"DELETE {rows_of('duplicate', '$each.key')} WHERE event_id NOT IN $each.kept"
_RESOLVE = "UPSERT $each.id MERGE $each RETURN NONE"


@dataclass
class DuplicateRows:
    """The `Analysis` that fills the duplicate tables."""

    _rows: RowFactory
    _journal: Journal
    _ledger: DuplicateLedger
    _detector_for: Callable[[Entry], DuplicateDetector]
    tables = ("duplicate", "response", "response_tally")

    def start_over(self, key: str, batch: Batch) -> None:
        repaired = {change.key for change in self._journal.changes.values()} if self._rows.store_text else ()
        entry_key = next((each for each in repaired if self._rows.session_key(each) == key), None)
        kept = [duplicate.event_id for duplicate in self._ledger.resolved(entry_key)] if entry_key else []
        batch.clear(("response", "response_tally"), key)
        batch.run(_CLEAR_FINDINGS, {"key": key, "kept": kept})

    def reader(self, entry: Entry, key: str, has_message_rows: bool) -> "_DuplicateRowBuilder":
        return _DuplicateRowBuilder(
            key, self._detector_for(entry), has_responses=has_message_rows, has_text=self._rows.store_text
        )


class _DuplicateRowBuilder:
    def __init__(self, key: str, detector: DuplicateDetector, *, has_responses: bool, has_text: bool) -> None:
        self._key, self._session, self.detector = key, record_id("session", key), detector
        self._has_responses, self._has_text = has_responses, has_text
        self._may_be_stored: set[str] = set()
        self._is_first_of_batch = True

    def read(self, offset: int, line: int, record: Record, batch: Batch) -> None:
        if self._is_first_of_batch:
            self._is_first_of_batch = False
            if not self._may_be_stored:
                self._may_be_stored.update(self.detector.counter.responses)  # These came from a checkpoint.
            # The record may already have been stored from an unterminated last line, which is now read again.
            self._may_be_stored.add(record.response or record.uuid)
            while self.detector.resolved:
                batch.run(_RESOLVE, self._duplicate_row(self.detector.resolved.pop()))
        for duplicate in self.detector.read(line, record):
            batch.replace(self._duplicate_row(duplicate))  # After an undo, the row exists and says resolved.

    def flush(self, batch: Batch) -> None:
        changed, tally, self._is_first_of_batch = self.detector.announce(), self.detector.counter.tally, True
        for response in changed if self._has_responses else ():
            # A bulk insert is cheaper, but does not update a row that already exists.
            if response.id in self._may_be_stored:
                batch.replace(self._response_row(response))
            else:
                self._may_be_stored.add(response.id)
                batch.insert("response", self._response_row(response))
        if tally.types:
            # The engine returns one string several times faster than the same counts as separate fields.
            counts = msgspec.json.encode((self._key, tally)).decode()
            row = {"id": record_id("response_tally", [self._key, 0]), "counts": counts}
            batch.insert_or_set("response_tally", row, "counts")

    def _duplicate_row(self, duplicate: DuplicateFinding) -> Row:
        row = {
            "id": record_id("duplicate", [self._key, duplicate.event_id]),
            "session": self._session,
            **(duplicate if self._has_text else duplicate.without_text()).view(),
            "repair": duplicate.repair and record_id("repair", duplicate.repair),
        }
        return present(row)

    def _response_row(self, response: CountedResponse) -> Row:
        return {
            "id": record_id("response", [self._key, response.id]),
            "session": self._session,
            "model": response.model,
            "chunks": response.chunks,
            "duplicate_chunks": response.duplicate_chunks,
            "rate": min(1.0, rate(response.duplicate_chunks, response.chunks)),
        }
