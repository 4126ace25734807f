"""Starts, joins, shows and leaves a group of machines that sync."""

from loguru import logger

from riffd.base.errors import RiffdError
from riffd.features.erase.eraser import Eraser
from riffd.features.sync.report import report
from riffd.features.sync.requests import (
    Connected,
    HostState,
    Joined,
    LeftGroup,
    NewKey,
    Rekeyed,
    ShownKey,
    SyncAcceptRequest,
    SyncConnectRequest,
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
from riffd.surreal.database import address_of


async def sync_connect(request: SyncConnectRequest, sync: Sync, backlog: Backlog) -> Connected:
    from riffd.features.sync import connecting
    from riffd.surreal.ssh import SshHost

    state = await connecting.connect(sync, host := SshHost(request.host, request.riffd), request.agent_socket)
    warning = None if backlog.is_daemon else await connecting.service_warning(host)
    return {
        **_joined(sync, backlog),
        "host": state["host"],
        "host_running": state["running"],
        "host_data_folder": state["data_folder"],
        "warnings": [warning] if warning else [],
    }


async def sync_accept(request: SyncAcceptRequest, sync: Sync, backlog: Backlog) -> HostState:
    from riffd.features.sync import connecting

    return await connecting.accept(sync, request, is_daemon=backlog.is_daemon)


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


async def sync_rekey(request: SyncRekeyRequest, eraser: Eraser, sync: Sync, backlog: Backlog) -> Rekeyed:
    from riffd.features.sync import connecting

    key, host_has_key = await sync.rekey(eraser), None
    if (host := sync.transport.ssh_host) is not None:
        try:
            await connecting.connect(sync, host, None)
            host_has_key = True
        except RiffdError as error:
            logger.warning("sync: the new key did not reach {}: {}", host.name, error)
            host_has_key = False
    return {**_joined(sync, backlog), "key": key.text, "host_has_key": host_has_key}


async def sync_leave(request: SyncLeaveRequest, eraser: Eraser, sync: Sync, backlog: Backlog) -> LeftGroup:
    if sync.is_on:
        await backlog.read_everything()
    return {"others_told": await sync.leave(eraser)}


def _joined(sync: Sync, backlog: Backlog) -> Joined:
    database = sync.deps.settings.database
    return {
        "server": sync.transport.address,
        "machines": [each["host"] for each in report(sync)["machines"] if not (each["is_this"] or each["has_left"])],
        "running": backlog.is_daemon,
        "store_text": database.store_text,
        "tables_on_relay": sync.transport.address == address_of(database),
    }
