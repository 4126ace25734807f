"""One session, a page of its conversation at a time."""

import asyncio
from weakref import WeakKeyDictionary

from anyio import to_thread

from riffd.api.browsing.issues import issues_by_position, position_of
from riffd.api.browsing.paging import page_of
from riffd.api.browsing.records import record_views
from riffd.api.results import Page
from riffd.api.views import Known
from riffd.archive.manifest import Version
from riffd.repair.journal import Change
from riffd.service.worker import Worker
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.transcript.agent import Inspector
from riffd.transcript.outline import Outline, Standing
from riffd.transcript.source import BytesSource, Source

RECORDS_PER_PAGE = 200
_LISTED = 50
_KEPT_SECONDS = 120

# Following a conversation reads backwards too, which a compressed version does slowly.
_IN_MEMORY_BYTES = 128 << 20

_Read = tuple[Outline, dict[int, list[Page]]]
_last_read: WeakKeyDictionary[Catalog, tuple[object, _Read]] = WeakKeyDictionary()
"""Turning a page does not read the whole transcript again. It is kept briefly, since it may be large."""


async def session_page(known: Known, worker: Worker, *, session: str, page: int = 1, line: int = 0) -> Page | None:
    """`session` is an entry's key or a session id. With `line`, the page is the one that shows it."""
    catalog = known.catalog
    entry = catalog.entries.get(session) or next((e for e in catalog.sessions() if e.session_id == session), None)
    if entry is None or not entry.is_session or (version := entry.best_version) is None:
        return None
    outline, by_position = await _read(catalog, entry, version, known.journal.standing(entry.key))
    page = position_of(outline, line) // RECORDS_PER_PAGE + 1 if line else page
    positions, paging = page_of(range(len(outline.places)), page, RECORDS_PER_PAGE)
    with catalog.open(entry, version) as stored:
        records = await to_thread.run_sync(
            list, record_views(entry.agent, stored, outline, by_position, positions, line)
        )
    placed = [issue for position in sorted(by_position) for issue in by_position[position]]
    issues, shown_at = (
        [i for i in placed if i["repair"] is None],
        {i["repair"]: i["shown_at"] for i in reversed(placed)},
    )
    parent, others = catalog.at(entry.owner), outline.branches[1:]
    subagents = [e for e in catalog.sessions() if e is not entry and e.is_subagent and e.owner == entry.path]
    return {
        "session": {**known.card(entry), "client_version": entry.summary.client_version},
        "records": records,
        "paging": paging,
        "counts": {standing.value: outline.count(standing) for standing in Standing},
        "first_lost_line": next((place.line for place in outline.places if place.standing is Standing.LOST), None),
        "issues": issues[:_LISTED],
        "waiting": worker.why_waiting(entry) if entry.issues else None,
        "explain": f"riffd explain {known.argument(entry)}" if issues else None,
        "repairs": [
            {**known.repair_card(c), "shown_at": shown_at.get(c.id)}
            for c in known.journal.of(entry.key)[::-1][:_LISTED]
        ],
        "branches": [
            {
                "branch": n,
                "line": b.messages[0].line,
                "messages": len(b.messages),
                "concurrent": b.is_concurrent,
                "preview": b.first_prompt,
            }
            for n, b in enumerate(others[:_LISTED], 2)
        ],
        "branches_total": len(others),
        "parent": known.card(parent) if parent and parent is not entry and parent.is_session else None,
        "subagents": list(map(known.card, subagents[:_LISTED])),
    }


async def _read(catalog: Catalog, entry: Entry, version: Version, repairs: list[Change]) -> _Read:
    def read() -> _Read:
        with catalog.open(entry, version) as stored:
            source: Source = BytesSource(stored.read(0, stored.size)) if stored.size <= _IN_MEMORY_BYTES else stored
            (checker := Inspector(entry.agent, ()).read(source)).finish()
            outline = checker.outline(source)
        return outline, issues_by_position(catalog, entry, outline, repairs)

    basis = (entry.key, version.sha256, entry.issues, [repair.id for repair in repairs])
    if (last := _last_read.get(catalog)) is None or last[0] != basis:
        last = _last_read[catalog] = basis, await to_thread.run_sync(read)
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, _last_read.clear)
    return last[1]
