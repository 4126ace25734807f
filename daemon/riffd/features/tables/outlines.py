"""The `outline` table: which of a session's messages a resume loads, and how the session starts.

Only the agent can tell, and only from the whole transcript. So a long session that keeps growing has its outline made
less often than its rows, and `fn::conversation` takes the messages since then to follow in the order of the file.
"""

import time
from array import array
from bisect import bisect_right
from codecs import BOM_UTF8
from itertools import pairwise

from anyio import to_thread
from msgspec.structs import replace

from riffd.base.bounded import put
from riffd.base.source import BytesSource, Source, chunks
from riffd.features.tables.projection import RowCursor
from riffd.features.tables.rows import Rows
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
from riffd.transcript.reading import records_in

_SMALL_BYTES = 256 << 10
"""Up to this size an outline is too quick to be worth a thread, or a wait."""
_WAIT_SECONDS_PER_BYTE = 1 / (1 << 20)
# Following a conversation reads backwards too, which a compressed version does slowly.
_IN_MEMORY_BYTES = 16 << 20
_KEPT_READY = 5000


class Outlines:
    def __init__(self, catalog: Catalog, checkpoints: Checkpoints, rows: Rows, follower: Follower) -> None:
        self._follower = follower
        self._checkpoints = checkpoints
        self._catalog = catalog
        self._rows = rows
        self._not_before: dict[str, float] = {}
        self._put_off: set[str] = set()
        self._ready: dict[tuple[str, str], Row] = {}

    def prepare(self, entry: Entry, checker: Checker, source: Source) -> None:
        """From the follower's reading of what it has just archived, which spares an initial load another."""
        if source.size <= _IN_MEMORY_BYTES and not checker.is_open_ended:
            facts = _facts(entry, checker.order(source), source.size)
            put(self._ready, (entry.key, entry.versions[-1].sha256), facts, _KEPT_READY)

    def take_due(self) -> list[str]:
        """The entries whose outline was put off, and has waited long enough."""
        now = time.monotonic()
        self._not_before = {key: when for key, when in self._not_before.items() if when > now}
        due = self._put_off - self._not_before.keys()
        self._put_off -= due
        return list(due)

    def hurry(self, entry_key: str) -> None:
        self._not_before.pop(entry_key, None)

    async def update(self, entry: Entry, progress: RowCursor, batch: Batch) -> RowCursor:
        """`progress` has the entry's other rows complete."""
        if not progress.lacks_outline:
            return progress
        if progress.outlined is not None and self._not_before.get(entry.key, 0) > time.monotonic():
            self._put_off.add(entry.key)
            return progress
        key, size = self._rows.session_key(entry.key), entry.versions[-1].size
        read = self._outline if progress.has_messages else self._start
        facts = self._ready.pop((entry.key, entry.versions[-1].sha256), None)
        is_level = progress.has_messages and progress.offset == size and not entry.issues
        if facts is None and is_level and (state := self._follower.live_state(entry)) is not None:
            if (facts := await self._from_live_checker(entry, state)) is None:
                return progress  # The session has grown meanwhile, so it comes again.
        elif facts is None or not progress.has_messages:
            facts = await to_thread.run_sync(read, entry) if size > _SMALL_BYTES else read(entry)
        row = {"id": record_id("outline", [key, 0]), "session": record_id("session", key), **facts}
        if progress.outlined is None:
            batch.insert("outline", row)
        else:
            batch.replace(row)
        batch.count_bytes(8 * len(facts.get("runs", ())))
        if size > _SMALL_BYTES:
            self._not_before[entry.key] = time.monotonic() + size * _WAIT_SECONDS_PER_BYTE
        return replace(progress, outlined=progress.offset)

    async def _from_live_checker(self, entry: Entry, state: FollowState) -> Row | None:
        """Asks the follower's checker, which has already parsed every line. Returns None if it was fed meanwhile."""
        version = entry.versions[-1]

        def read() -> Row:
            with self._catalog.open(entry, version) as stored:
                return _facts(entry, state.checker.order(stored), version.size)

        try:
            facts = await to_thread.run_sync(read) if version.size > _SMALL_BYTES else read()
        except Exception:
            if state.tail.offset == version.size:
                raise
        return facts if state.tail.offset == version.size else None

    def _outline(self, entry: Entry) -> Row:
        version, inspector = entry.versions[-1], Inspector(entry.agent, ())
        with self._catalog.open(entry, version) as stored:
            source = BytesSource(stored.read(0, stored.size)) if stored.size <= _IN_MEMORY_BYTES else stored
            loaded = self._checkpoints.load_checker(entry, inspector, lambda cursor: cursor.starts(version, source))
            checker, offset = (loaded[0], loaded[1].size) if loaded else (inspector.checker(), 0)
            for data in chunks(source, offset):
                checker.feed(data)
            checker.finish()
            return _facts(entry, checker.order(source), source.size)

    def _start(self, entry: Entry) -> Row:
        """A session without message rows is not worth a whole reading."""
        with self._catalog.open(entry, entry.versions[-1]) as stored:
            first = next((record for _, record in records_in(entry.agent.records, stored) if record.is_message), None)
        return {"starts": _ids(entry, [first.uuid] if first else [])}


def _facts(entry: Entry, order: LoadOrder, size: int) -> Row:
    # A fork is a copy from the first message on, or from the last compaction.
    starts = [*order.places[:1], *(each for each in order.compactions if each is not order.places[0])]
    return {"size": size, "runs": _runs(order), "starts": _ids(entry, [each.uuid for each in starts])}


def _ids(entry: Entry, uuids: list[str]) -> list[str]:
    """A subagent is nobody's fork."""
    return [] if entry.is_subagent else [uuid.encode(errors="replace").decode() for uuid in uuids]


def _runs(order: LoadOrder) -> list[list[int]]:
    """The first and the last offset of each stretch of the file that is loaded as it stands. Most sessions have one."""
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
