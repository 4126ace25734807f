"""Places the sessions that wait in the archive as soon as the user shows their clone. This needs no relay."""

from contextlib import suppress

import anyio

from riffd.base.errors import RiffdError
from riffd.features.sync.task import Sync

_LOCK_SECONDS = 3


async def place_waiting_sessions(sync: Sync) -> None:
    """A round may be stuck on a dead link. `riffd resume` then restores its one session, and the rest follow later."""
    with anyio.move_on_after(_LOCK_SECONDS) as wait, suppress(RiffdError, OSError):
        async with sync.lock:
            wait.deadline = float("inf")
            await (member := sync.member).inbox.look_for_projects()
            member.state.commit()
