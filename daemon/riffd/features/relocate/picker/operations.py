"""Lists, searches and previews sessions for the picker."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from anyio import to_thread

from riffd.agents import AGENTS, matches_agent_filter
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.settings import Settings
from riffd.base.source import BytesSource, Source
from riffd.base.text import one_line_preview
from riffd.features.relocate.requests import (
    LastTurnsRequest,
    NamesSessionRequest,
    Passage,
    PickerList,
    PickerListRequest,
    PickerRow,
    PickerSearchRequest,
    SessionState,
    TextHits,
)
from riffd.features.search.finding import Search, Searcher
from riffd.features.search.ranking import Match
from riffd.features.search.tables import PassageFilter
from riffd.features.search.tokenizer import without_colours
from riffd.ingest.backlog import Backlog
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.entry import Entry
from riffd.storage.places import session_id_of
from riffd.storage.repositories import Project
from riffd.transcript.issues import Severity
from riffd.transcript.reading import records_in
from riffd.transcript.times import DAY_SECONDS
from riffd.transcript.titles import prompt_text, reply_text

_CHECKED_FOR_CLIENTS = 20
"""Looking for a client is slow, so only this many of the last week's sessions get that. `resume` checks again."""
_TEXT_HITS = 50
_TURNS = 12
_TURN_CHARACTERS = 1000
_TAIL_BYTES = (1 << 18, 1 << 21, 1 << 25)
_SHORTEST_ID = 6
_SPEAKERS = {"prompt": "You", "reply": "Agent"}


async def picker_list(
    request: PickerListRequest,
    directory: SessionDirectory,
    backlog: Backlog,
    clients: ClientLiveness,
    settings: Settings,
) -> PickerList:
    if not backlog.is_daemon and await backlog.measure():
        await backlog.read_everything()  # The session that the user wants is often the one that riffd has not read yet.
    entries = [entry for entry in directory.listed() if _can_resume(entry, request.agent)]
    entries.sort(key=lambda entry: entry.recency, reverse=True)
    remote = ((entry.key, directory.open_elsewhere(entry)) for entry in entries)
    elsewhere = {key: client.host for key, client in remote if client and not client.is_silent}
    diverged = {entry.key for entry in entries if directory.divergence_of(entry)}

    def state_of(entry: Entry, position: int) -> SessionState:
        is_recent = position < _CHECKED_FOR_CLIENTS and time.time() - entry.modified_at < 7 * DAY_SECONDS
        if directory.catalog.is_archive_only(entry):
            return "open" if entry.key in elsewhere else "archived"
        if entry.key in elsewhere or (is_recent and clients.client_of(entry.path, entry.summary)):
            return "open"
        if any(issue.severity is not Severity.MINOR for issue in entry.issues):
            return "damaged"
        return "diverged" if entry.key in diverged else "ok"

    def machine_of(entry: Entry) -> str:
        if entry.key in diverged:  # The machine tells the two sessions apart, wherever they are open.
            return entry.other_machine or settings.host_name
        return elsewhere.get(entry.key) or entry.other_machine or ""

    def build() -> PickerList:
        here = Project.around(os.path.realpath(request.cwd), directory.scope.home)
        rows = [
            PickerRow(
                entry.path,
                entry.session_id,
                entry.summary.title or "Untitled session",
                entry.agent.name,
                entry.summary.project or "",
                entry.git_branch or "",
                machine_of(entry),
                entry.active_at,
                state_of(entry, position),
                here.contains(entry),
            )
            for position, entry in enumerate(entries)
        ]
        name = os.path.basename(here.checkout.top if here.checkout else request.cwd) or "/"
        return {"rows": rows, "here": name, "agents": {agent.name: agent.title for agent in AGENTS}}

    return await to_thread.run_sync(build)  # It reads the user's folders and processes.


def _can_resume(entry: Entry, agent: str | None) -> bool:
    has_conversation = entry.summary.messages or entry.summary.title or entry.held_messages
    return entry.is_main and bool(has_conversation) and matches_agent_filter(agent, entry.path)


async def picker_search(request: PickerSearchRequest, searcher: Searcher) -> TextHits:
    """A hit in a subagent's transcript counts for the session that started the subagent."""
    catalog, search = searcher.directory.catalog, Search(searcher, request.query, PassageFilter(), everything=False)
    best: dict[str, tuple[Entry, Match]] = {}
    for match in await search.find(lambda entry: matches_agent_filter(request.agent, entry.path)):
        main = match.entry if match.entry.is_main else catalog.at(match.entry.owner)
        if main is not None and _can_resume(main, request.agent):
            best.setdefault(main.path, (main, match))

    def in_scope() -> list[str]:
        here = Project.around(os.path.realpath(request.cwd), searcher.directory.scope.home)
        return [path for path, (main, _) in best.items() if request.everywhere or here.contains(main)]

    paths = await to_thread.run_sync(in_scope)
    cards = await search.cards([best[path][1] for path in paths[:_TEXT_HITS]])
    passages = (
        [Passage(_SPEAKERS.get(s["source"], s["source"].capitalize()), s["text"], s["matches"]) for s in c["snippets"]]
        for c in cards
    )
    return {
        "sessions": [(path, next(passages, [])) for path in paths],
        "elsewhere": list(best.keys() - set(paths)),
        "notes": [note.partition(" `--all`")[0] for note in search.notes],
    }


async def last_turns(request: LastTurnsRequest, directory: SessionDirectory) -> list[Passage]:
    entry = directory.catalog.at(request.path)
    if entry is None or directory.entry(entry.key) is None or (version := entry.best_version) is None:
        return []
    with directory.catalog.open(entry, version) as stored:
        return await to_thread.run_sync(_last_turns, entry, stored)


def _last_turns(entry: Entry, source: Source) -> list[Passage]:
    """Reads more and more of the transcript's end, until that holds a prompt."""
    turns: list[Passage] = []
    for size in _TAIL_BYTES:
        tail = source.read(start := max(0, source.size - size), source.size - start)
        turns = list(_turns_in(entry, tail.partition(b"\n")[2] if start else tail))
        if not start or any(turn.speaker == _SPEAKERS["prompt"] for turn in turns):
            break
    return turns[-_TURNS:]


def _turns_in(entry: Entry, data: bytes) -> Iterator[Passage]:
    """Yields each prompt, and the last words of the answer to it."""
    reply = None
    for _, record in records_in(entry.agent.records, BytesSource(data)):
        if prompt := _on_one_line(prompt_text(record)):
            yield from filter(None, (reply, Passage(_SPEAKERS["prompt"], prompt, [])))
            reply = None
        elif text := _on_one_line(reply_text(record)):
            reply = Passage(_SPEAKERS["reply"], text, [])
    yield from filter(None, [reply])


def _on_one_line(text: str) -> str:
    return one_line_preview(without_colours(text), _TURN_CHARACTERS)


async def names_session(request: NamesSessionRequest, directory: SessionDirectory) -> bool:
    """A short word such as `add` is no id, though some id may start with it. Nor is a name such as `README.md`."""
    if request.typed.endswith((".jsonl", ".json")) and "/" in request.typed:
        return True
    with suppress(RiffdError):
        path = directory.path_even_if_excluded(request.typed, request.cwd)
        is_transcript = path.endswith((".jsonl", ".json")) or directory.catalog.at(path) is not None
        return is_transcript and (len(request.typed) >= _SHORTEST_ID or session_id_of(path) == request.typed)
    return False
