"""Matches a session's subagents with the calls that started them, and lists the files that all of them changed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from riffd.api.results import Page
from riffd.base.errors import RiffdError
from riffd.base.source import lines
from riffd.base.text import TextMask
from riffd.features.conversation.index import BlockPosition, FileChange, SessionIndex, changes_in
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.transcript.actions import Edit
from riffd.transcript.reading import records_in

_LABEL_CHARACTERS = 100


class SubagentFacts(NamedTuple):
    names: frozenset[str] = frozenset()
    prompt: str = ""
    """What the subagent was told before its first reply."""
    changes: Sequence[FileChange] = ()


class Subagent(NamedTuple):
    entry: Entry
    facts: SubagentFacts


def read_subagent(catalog: Catalog, entry: Entry) -> SubagentFacts:
    """A subagent whose archived copy is unreadable is still listed, and its own page reports the error."""
    agent, told, has_replied = entry.agent, list[str](), False
    changes: dict[str, list[FileChange]] = {}
    with suppress(RiffdError, OSError), catalog.open(entry, entry.chosen_version(None)) as stored:
        names = agent.tools.subagent_names(next(lines(stored), (0, b""))[1])
        for line, record in records_in(agent.records, stored):
            has_replied |= record.role == "assistant"
            if not has_replied:
                told.append(record.text)
            for call in record.calls:
                if isinstance(action := agent.tools.action_of(call, record.directory or entry.summary.project), Edit):
                    changes[call.id] = list(changes_in(action, call.id, line))
            for result in record.results:
                if result.failed:
                    changes.pop(result.call_id, None)
        every_change = [change for of_call in changes.values() for change in of_call]
        return SubagentFacts(frozenset(filter(None, names)), "\n".join(told), every_change)
    return SubagentFacts()


def links_by_call(
    entry: Entry, index: SessionIndex, subagents: Sequence[Subagent], mask: TextMask
) -> dict[BlockPosition, Page]:
    """A call that was interrupted, or that an old client made, names no subagent. It is matched by its prompt."""
    by_name = {name: each.entry.key for each in subagents for name in each.facts.names}
    named = {by_name.get(call.name or "") for call in index.subagent_calls}
    unnamed = [(each.entry.key, 0, each.facts.prompt) for each in subagents if each.entry.key not in named]
    unnamed += [(entry.key, line, prompt) for line, prompt in index.inline_subagents]
    links: dict[BlockPosition, Page] = {}
    for call in index.subagent_calls:
        key, line, prompt = by_name.get(call.name or ""), 0, call.delegation.prompt.strip()
        if key is None and (matches := [each for each in unnamed if prompt and prompt in each[2]]):
            unnamed.remove(match := min(matches, key=lambda each: len(each[2])))
            key, line, _ = match
        if key is not None:
            label = mask.preview(call.delegation.purpose or prompt, _LABEL_CHARACTERS)
            links[call.at] = {"key": key, "line": line, "title": label, "called_at": call.line}
    return links


def listing(links: dict[BlockPosition, Page], subagents: Sequence[Subagent]) -> list[Page]:
    """List the subagents in the order of their calls, and then any others except for the client's warm-ups."""
    rows: dict[tuple[str, int], Page] = {}
    for link in links.values():
        rows.setdefault((link["key"], link["line"]), link)
    for entry, facts in subagents:
        if facts.prompt.strip() != entry.agent.records.warm_up_prompt:
            title = entry.summary.title or entry.session_id
            rows.setdefault((entry.key, 0), {"key": entry.key, "line": 0, "title": title, "called_at": None})
    return list(rows.values())


def changed_files(entry: Entry, index: SessionIndex, subagents: Sequence[Subagent]) -> list[Page]:
    """List each file with a link to its first change. A subagent may repeat its parent's calls, which count once."""
    files: dict[str, Page] = {}
    seen: set[tuple[str, str]] = set()
    for owner, changes in [(entry, index.changes), *((each.entry, each.facts.changes) for each in subagents)]:
        for change in changes:
            if owner is entry or (change.path, change.call_id) not in seen:
                seen.add((change.path, change.call_id))
                row = files.setdefault(change.path, {"path": change.path, "key": owner.key, "line": change.line})
                row.update(edits=row.get("edits", 0) + 1, is_deleted=change.is_deleted)
    return [files[path] for path in sorted(files)]
