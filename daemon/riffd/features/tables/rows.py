"""The shape of each table's rows. These fields are public: add to them, and never change one."""

from functools import cache
from hashlib import sha256
from typing import Self

from riffd import __version__
from riffd.base.app import App
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Move
from riffd.storage.places import session_id_of
from riffd.surreal import schema
from riffd.surreal.batch import Row, present
from riffd.surreal.rpc import record_id, time_value
from riffd.transcript.issues import Issue
from riffd.transcript.quotes import without_quotes
from riffd.transcript.records import Record
from riffd.transcript.times import parse_time, time_at

MESSAGE_CHARACTERS = 1000
LONG_MESSAGE_CHARACTERS = 16_000_000
"""At four bytes for each character, this much still fits in one request to a server."""


@cache
def _session_key(origin: str, entry_key: str) -> str:
    return "s" + sha256(f"{origin}/{entry_key}".encode()).hexdigest()[:19]


class RowFactory:
    def __init__(self, host: str, origin: str, store_text: bool) -> None:
        self.host = host
        self.origin = origin
        """Identifies this host and data folder in every id, so that machines that share a server never collide."""
        self.store_text = store_text

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.settings.host_name, app.get(DataFolder).origin, app.settings.database.store_text)

    def session_key(self, entry_key: str) -> str:
        return _session_key(self.origin, entry_key)

    def machine(self) -> Row:
        return {
            "id": record_id("machine", self.origin),
            "origin": self.origin,
            "host": self.host,
            "version": __version__,
            "schema": schema.VERSION,
            "store_text": self.store_text,
        }

    def session(self, entry: Entry, repairs: int, cursor: Row) -> Row:
        summary = entry.summary
        row = {
            "id": record_id("session", self.session_key(entry.key)),
            "host": self.host,
            "origin": self.origin,
            "session_id": entry.session_id,
            "agent": entry.agent.name,
            "parent_session_id": session_id_of(entry.owner, summary) if entry.is_subagent else None,
            "path": entry.path,
            "project": summary.project,
            "title": summary.title if self.store_text else None,
            "repository": entry.repository,
            "branch": entry.git_branch,
            "machine": entry.other_machine or self.host,
            "client_version": summary.client_version,
            "is_subagent": entry.is_subagent,
            "on_disk": entry.on_disk,
            "size": entry.stamp.size if entry.stamp else 0,
            "lines": summary.lines,
            "messages": summary.messages,
            "issues_open": len(entry.issues),
            "repairs": repairs,
            "health": entry.health,
            "started_at": parse_time(summary.started_at),
            "last_active_at": parse_time(summary.last_active_at),
            "modified_at": time_at(entry.modified_at),
            "sync": cursor,
        }
        return present(row)

    def message(self, key: str, offset: int, line: int, message: Record) -> Row:
        row: Row = {
            "id": record_id("message", [key, offset]),
            "session": record_id("session", key),
            "line": line,
            "uuid": message.uuid,
            "role": message.role,
            "made_by_riffd": message.made_by_riffd,
        }
        # An initial load writes hundreds of thousands of these rows, and each field costs the engine time.
        if message.parent:
            row["parent"] = message.parent
        if (time := time_value(message.timestamp)) is not None:
            row["at"] = time
        if message.response is not None:
            row["response"] = message.response
        if message.model is not None:
            row["model"] = message.model
        if message.role == "assistant" and (calls := message.calls):
            row["calls"] = [call.id for call in calls]
        elif results := message.results:
            row["results"] = [result.call_id for result in results]
        if self.store_text and (text := message.text):
            row["text"] = text[:MESSAGE_CHARACTERS]
            if len(text) > MESSAGE_CHARACTERS:
                row["clipped"] = True
        return row

    def long_message(self, key: str, offset: int, message: Record) -> Row | None:
        text = message.text
        is_long = MESSAGE_CHARACTERS < len(text) <= LONG_MESSAGE_CHARACTERS
        return {"id": record_id("long_message", [key, offset]), "text": text} if is_long else None

    def _issue_message(self, message: str) -> str:
        return message if self.store_text else without_quotes(message)

    def issue(self, key: str, issue: Issue, repair: Change | None) -> Row:
        row = {
            "id": record_id("issue", [key, issue.key]),
            "session": record_id("session", key),
            "rule": issue.rule,
            "severity": issue.severity.value,
            "line": issue.line,
            "message": self._issue_message(issue.message),
            "fix": issue.fix,
            "fix_summary": issue.fix_summary,
            "status": "repaired" if repair else "open",
            "repair": repair and record_id("repair", repair.id),
            "closed_at": repair and repair.at,
        }
        return present(row)

    def repair(self, change: Change) -> Row:
        key = self.session_key(change.key)
        row = {
            "id": record_id("repair", change.id),
            "host": self.host,
            "origin": self.origin,
            "session": record_id("session", key),
            "path": change.path,
            "kind": change.kind,
            "actor": change.actor,
            "at": change.at,
            "rules": change.rules,
            "issues": [record_id("issue", [key, issue.key]) for issue in change.issues],
            "operations": [each | {"reason": self._issue_message(each["reason"])} for each in change.operations],
            "hash_before": change.before.sha256,
            "hash_after": change.after.sha256,
            "size_before": change.before.size,
            "size_after": change.after.size,
            "messages_back": change.messages_back,
            "undoes": change.undoes and record_id("repair", change.undoes),
        }
        return present(row)

    def move(self, move: Move) -> Row:
        row = {
            "id": record_id("move", move.id),
            "host": self.host,
            "origin": self.origin,
            "at": move.at,
            "old": move.old,
            "new": move.new,
            "sessions": sum(transfer.session is not None for transfer in move.transfers),
            "undoes": move.undoes and record_id("move", move.undoes),
        }
        return present(row)

    def chunk(self, change: Change, number: int, frame: bytes) -> Row:
        key = self.session_key(change.key)
        return {
            "id": record_id("chunk", [key, change.id, number]),
            "session": record_id("session", key),
            "repair": record_id("repair", change.id),
            "number": number,
            "data": frame,
        }
