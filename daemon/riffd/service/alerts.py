"""Tells the user while it still helps: in the log, in `status`, and through their notify command."""

import json
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import anyio
from loguru import logger

from riffd.duplicates.detector import Window
from riffd.duplicates.rates import rate
from riffd.errors import describe
from riffd.logs import Problems
from riffd.repair.journal import Journal
from riffd.sessions.bus import Bus, Subscription
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.events import Event, IssueOpened, IssueResolved, RepairApplied
from riffd.sessions.liveness import Clients
from riffd.sessions.places import session_id_of
from riffd.sessions.scope import Scope
from riffd.settings import DuplicateSettings
from riffd.text import counted
from riffd.transcript.agent import Evidence
from riffd.transcript.issues import Severity

_NOTIFY_SECONDS = 10
_QUEUED_NOTIFICATIONS = 64
# A record written before its parent looks like damage for a moment.
_GRACE_SECONDS = 0.5
# A file that was only copied into place is quiet by then, and gets its repair instead of a warning.
_GRACE_WITHOUT_CLIENT_SECONDS = 2.5

_RATE_ALERT = "duplicate_rate"
_EXPIRY_SLACK_SECONDS = 0.05

Alert = dict[str, Any]


class Alerts:
    """The alerts that stand. If the notify command falls behind, new notifications are logged and not queued."""

    def __init__(self, command: Sequence[str], problems: Problems) -> None:
        self.standing: dict[str, Alert] = {}
        self._command = list(command)
        self._problems = problems
        self._send, self._receive = anyio.create_memory_object_stream[Alert](_QUEUED_NOTIFICATIONS)

    def open(self, key: str, event: str, message: str, **details: object) -> None:
        self.standing[key] = {"event": event, "message": message, **details}
        logger.warning("{}", message)
        self.notify(self.standing[key])

    def notify(self, alert: Alert) -> None:
        if self._command and self._send.statistics().current_buffer_used < _QUEUED_NOTIFICATIONS:
            self._send.send_nowait(alert)

    async def run(self) -> None:
        async for alert in self._receive:
            try:
                with anyio.fail_after(_NOTIFY_SECONDS):
                    data, quiet = json.dumps(alert).encode() + b"\n", subprocess.DEVNULL
                    await anyio.run_process(self._command, input=data, stdout=quiet, stderr=quiet)
                self._problems.clear("notify command")
            except TimeoutError:
                self._problems.report("notify command", f"was stopped after {_NOTIFY_SECONDS} s")
            except subprocess.CalledProcessError as error:
                self._problems.report("notify command", f"exited with {error.returncode}")
            except (OSError, ValueError) as error:
                self._problems.report("notify command", f"cannot be run: {describe(error)}")
            except anyio.BrokenResourceError:
                pass  # It need not read the details.

    def close(self) -> None:
        self._send.close()
        self._receive.close()


@dataclass
class RepairNotices:
    """Passes each repair to the notify command. It is no alert, since nothing is left to do."""

    _alerts: Alerts
    _journal: Journal

    def announce(self, event: Event) -> None:
        change = self._journal.changes.get(event.repair_id) if isinstance(event, RepairApplied) else None
        if change is None or change.kind != "repair" or change.moved:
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
    """Warns of damage in a session that is still open. If it falls behind the bus, it goes through every entry."""

    def __init__(self, alerts: Alerts, catalog: Catalog, scope: Scope, clients: Clients, bus: Bus) -> None:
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
        """Raise or withdraw the session's warning. True once there is nothing more to watch for."""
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


@dataclass
class DuplicateRateWatch:
    _settings: DuplicateSettings
    _window: Window
    _alerts: Alerts

    async def run(self) -> None:
        while True:
            self._window.changed = anyio.Event()
            self.check(now := time.time())
            oldest = min((at for at, _ in self._window.responses.values()), default=float("inf"))
            with anyio.move_on_after(oldest + self._settings.alert_window_seconds - now + _EXPIRY_SLACK_SECONDS):
                await self._window.changed.wait()

    def check(self, now: float) -> None:
        """Raise or clear the alert. Too few responses raise none, but only a lower rate clears one."""
        settings, seconds = self._settings, self._settings.alert_window_seconds
        self._window.responses = {key: seen for key, seen in self._window.responses.items() if now - seen[0] < seconds}
        responses, duplicated = (
            len(self._window.responses),
            sum(is_duplicated for _, is_duplicated in self._window.responses.values()),
        )
        is_high = responses > 0 and duplicated / responses > settings.alert_rate
        figures = f"{duplicated:,} of {responses:,} responses in the last {seconds:g} s are duplicated"
        details = {
            "rate": rate(duplicated, responses),
            "responses": responses,
            "duplicated": duplicated,
            "threshold": settings.alert_rate,
            "window_seconds": seconds,
        }
        if _RATE_ALERT not in self._alerts.standing:
            if is_high and responses >= settings.alert_min_responses:
                message = f"The duplication rate is above {100 * settings.alert_rate:g}%: {figures}."
                self._alerts.open(_RATE_ALERT, _RATE_ALERT, f"{message} `riffd duplicates` names the cause.", **details)
        elif not is_high:
            del self._alerts.standing[_RATE_ALERT]
            message = f"The duplication alert has cleared: {figures}."
            logger.warning("{}", message)
            self._alerts.notify({"event": f"{_RATE_ALERT}_cleared", "message": message, **details})
