"""The dashboard's page for one session, which shows its conversation a page at a time."""

import asyncio
from bisect import bisect_left
from collections import Counter
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from anyio import to_thread

from riffd.agents import EnabledRules
from riffd.api.feature import FoundSecrets
from riffd.api.results import Page, page_of
from riffd.api.sessions import SessionDirectory
from riffd.base.source import BytesSource, Source
from riffd.features.conversation.calls import short_path
from riffd.features.conversation.index import BlockPosition, Prompt, SessionIndex, TranscriptText, index_of
from riffd.features.conversation.issues import issues_by_position, position_of
from riffd.features.conversation.records import RecordViews
from riffd.features.conversation.requests import SessionPageRequest
from riffd.features.conversation.subagents import (
    Subagent,
    SubagentFacts,
    changed_files,
    links_by_call,
    listing,
    read_subagent,
)
from riffd.features.repair.audit_trail import trail_card
from riffd.features.repair.policy import RepairPolicy
from riffd.storage.bases import bases_of, converted_from, converted_to
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Change
from riffd.storage.manifest import Version
from riffd.transcript.issues import Issue, Severity
from riffd.transcript.outline import LoadStatus, Outline
from riffd.transcript.summary import NO_HISTORY

RECORDS_PER_PAGE = 200
_LISTED = 50
_PROMPTS_LISTED = 200
_PROMPT_CHARACTERS = 100
_KEPT_SECONDS = 120

# Following a conversation also seeks backwards, which is slow in a compressed version.
_IN_MEMORY_BYTES = 128 << 20

_Value = TypeVar("_Value")


class _ParsedSession(NamedTuple):
    outline: Outline
    contents: SessionIndex
    issues: dict[int, list[Page]]
    counts: dict[str, int]
    """The number of messages with each load status."""
    first_lost_line: int | None


class _Recent(Generic[_Value]):
    """Keeps one value for each catalog. It expires soon after its last use, since it may be large."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Catalog, tuple[_Value, asyncio.TimerHandle]] = WeakKeyDictionary()

    def get(self, catalog: Catalog) -> _Value | None:
        return kept[0] if (kept := self._kept.get(catalog)) else None

    def keep(self, catalog: Catalog, value: _Value) -> None:
        if kept := self._kept.get(catalog):
            kept[1].cancel()
        self._kept[catalog] = value, asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._kept.clear)


_last_read = {is_subagent: _Recent[tuple[object, _ParsedSession]]() for is_subagent in (False, True)}
"""The last parsed session and subagent, so that neither paging nor a visit to a subagent causes another parse."""
_last_subagents = _Recent[dict[tuple[str, str], SubagentFacts]]()
"""The last session's subagents by key and hash, so that one that grows does not cause all to be read again."""


async def session_page(
    request: SessionPageRequest,
    directory: SessionDirectory,
    policy: RepairPolicy,
    rules: EnabledRules,
    secrets: FoundSecrets,
) -> Page:
    catalog, found = directory.catalog, directory.named(request.session)
    if len(found) != 1:
        return directory.choices(found)
    [entry] = found
    version = entry.chosen_version(None)
    repairs = directory.journal.cures_in_effect(entry.key)
    outline, index, by_position, counts, first_lost_line = await _read(catalog, rules, entry, version, repairs)
    subagents, project = await _subagents(directory, entry, index), entry.summary.project
    mask = await secrets.mask()
    links, own_subagents = links_by_call(entry, index, subagents, mask), [] if entry.is_subagent else subagents

    def one_page() -> tuple[list[Page], Page]:
        with catalog.open(entry, version) as stored:
            text, whole_line = TranscriptText(entry.agent, stored), request.line if request.whole else 0
            views = RecordViews(text, outline, index, by_position, links, project, whole_line, request.part, mask)
            page = _page_showing(views, request.line) if request.line else request.page
            positions, paging = page_of(range(len(outline.places)), page, RECORDS_PER_PAGE)
            return views.at(positions), paging

    records, paging = await to_thread.run_sync(one_page)
    placed = [issue for position in sorted(by_position) for issue in by_position[position]]
    issues, shown_at = (
        [i for i in placed if i["repair"] is None],
        {i["repair"]: i["shown_at"] for i in reversed(placed)},
    )
    parent, others = catalog.at(entry.owner), outline.branches[1:]
    bases = directory.scope.included(bases_of(catalog, entry))
    original = converted_from(catalog, directory.journal, entry)
    copies = converted_to(catalog, directory.journal, entry)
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
        "counts": counts,
        "total": sum(counts.values()) - counts[LoadStatus.UNSENT],
        "blocker": next((issue for issue in issues if issue["severity"] == Severity.BLOCKS_RESUME), None),
        "is_refused": outline.last_accepted is not None or any(issue["rule"] in symptoms for issue in issues),
        "cut": _lost_history(directory, entry),
        "first_lost_line": first_lost_line,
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
        "converted_from": next(map(directory.card, directory.scope.included(filter(None, [original]))), None),
        "converted_to": list(map(directory.card, directory.scope.included(copies))),
        "parent": directory.card(parent) if parent and parent is not entry and parent.is_session else None,
        "subagents": listing(links, own_subagents),
        "prompts": [
            {
                "line": prompt.line,
                "preview": mask.preview(prompt.start, _PROMPT_CHARACTERS),
                "page": position_of(outline, prompt.line) // RECORDS_PER_PAGE + 1,
            }
            for prompt in _prompts_near(index, records[0]["line"] if records else 0)
        ],
        "prompts_total": len(index.prompts),
        "files": [
            {**file, "name": short_path(file["path"], project)} for file in changed_files(entry, index, own_subagents)
        ],
    }


def _counts(outline: Outline) -> dict[str, int]:
    counted = Counter([place.standing for place in outline.places if place.role in ("user", "assistant")])
    return {each.value: counted[each] for each in LoadStatus} | {"loaded": len(outline.loaded)}


def _prompts_near(index: SessionIndex, line: int) -> list[Prompt]:
    first = bisect_left(index.prompts, line, key=lambda prompt: prompt.line) - _PROMPTS_LISTED // 4
    start = max(0, min(first, len(index.prompts) - _PROMPTS_LISTED))
    return index.prompts[start : start + _PROMPTS_LISTED]


def _page_showing(views: RecordViews, line: int) -> int:
    """A result is shown with its call, which may be on an earlier page."""
    position = position_of(views.outline, line)
    caller = views.index.callers.get(BlockPosition(position, 0))
    if caller and views.outline.places[position].line == line and (views.whole_line or views.is_folded_away(position)):
        position = caller.position
    return position // RECORDS_PER_PAGE + 1


async def _subagents(directory: SessionDirectory, entry: Entry, index: SessionIndex) -> list[Subagent]:
    """Returns the subagents of the entry's session, oldest first. A subagent may itself have started some of them."""
    if entry.is_subagent and not index.subagent_calls:
        return []
    catalog, owner = directory.catalog, entry.owner
    found = directory.scope.included(
        [each for each in catalog.sessions() if each is not entry and each.is_subagent and each.owner == owner]
    )
    found.sort(key=lambda each: (each.summary.started_at or "", each.path))
    known, by_key = _last_subagents.get(catalog) or {}, {(e.key, e.chosen_version(None).sha256): e for e in found}
    facts = await to_thread.run_sync(
        lambda: {key: known.get(key) or read_subagent(catalog, each) for key, each in by_key.items()}
    )
    _last_subagents.keep(catalog, facts)
    return [Subagent(each, facts[key]) for key, each in by_key.items()]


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
    """Parses the version, unless it is the one that was parsed last.

    A deleted transcript has no open issues, so its archived copy is checked here.
    """
    is_archived, inspector = catalog.is_archive_only(entry), rules.inspector(entry.path)

    def read() -> _ParsedSession:
        archived: tuple[Issue, ...] = ()
        with catalog.open(entry, version) as stored:
            source: Source = BytesSource(stored.read(0, stored.size)) if stored.size <= _IN_MEMORY_BYTES else stored
            (checker := inspector.read(source)).finish()
            outline = checker.outline(source)
            index = index_of(
                TranscriptText(entry.agent, source), outline, entry.summary.project, is_subagent=entry.is_subagent
            )
            if is_archived:
                archived = checker.check(source, past=entry.past if version == entry.current else NO_HISTORY).issues
        issues = issues_by_position(catalog, entry, outline, repairs, archived)
        lost = LoadStatus.LOST
        first_lost_line = next((place.line for place in outline.places if place.standing is lost), None)
        return _ParsedSession(outline, index, issues, _counts(outline), first_lost_line)

    repair_ids = [repair.id for repair in repairs]
    cache_key = (entry.key, version.sha256, entry.summary.project, entry.issues, catalog.is_on_disk(entry), repair_ids)
    recent = _last_read[entry.is_subagent]
    if (last := recent.get(catalog)) is None or last[0] != cache_key:
        last = cache_key, await to_thread.run_sync(read)
    recent.keep(catalog, last)
    return last[1]
