"""Lets the tables catch up before an operation reads them."""

import anyio

from riffd.features.tables.view import TablesView
from riffd.ingest.backlog import Backlog
from riffd.surreal.rpc import DatabaseError
from riffd.views.runner import ViewRunner

_WAIT_SECONDS = 2
_EXPIRY_SECONDS = 60


class TablesFreshness:
    def __init__(self, view: TablesView, runner: ViewRunner, backlog: Backlog) -> None:
        self.view, self.feed, self._backlog = view, runner.feed(view), backlog

    async def expire_messages(self) -> None:
        """Removes the message rows of sessions as they outlive `database.message_days`."""
        while True:
            self.feed.request(self.view.expired_sessions())
            await anyio.sleep(_EXPIRY_SECONDS)

    async def wait(self, *, reading_first: bool = False) -> None:
        """Lets the tables catch up, so that a query sees a repair that was just reported.

        In a daemon the wait is short, and does not last until the end of an initial load.
        """
        if not self._backlog.is_daemon:
            if reading_first:
                await self._backlog.read_everything()
            await self.feed.flush()
        with anyio.move_on_after(_WAIT_SECONDS):
            while self._backlog.is_daemon and self.feed.is_behind and not self.feed.problem:
                await anyio.sleep(0.02)

    async def is_available(self) -> bool:
        """Whether the database is reachable. A daemon already knows, and any other process updates the tables first."""
        if not self._backlog.is_daemon:
            await self.feed.flush()
        return self.feed.problem is None

    async def require(self) -> None:
        if not await self.is_available():
            raise DatabaseError(self.feed.problem)
        self.require_room()

    def require_room(self) -> None:
        if self.feed.postponed:
            raise DatabaseError(
                "the database is paused and incomplete, because the disk is nearly full; see `riffd status`"
            )
