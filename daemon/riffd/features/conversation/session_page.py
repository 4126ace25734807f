"""The dashboard's page for one session, which shows its conversation a page at a time."""

import asyncio
from weakref import WeakKeyDictionary

from anyio import to_thread

from riffd.agents import EnabledRules
from riffd.api.results import Page, page_of
from riffd.api.sessions import SessionDirectory
from riffd.base.source import BytesSource, Source
from riffd.features.conversation.issues import issues_by_position, position_of
from riffd.features.conversation.records import record_views
from riffd.features.conversation.requests import SessionPageRequest
from riffd.features.repair.audit_trail import trail_card
from riffd.features.repair.explain import total_messages
from riffd.features.repair.policy import RepairPolicy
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

# Following a conversation also seeks backwards, which is slow in a compressed version.
_IN_MEMORY_BYTES = 128 << 20

_ParsedSession = tuple[Outline, dict[int, list[Page]]]
_last_read: WeakKeyDictionary[Catalog, tuple[object, _ParsedSession]] = WeakKeyDictionary()
"""Caches the last parsed transcript, so that paging does not parse it again. It expires soon, since it may be large."""


async def session_page(
    request: SessionPageRequest, directory: SessionDirectory, policy: RepairPolicy, rules: EnabledRules
) -> Page:
    page = request.page
    catalog, found = directory.catalog, sorted(directory.named(request.session), key=lambda entry: -entry.modified_at)
    if len(found) != 1:
        return {"choices": list(map(directory.card, found[:_LISTED])), "total": len(found)}
    [entry] = found
    version = entry.chosen_version(None)
    outline, by_position = await _read(catalog, rules, entry, version, directory.journal.repairs_in_effect(entry.key))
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
    subagents, bases = directory.scope.included(subagents), directory.scope.included(bases_of(catalog, entry))
    symptoms = {rule.name for rule in entry.agent.format.rules if rule.is_symptom}
    return {
        "session": {
            **directory.card(entry),
            "client_version": entry.summary.client_version,
            "issues_open": len(issues),
            "health": next((each.value for each in Severity if any(i["severity"] == each for i in issues)), "healthy"),
        },
        "records": records,
        "paging": paging,
        "counts": {each.value: outline.count(each) for each in LoadStatus} | {"loaded": len(outline.loaded)},
        "total": total_messages(outline),
        "blocker": next((issue for issue in issues if issue["severity"] == Severity.BLOCKS_RESUME), None),
        "is_refused": outline.last_accepted is not None or any(issue["rule"] in symptoms for issue in issues),
        "cut": _lost_history(directory, entry),
        "first_lost_line": next((place.line for place in outline.places if place.standing is LoadStatus.LOST), None),
        "issues": issues[:_LISTED],
        "waiting": policy.wait_reason(entry) if entry.issues else None,
        "explain": f"riffd explain {directory.argument(entry)}" if issues else None,
        "repairs": [
            {**trail_card(directory, c), "shown_at": shown_at.get(c.id)}
            for c in directory.journal.of(entry.key)[::-1][:_LISTED]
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
        "base": next(map(directory.card, bases), None),
        "parent": directory.card(parent) if parent and parent is not entry and parent.is_session else None,
        "subagents": list(map(directory.card, subagents[:_LISTED])),
    }


def _lost_history(directory: SessionDirectory, entry: Entry) -> Page | None:
    """Describes the messages that an older version holds and the transcript has lost.

    Returns None for an emptied transcript, because the page then shows that older version.
    """
    past = entry.past
    if not (past.lost_messages and entry.summary.messages):
        return None
    force = "--force " * directory.catalog.is_on_disk(entry)
    return {
        "messages": past.lost_messages,
        "command": f"riffd restore --version {past.version} {force}{directory.argument(entry)}",
    }


async def _read(
    catalog: Catalog, rules: EnabledRules, entry: Entry, version: Version, repairs: list[Change]
) -> _ParsedSession:
    """Returns the version's outline and its issues by position.

    A deleted transcript has no open issues, so its archived copy is checked here.
    """
    is_archived, inspector = catalog.is_archive_only(entry), rules.inspector(entry.path)

    def read() -> _ParsedSession:
        archived: tuple[Issue, ...] = ()
        with catalog.open(entry, version) as stored:
            source: Source = BytesSource(stored.read(0, stored.size)) if stored.size <= _IN_MEMORY_BYTES else stored
            (checker := inspector.read(source)).finish()
            outline = checker.outline(source)
            if is_archived:
                archived = checker.check(source, past=entry.past if version == entry.current else NO_HISTORY).issues
        return outline, issues_by_position(catalog, entry, outline, repairs, archived)

    cache_key = (entry.key, version.sha256, entry.issues, catalog.is_on_disk(entry), [repair.id for repair in repairs])
    if (last := _last_read.get(catalog)) is None or last[0] != cache_key:
        last = _last_read[catalog] = cache_key, await to_thread.run_sync(read)
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, _last_read.clear)
    return last[1]
