"""Sessions, issues and repairs as results show them."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from riffd.api.results import ChangeView, IssueView, Page, SessionCard, SessionView, Snippet
from riffd.errors import RiffdError, describe
from riffd.repair.diff import unified_diff
from riffd.repair.editor import replay
from riffd.repair.journal import Change, Journal
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.lookup import find_path
from riffd.sessions.scope import Scope
from riffd.transcript.issues import Issue
from riffd.transcript.times import format_time, time_at


def time_view(seconds: float) -> str:
    return format_time(time_at(seconds))


def issue_view(path: str, issue: Issue) -> IssueView:
    return {
        "path": path,
        "line": issue.line,
        "rule": issue.rule,
        "severity": issue.severity.value,
        "fix": issue.fix,
        "message": issue.message,
        "fix_summary": issue.fix_summary,
        "risk": issue.risk,
        "risk_summary": issue.risk.summary if issue.risk else None,
    }


def change_view(change: Change, journal: Journal) -> ChangeView:
    return {
        "id": change.id,
        "kind": change.kind,
        "path": change.path,
        "rules": change.rules,
        "at": format_time(change.at),
        "actor": change.actor,
        "messages_back": change.messages_back,
        "undoes": change.undoes,
        "undone_by": journal.undone.get(change.id),
        "hash_before": change.before.sha256,
        "hash_after": change.after.sha256,
        "operations": change.operations,
    }


@dataclass
class Known:
    """The sessions that riffd knows: how one is found, and how a list shows it."""

    catalog: Catalog
    journal: Journal
    scope: Scope

    def path_of(self, wanted: str, cwd: str) -> str:
        return find_path(self.catalog, self.scope, wanted, cwd)

    def fuller_version(self, entry: Entry | None, messages: int) -> int | None:
        return entry.fuller_version(messages, self.journal.rewritten(entry.key)) if entry else None

    def view(self, entry: Entry) -> SessionView:
        best = entry.best_version
        return {
            "id": entry.session_id,
            "path": entry.path,
            "project": entry.summary.project,
            "title": entry.summary.title,
            "messages": entry.summary.messages or (best.messages if best else 0),
            "modified_at": time_view(entry.modified_at),
            "health": entry.health,
            "is_subagent": entry.is_subagent,
            "on_disk": self.catalog.is_on_disk(entry),
            "archive_only": self.catalog.is_archive_only(entry),
            "versions": [
                {"version": v.number, "size": v.size, "messages": v.messages, "saved_at": time_view(v.saved_at)}
                for v in entry.versions
            ],
        }

    def card(self, entry: Entry, snippets: Sequence[Snippet] = ()) -> SessionCard:
        main, repairs = self.catalog.at(entry.owner) or entry, len(self.journal.standing(entry.key))
        command = main.agent.resume_command(main.path, main.summary.project)
        if self.catalog.is_archive_only(main):
            command = f"riffd restore {'--force ' * os.path.lexists(main.path)}{self.argument(main)}"
        return {
            **self.view(entry),
            "key": entry.key,
            "issues_open": len(entry.issues),
            "repairs": repairs,
            "command": command,
            "snippets": list(snippets),
        }

    def argument(self, entry: Entry) -> str:
        """How a command names it: by its id, unless another folder has the same or it would read as an option."""
        is_clear = self._names[entry.name] == 1 and not entry.name.startswith("-")
        return shlex.quote(entry.session_id if is_clear else entry.path)

    @cached_property
    def _names(self) -> Counter[str]:
        return Counter(entry.name for entry in self.catalog.entries.values())

    def repair_card(self, change: Change) -> Page:
        entry = self.catalog.entries.get(change.key)
        can_undo = entry is not None and change.kind == "repair" and change.id not in self.journal.undone
        return {
            **change_view(change, self.journal),
            "session": entry and {"key": entry.key, "id": entry.session_id, "title": entry.summary.title},
            "project": entry and entry.summary.project,
            "undo": f"riffd undo {change.id}" if can_undo else None,
        }

    def with_diff(self, change: Change) -> ChangeView:
        try:
            with replay(self.catalog, change) as result:
                return {**change_view(change, self.journal), "diff": "\n".join(unified_diff(change.path, result))}
        except RiffdError as error:
            return {**change_view(change, self.journal), "diff": None, "diff_error": describe(error)}


def linked(row: Mapping[str, object], entry: Entry | None) -> Page:
    """With what a page needs to link to its session. Another machine's has no page here."""
    return {**row, "key": entry and entry.key, "title": entry and entry.summary.title}
