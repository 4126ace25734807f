"""Starts, joins, shows and leaves a group of machines that sync."""

from riffd.service.backlog import Backlog
from riffd.sync.report import report
from riffd.sync.results import Joined, Left, NewKey, ShownKey, SyncStatus
from riffd.sync.task import Sync


async def sync_init(sync: Sync, backlog: Backlog) -> NewKey:
    key = await sync.init()
    return {**_joined(sync, backlog), "key": key.text}


async def sync_join(sync: Sync, backlog: Backlog, *, key: str) -> Joined:
    await sync.join(key)
    return _joined(sync, backlog)


async def sync_status(sync: Sync, backlog: Backlog) -> SyncStatus:
    if sync.is_on and not backlog.is_daemon:
        await backlog.read_everything()
        await sync.hear()
    return report(sync)


async def sync_key(sync: Sync) -> ShownKey:
    return {"key": sync.key().text}


async def sync_rekey(sync: Sync, backlog: Backlog) -> NewKey:
    key = await sync.rekey()
    return {**_joined(sync, backlog), "key": key.text}


async def sync_leave(sync: Sync, backlog: Backlog) -> Left:
    if sync.is_on:
        await backlog.read_everything()
    return {"others_told": await sync.leave()}


def _joined(sync: Sync, backlog: Backlog) -> Joined:
    return {
        "server": sync.database.address,
        "machines": [each["host"] for each in report(sync)["machines"] if not (each["is_this"] or each["has_left"])],
        "running": backlog.is_daemon,
        "store_text": sync.parts.settings.database.store_text,
    }
