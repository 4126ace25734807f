"""Notifies the user of repairs, and of damage in a session that is still open."""

import time
from dataclasses import dataclass

import anyio

from riffd.api.alerts import Alerts
from riffd.base.liveness import Evidence
from riffd.base.text import counted
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.bus import Bus, Subscription
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import Event, IssueOpened, IssueResolved, RepairApplied
from riffd.storage.journal import Journal
from riffd.storage.places import session_id_of
from riffd.storage.scope import Scope
from riffd.transcript.issues import Severity

# A record written before its parent looks like damage for a moment.
_GRACE_SECONDS = 0.5


# By then a file that was merely copied into place is quiet, so it is repaired without a warning.
_GRACE_WITHOUT_CLIENT_SECONDS = 2.5


@dataclass
class RepairNotices:
    """Passes each repair to the notify command. It opens no alert, since the user has nothing to do."""

    _alerts: Alerts
    _journal: Journal

    def announce(self, event: Event) -> None:
        change = self._journal.changes.get(event.repair_id) if isinstance(event, RepairApplied) else None
        if change is None or not change.is_cure:
            return
        session = session_id_of(change.path)
        gain = (
            f", and a resume loads {counted(change.messages_back, 'more message')}" if change.messages_back > 0 else ""
        )
        self._alerts.notify(
            {
                "event": "repair_applied",
                "message": f"Session {session} was repaired ({', '.join(change.rules)}){gain}. "
                f"`riffd undo {change.id}` takes it back.",
                "session": session,
                "path": change.path,
                "repair_id": change.id,
                "rules": change.rules,
                "messages_back": change.messages_back,
            }
        )


class LiveDamageWatch:
    """Warns of damage in a session that is still open. If it misses events on the bus, it checks every entry."""

    def __init__(self, alerts: Alerts, catalog: Catalog, scope: Scope, clients: ClientLiveness, bus: Bus) -> None:
        self._alerts = alerts
        self._catalog = catalog
        self._scope = scope
        self._clients = clients
        self._events: Subscription[Event] = bus.subscribe(IssueOpened, IssueResolved)

    async def run(self) -> None:
        suspects = {entry.key: time.monotonic() for entry in self._catalog.sessions() if entry.issues}
        while True:
            await (anyio.sleep(_GRACE_SECONDS) if suspects else self._events.wait(None))
            for key in self._events.take_keys(self._catalog.entries):
                suspects.setdefault(key, time.monotonic())
            now = time.monotonic()
            suspects = {key: since for key, since in suspects.items() if not self._decide(key, now - since)}

    def _decide(self, key: str, age: float) -> bool:
        """Raises or withdraws the session's warning. Returns True once the session needs no more watching."""
        entry = self._catalog.entries.get(key)
        is_harmful = entry is not None and entry.health in (Severity.BLOCKS_RESUME, Severity.LOSES_HISTORY)
        live = self._clients.why_live(entry.path, entry.summary) if entry and is_harmful else None
        if entry is None or live is None or self._scope.excludes(entry.path):
            self._alerts.standing.pop(key, None)
            return True
        grace = _GRACE_WITHOUT_CLIENT_SECONDS if live.evidence is Evidence.RECENT_WRITE else _GRACE_SECONDS
        if age >= grace and key not in self._alerts.standing:
            self._warn(entry)
        return False

    def _warn(self, entry: Entry) -> None:
        issue = next(issue for issue in entry.issues if issue.severity is not Severity.MINOR)
        effect = "will lose history" if issue.severity is Severity.LOSES_HISTORY else "may be refused or lose history"
        self._alerts.open(
            entry.key,
            "live_damage",
            f"Session {entry.session_id} is open and damaged ({issue.rule}, line {issue.line}): a resume {effect}. "
            f"Close its client and wait for the repair, or see `riffd explain {entry.session_id[:8]}`.",
            session=entry.session_id,
            path=entry.path,
            rule=issue.rule,
            severity=issue.severity.value,
            line=issue.line,
            fix=issue.fix,
        )
