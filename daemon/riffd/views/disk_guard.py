"""Gives transcripts and their archive the last of the disk, ahead of everything that can be rebuilt."""

from dataclasses import dataclass

import anyio
from loguru import logger

from riffd.base.logs import Problems, explain
from riffd.base.text import size_in_words
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.disk import Disk
from riffd.views.runner import ViewRunner

_CHECK_SECONDS = 2
_SUBJECT = "making room on the disk"


@dataclass
class DiskGuard:
    """The feeds pause by themselves while space is low. This wakes them, and deletes caches once the disk is full."""

    _disk: Disk
    _views: ViewRunner
    _catalog: Catalog
    _bus: Bus
    _problems: Problems

    def __post_init__(self) -> None:
        self._was_low = self._has_dropped = False

    async def run(self) -> None:
        while True:
            await self.check()
            await anyio.sleep(_CHECK_SECONDS)
            await self._bus.pace.sleep_while_idle()

    async def check(self) -> None:
        try:
            await self._check()
            self._problems.clear(_SUBJECT)
        except Exception as error:
            self._problems.report(_SUBJECT, explain(error))

    async def _check(self) -> None:
        space = self._disk.space()
        if space.is_low and not self._was_low:
            logger.warning("only {} of the disk is free, so riffd stops filling its caches", size_in_words(space.free))
        elif self._was_low and not space.is_low:
            logger.info("the disk has room again, so riffd fills its caches")
            for feed in self._views.feeds:
                feed.request(())
        if space.is_full and not self._has_dropped:
            await self._drop_caches()
        self._was_low, self._has_dropped = space.is_low, space.is_full or (self._has_dropped and space.is_low)
        self._disk.keep_reserve()

    async def make_room(self) -> None:
        """Call this before an erasure, which has to work on a full disk."""
        if self._disk.space().is_full:
            self._disk.release_reserve()
            await self._drop_caches()

    async def _drop_caches(self) -> None:
        for key in list(self._catalog.entries):
            self._catalog.erase_checkpoints(key)
        for feed in (feed for feed in self._views.feeds if feed.view.is_disposable and feed.view.exists()):
            await feed.reset(feed.view.discard)
            logger.warning("the disk is full, so {} is deleted until there is room again", feed.view.name)
