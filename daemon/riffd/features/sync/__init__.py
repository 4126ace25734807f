"""Moves archived versions between one person's machines, encrypted, through a SurrealDB relay."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from riffd.api.feature import (
    Command,
    Divergence,
    Feature,
    HealthFinding,
    Line,
    Phase,
    RemoteClient,
    Section,
    StatusReport,
    Task,
)

if TYPE_CHECKING:
    from riffd.features.sync.task import Sync
    from riffd.storage.entry import Entry


class SyncFeature(Feature):
    data_parts = (("sync", "sync"), ("relay", "sync_relay"))
    commands = (
        Command(
            "sync",
            f"{__name__}.commands",
            Section.RELOCATE,
            3,
            "Start a session on one machine, and continue it on another.",
        ),
    )

    def peers(self) -> "Sync":
        from riffd.features.sync.task import Sync

        return self.app.get(Sync)

    @property
    def _is_on(self) -> bool:
        """Check only for the key file, so that a command imports no sync module while sync is off."""
        return os.path.exists(self._key_path)

    @cached_property
    def _key_path(self) -> str:
        from riffd.storage.data_folder import DataFolder

        return f"{self.app.get(DataFolder).path}/sync/key"

    def tasks(self) -> Iterable[Task]:
        from riffd.features.erase.eraser import Eraser

        sync, eraser = self.peers(), self.app.get(Eraser)
        return [
            Task(Phase.RECEIVE, partial(sync.run, eraser), partial(sync.catch_up, eraser)),
            Task(Phase.SEND, None, partial(sync.catch_up, eraser, again=True), partial(sync.send_last_changes, eraser)),
        ]

    def has_failed(self) -> bool:
        return self.peers().error is not None

    def skip_reason(self, entry: "Entry") -> str | None:
        return self.peers().skip_reason(entry) if self._is_on else None

    def open_elsewhere(self, entry: "Entry") -> RemoteClient | None:
        if not self._is_on:
            return None
        from riffd.features.sync.elsewhere import open_elsewhere

        return open_elsewhere(self.peers(), entry)

    def notice_for(self, entry: "Entry") -> str | None:
        if not self._is_on:
            return None
        from riffd.features.sync.elsewhere import notice_for

        return notice_for(self.peers(), entry)

    def divergence_of(self, entry: "Entry") -> Divergence | None:
        if not self._is_on:
            return None
        from riffd.features.sync.elsewhere import divergence_of

        return divergence_of(self.peers(), entry)

    async def on_new_clone(self) -> None:
        if self._is_on:
            from riffd.features.sync.waiting import place_waiting_sessions

            await place_waiting_sessions(self.peers())

    def pulse(self) -> object:
        return self.peers().pulse()

    async def status(self) -> StatusReport:
        if not self._is_on:
            return StatusReport({"sync": None})
        from riffd.features.sync.elsewhere import stale_window_findings
        from riffd.features.sync.report import report

        status, findings = report(self.peers()), stale_window_findings(self.peers())
        if step := status["next_step"]:
            findings.append(HealthFinding(kind="sync_not_set_up", severity="warning", message=step, command=None))
        elif status["error"] and not self.peers().error:  # No round has reported it.
            findings.append(
                HealthFinding(kind="error", severity="error", message=f"sync: {status['error']}", command=None)
            )
        return StatusReport({"sync": status}, findings)

    async def metrics(self) -> Mapping[str, Any]:
        if not self._is_on:
            return {"sync": None}
        from riffd.features.sync.report import report

        return {"sync": {name: value for name, value in report(self.peers()).items() if name != "titles"}}

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        if status["sync"]:
            from riffd.features.sync.commands import summary

            is_stopped = status["sync"]["error"] or status["sync"]["next_step"]
            yield "Sync", [("stopped; see above", "yellow")] if is_stopped else summary(status["sync"])


FEATURE = SyncFeature
