"""The `outline` table: which of a session's messages a resume loads, and how the session starts.

Only the agent's checker can compute an outline, and it needs the whole transcript. A long session that keeps growing
therefore has its outline updated less often than its rows, and `fn::conversation` assumes that newer messages follow in
file order.
"""

import time
from array import array
from bisect import bisect_right
from codecs import BOM_UTF8
from itertools import pairwise

from anyio import to_thread
from msgspec.structs import replace

from riffd.base.dictionaries import put
from riffd.base.source import BytesSource, Source, chunks
from riffd.features.tables.projection import RowCursor
from riffd.features.tables.rows import RowFactory
from riffd.ingest.active import FollowState
from riffd.ingest.follower import Follower
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.entry import Entry
from riffd.surreal.batch import Batch, Row
from riffd.surreal.rpc import record_id
from riffd.transcript.agent import Inspector
from riffd.transcript.checker import Checker
from riffd.transcript.outline import HasPosition, LoadOrder
from riffd.views.decoder import decode_lines, stateful_reader

_SMALL_BYTES = 256 << 10
"""Up to this size, an outline is so cheap that it needs neither a thread nor rate limiting."""
_WAIT_SECONDS_PER_BYTE = 1 / (1 << 20)
# Following a conversation also seeks backwards, which is slow in a compressed version.
_IN_MEMORY_BYTES = 16 << 20
_MAX_PREPARED = 5000


class Outlines:
    def __init__(self, catalog: Catalog, checkpoints: Checkpoints, rows: RowFactory, follower: Follower) -> None:
        self._follower = follower
        self._checkpoints = checkpoints
        self._catalog = catalog
        self._rows = rows
        self._not_before: dict[str, float] = {}
        self._deferred: set[str] = set()
        self._prepared: dict[tuple[str, str], Row] = {}

    def prepare(self, entry: Entry, checker: Checker, source: Source) -> None:
        """Computes an outline from the follower's checker, so that an initial load need not parse the file again."""
        if source.size <= _IN_MEMORY_BYTES and not checker.is_open_ended:
            fields = _outline_fields(entry, checker.order(source), source.size)
            put(self._prepared, (entry.key, entry.versions[-1].sha256), fields, _MAX_PREPARED)

    def take_due(self) -> list[str]:
        """Returns the keys of the entries whose deferred outline is now due."""
        now = time.monotonic()
        self._not_before = {key: when for key, when in self._not_before.items() if when > now}
        due = self._deferred - self._not_before.keys()
        self._deferred -= due
        return list(due)

    def cancel_delay(self, entry_key: str) -> None:
        self._not_before.pop(entry_key, None)

    async def update(self, entry: Entry, row_cursor: RowCursor, batch: Batch) -> RowCursor:
        """Adds the entry's outline to the batch, unless it is deferred. The entry's other rows must be complete."""
        if not row_cursor.lacks_outline:
            return row_cursor
        if row_cursor.outlined is not None and self._not_before.get(entry.key, 0) > time.monotonic():
            self._deferred.add(entry.key)
            return row_cursor
        key, size = self._rows.session_key(entry.key), entry.versions[-1].size
        read = self._outline if row_cursor.has_messages else self._start
        fields = self._prepared.pop((entry.key, entry.versions[-1].sha256), None)
        is_caught_up = row_cursor.has_messages and row_cursor.offset == size and not entry.issues
        if fields is None and is_caught_up and (state := self._follower.live_state(entry)) is not None:
            if (fields := await self._from_live_checker(entry, state)) is None:
                return row_cursor  # The session has grown meanwhile, so it will be updated again.
        elif fields is None or not row_cursor.has_messages:
            fields = await to_thread.run_sync(read, entry) if size > _SMALL_BYTES else read(entry)
        row = {"id": record_id("outline", [key, 0]), "session": record_id("session", key), **fields}
        if row_cursor.outlined is None:
            batch.insert("outline", row)
        else:
            batch.replace(row)
        batch.count_bytes(8 * len(fields.get("runs", ())))
        if size > _SMALL_BYTES:
            self._not_before[entry.key] = time.monotonic() + size * _WAIT_SECONDS_PER_BYTE
        return replace(row_cursor, outlined=row_cursor.offset)

    async def _from_live_checker(self, entry: Entry, state: FollowState) -> Row | None:
        """Asks the follower's checker, which has already parsed every line. Returns None if it was fed meanwhile."""
        version = entry.versions[-1]

        def read() -> Row:
            with self._catalog.open(entry, version) as stored:
                return _outline_fields(entry, state.checker.order(stored), version.size)

        try:
            fields = await to_thread.run_sync(read) if version.size > _SMALL_BYTES else read()
        except Exception:
            if state.tail.offset == version.size:
                raise
        return fields if state.tail.offset == version.size else None

    def _outline(self, entry: Entry) -> Row:
        version, inspector = entry.versions[-1], Inspector(entry.agent, ())
        with self._catalog.open(entry, version) as stored:
            source = BytesSource(stored.read(0, stored.size)) if stored.size <= _IN_MEMORY_BYTES else stored
            loaded = self._checkpoints.load_checker(entry, inspector, lambda cursor: cursor.starts(version, source))
            checker, offset = (loaded[0], loaded[1].size) if loaded else (inspector.checker(), 0)
            for data in chunks(source, offset):
                checker.feed(data)
            checker.finish()
            return _outline_fields(entry, checker.order(source), source.size)

    def _start(self, entry: Entry) -> Row:
        """Reads only the first message, since a session without message rows does not justify a full parse."""
        with self._catalog.open(entry, entry.versions[-1]) as stored:
            lines = decode_lines(entry, stored, 0, 0, stateful_reader(entry), with_json=False)
            first = next((read.record for line in lines for read in line.reads if read.record.is_message), None)
        return {"starts": _ids(entry, [first.uuid] if first else [])}


def _outline_fields(entry: Entry, order: LoadOrder, size: int) -> Row:
    # A fork is a copy from the first message on, or from the last compaction.
    starts = [*order.places[:1], *(each for each in order.compactions if each is not order.places[0])]
    return {"size": size, "runs": _runs(order), "starts": _ids(entry, [each.uuid for each in starts])}


def _ids(entry: Entry, uuids: list[str]) -> list[str]:
    """Returns no ids for a subagent, since its transcript is never a fork."""
    return [] if entry.is_subagent else [uuid.encode(errors="replace").decode() for uuid in uuids]


def _runs(order: LoadOrder) -> list[list[int]]:
    """Returns the first and last offset of each run of messages that a resume loads in file order.

    Most sessions have one run.
    """
    offsets = array("q", map(_line_start, order.places))
    if any(earlier > later for earlier, later in pairwise(offsets)):
        offsets = array("q", sorted(offsets))
    runs: list[list[int]] = []
    for offset in map(_line_start, order.loaded):
        index = bisect_right(offsets, offset) - 1
        if runs and index > 0 and runs[-1][1] == offsets[index - 1]:
            runs[-1][1] = offset
        else:
            runs.append([offset, offset])
    return runs


def _line_start(place: HasPosition) -> int:
    """A message's key is where its line starts, which may be at a byte order mark."""
    return 0 if (place.line, place.offset) == (1, len(BOM_UTF8)) else place.offset
