"""Starts, joins, shows and leaves a group of machines that sync."""

from riffd.features.erase.eraser import Eraser
from riffd.features.sync.report import report
from riffd.features.sync.requests import (
    Joined,
    LeftGroup,
    NewKey,
    ShownKey,
    SyncInitRequest,
    SyncJoinRequest,
    SyncKeyRequest,
    SyncLeaveRequest,
    SyncRekeyRequest,
    SyncStatus,
    SyncStatusRequest,
)
from riffd.features.sync.task import Sync
from riffd.ingest.backlog import Backlog


async def sync_init(request: SyncInitRequest, sync: Sync, backlog: Backlog) -> NewKey:
    key = await sync.init()
    return {**_joined(sync, backlog), "key": key.text}


async def sync_join(request: SyncJoinRequest, sync: Sync, backlog: Backlog) -> Joined:
    await sync.join(request.key)
    return _joined(sync, backlog)


async def sync_status(request: SyncStatusRequest, sync: Sync, backlog: Backlog) -> SyncStatus:
    if sync.is_on and not backlog.is_daemon:
        await backlog.read_everything()
        await sync.poll()
    return report(sync)


async def sync_key(request: SyncKeyRequest, sync: Sync) -> ShownKey:
    return {"key": sync.key().text}


async def sync_rekey(request: SyncRekeyRequest, eraser: Eraser, sync: Sync, backlog: Backlog) -> NewKey:
    key = await sync.rekey(eraser)
    return {**_joined(sync, backlog), "key": key.text}


async def sync_leave(request: SyncLeaveRequest, eraser: Eraser, sync: Sync, backlog: Backlog) -> LeftGroup:
    if sync.is_on:
        await backlog.read_everything()
    return {"others_told": await sync.leave(eraser)}


def _joined(sync: Sync, backlog: Backlog) -> Joined:
    return {
        "server": sync.database.address,
        "machines": [each["host"] for each in report(sync)["machines"] if not (each["is_this"] or each["has_left"])],
        "running": backlog.is_daemon,
        "store_text": sync.deps.settings.database.store_text,
    }
