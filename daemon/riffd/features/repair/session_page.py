"""One session, a page of its conversation at a time."""

import asyncio
from weakref import WeakKeyDictionary

from anyio import to_thread

from riffd.agents import RuleBook
from riffd.api.results import Page, page_of
from riffd.api.sessions import SessionDirectory
from riffd.base.source import BytesSource, Source
from riffd.features.repair.explain import messages_in
from riffd.features.repair.page_issues import issues_by_position, position_of
from riffd.features.repair.page_records import record_views
from riffd.features.repair.policy import RepairPolicy
from riffd.features.repair.requests import SessionPageRequest
from riffd.features.repair.trail import trail_card
from riffd.storage.bases import bases_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Change
from riffd.storage.manifest import Version
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.outline import LoadStatus, Outline
from riffd.transcript.summary import NO_HISTORY

RECORDS_PER_PAGE = 200
_LISTED = 50
_KEPT_SECONDS = 120

# Following a conversation reads backwards too, which a compressed version does slowly.
_IN_MEMORY_BYTES = 128 << 20

_Read = tuple[Outline, dict[int, list[Page]]]
_last_read: WeakKeyDictionary[Catalog, tuple[object, _Read]] = WeakKeyDictionary()
"""Turning a page does not read the whole transcript again. It is kept briefly, since it may be large."""


async def session_page(
    request: SessionPageRequest, known: SessionDirectory, policy: RepairPolicy, rules: RuleBook
) -> Page:
    page = request.page
    catalog, found = known.catalog, sorted(known.named(request.session), key=lambda entry: -entry.modified_at)
    if len(found) != 1:
        return {"choices": list(map(known.card, found[:_LISTED])), "total": len(found)}
    [entry] = found
    version = entry.chosen_version(None)
    outline, by_position = await _read(catalog, rules, entry, version, known.journal.standing(entry.key))
    page = position_of(outline, request.line) // RECORDS_PER_PAGE + 1 if request.line else page
    positions, paging = page_of(range(len(outline.places)), page, RECORDS_PER_PAGE)
    with catalog.open(entry, version) as stored:
        records = await to_thread.run_sync(
            list, record_views(entry.agent, stored, outline, by_position, positions, request.line)
        )
    placed = [issue for position in sorted(by_position) for issue in by_position[position]]
    issues, shown_at = (
        [i for i in placed if i["repair"] is None],
        {i["repair"]: i["shown_at"] for i in reversed(placed)},
    )
    parent, others = catalog.at(entry.owner), outline.branches[1:]
    subagents = [e for e in catalog.sessions() if e is not entry and e.is_subagent and e.owner == entry.path]
    subagents, bases = known.scope.included(subagents), known.scope.included(bases_of(catalog, entry))
    symptoms = {rule.name for rule in entry.agent.format.rules if rule.is_symptom}
    return {
        "session": {
            **known.card(entry),
            "client_version": entry.summary.client_version,
            "issues_open": len(issues),
            "health": next((each.value for each in Severity if any(i["severity"] == each for i in issues)), "healthy"),
        },
        "records": records,
        "paging": paging,
        "counts": {each.value: outline.count(each) for each in LoadStatus} | {"loaded": len(outline.loaded)},
        "total": messages_in(outline),
        "blocker": next((issue for issue in issues if issue["severity"] == Severity.BLOCKS_RESUME), None),
        "is_refused": outline.last_accepted is not None or any(issue["rule"] in symptoms for issue in issues),
        "cut": _cut(known, entry),
        "first_lost_line": next((place.line for place in outline.places if place.standing is LoadStatus.LOST), None),
        "issues": issues[:_LISTED],
        "waiting": policy.why_waiting(entry) if entry.issues else None,
        "explain": f"riffd explain {known.argument(entry)}" if issues else None,
        "repairs": [
            {**trail_card(known, c), "shown_at": shown_at.get(c.id)}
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
        "notes": list(outline.notes),
        "base": next(map(known.card, bases), None),
        "parent": known.card(parent) if parent and parent is not entry and parent.is_session else None,
        "subagents": list(map(known.card, subagents[:_LISTED])),
    }


def _cut(known: SessionDirectory, entry: Entry) -> Page | None:
    """What an older version holds and the transcript has lost. An emptied one is shown as that version."""
    past = entry.past
    if not (past.lost_messages and entry.summary.messages):
        return None
    force = "--force " * known.catalog.is_on_disk(entry)
    return {
        "messages": past.lost_messages,
        "command": f"riffd restore --version {past.version} {force}{known.argument(entry)}",
    }


async def _read(catalog: Catalog, rules: RuleBook, entry: Entry, version: Version, repairs: list[Change]) -> _Read:
    """An issue closes when its file goes, but the archive's copy still has it."""
    is_archived, inspector = catalog.is_archive_only(entry), rules.inspector(entry.path)

    def read() -> _Read:
        archived: tuple[Issue, ...] = ()
        with catalog.open(entry, version) as stored:
            source: Source = BytesSource(stored.read(0, stored.size)) if stored.size <= _IN_MEMORY_BYTES else stored
            (checker := inspector.read(source)).finish()
            outline = checker.outline(source)
            if is_archived:
                archived = checker.check(source, past=entry.past if version == entry.current else NO_HISTORY).issues
        return outline, issues_by_position(catalog, entry, outline, repairs, archived)

    basis = (entry.key, version.sha256, entry.issues, catalog.is_on_disk(entry), [repair.id for repair in repairs])
    if (last := _last_read.get(catalog)) is None or last[0] != basis:
        last = _last_read[catalog] = basis, await to_thread.run_sync(read)
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, _last_read.clear)
    return last[1]
