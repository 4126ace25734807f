"""Keeps sessions, messages, issues and repairs in SurrealDB tables that people can query."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from riffd.api.feature import Command, Feature, Line, Phase, Section, StatusReport, Task

if TYPE_CHECKING:
    from riffd.base.source import Source
    from riffd.features.tables.freshness import TablesFreshness
    from riffd.ingest.backlog import PendingWork
    from riffd.storage.entry import Entry
    from riffd.transcript.checker import Checker
    from riffd.views import View


class TablesFeature(Feature):
    data_parts = (("store", "database"),)
    commands = (
        Command(
            "query",
            f"{__name__}.commands",
            Section.DATABASE,
            1,
            "Run read-only SurrealQL, and print the last statement's result.",
        ),
        Command(
            "serve",
            f"{__name__}.commands",
            Section.DATABASE,
            2,
            "Let SurrealDB's SDKs and Surrealist read the database.",
        ),
        Command("verify", f"{__name__}.commands", Section.MAINTAIN, 1, "Check and heal riffd's own records."),
        Command(
            "rebuild",
            f"{__name__}.commands",
            Section.MAINTAIN,
            2,
            "Rebuild the database from the journal and the archive.",
        ),
    )

    @property
    def _freshness(self) -> "TablesFreshness":
        from riffd.features.tables.freshness import TablesFreshness

        return self.app.get(TablesFreshness)

    def views(self) -> "Iterable[View]":
        from riffd.features.tables.fallback import FallbackDetection

        return [self._freshness.view, self.app.get(FallbackDetection)]

    def tasks(self) -> Iterable[Task]:
        from riffd.features.tables.fallback import FallbackDetection
        from riffd.views.runner import ViewRunner

        # A single run learns only in its last phase that the database is down.
        fallback = self.app.get(ViewRunner).feed(self.app.get(FallbackDetection))
        return [Task(Phase.STORE, self._freshness.expire_messages, fallback.flush)]

    async def after_changes(self) -> None:
        await self._freshness.feed.flush()

    def has_failed(self) -> bool:
        return self._freshness.feed.problem is not None

    def pending_work(self) -> "PendingWork":
        from riffd.ingest.backlog import PendingWork

        feed = self._freshness.feed
        if feed.problem or not feed.is_behind:
            return PendingWork()
        keys = feed.keys_behind()
        return PendingWork(max(1, self._freshness.view.unstored_bytes(keys)), len(keys))

    def on_first_read(self, entry: "Entry", checker: "Checker", source: "Source") -> None:
        self._freshness.view.note_first_read(entry, checker, source)

    async def status(self) -> StatusReport:
        from riffd.features.tables.health import database_report

        return await database_report(self.app)

    async def metrics(self) -> Mapping[str, Any]:
        return {"database_healthy": await self._freshness.is_available()}

    def pulse(self) -> object:
        return self._freshness.view.database.was_disconnected

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        database = status["database"]
        where = "embedded" if database["embedded"] else database["address"]
        state = ("healthy", "green") if database["healthy"] else ("unavailable", "red")
        yield "Database", [("paused", "yellow") if database["paused"] else state, f" ({where})"]


FEATURE = TablesFeature
