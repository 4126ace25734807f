"""The daemon's components that sync depends on."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Self

from riffd.api.alerts import Alerts
from riffd.base.app import App
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.editing.changes import Repairer
from riffd.editing.editor import Propose
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.clones import Clones
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope
from riffd.storage.write_lock import WriteLock


@dataclass(frozen=True)
class SyncDependencies:
    settings: Settings
    catalog: Catalog
    journal: Journal
    scope: Scope
    clones: Clones
    clients: ClientLiveness
    bus: Bus
    problems: Problems
    lock: WriteLock
    follow: Callable[[str], Awaitable[None]]
    """Brings a path's entry up to date."""
    paused: Callable[[str], AbstractAsyncContextManager[None]]
    change: Callable[[str, Callable[[Entry], Propose], str], Awaitable[object]]
    """Rewrites a transcript on behalf of an actor, and records the change in the journal."""
    notify: Callable[[dict[str, object]], None]
    check_owner: Callable[[], None]

    @classmethod
    def build(cls, app: App) -> Self:
        get, scheduler = app.get, app.get(Scheduler)
        return cls(
            app.settings,
            get(Catalog),
            get(Journal),
            get(Scope),
            get(Clones),
            get(ClientLiveness),
            get(Bus),
            get(Problems),
            get(WriteLock),
            follow=scheduler.follow_now,
            paused=scheduler.paused,
            change=get(Repairer).change,
            notify=get(Alerts).notify,
            check_owner=get(DataFolder).check_owner,
        )
