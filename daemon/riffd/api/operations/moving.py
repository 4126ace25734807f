"""Takes a project's sessions to its new folder."""

import os

from riffd.api.results import Moved
from riffd.api.views import moved_view
from riffd.errors import RiffdError
from riffd.repair.move_plan import MovePlan
from riffd.service.backlog import Backlog
from riffd.service.mover import Mover
from riffd.sessions.lookup import folder_spellings, new_folder
from riffd.sessions.places import check_name
from riffd.sessions.scope import Scope


async def move(
    mover: Mover,
    backlog: Backlog,
    scope: Scope,
    *,
    old: str,
    new: str,
    cwd: str = "/",
    dry_run: bool = False,
    force: bool = False,
) -> Moved:
    if not (old and new):
        raise RiffdError("give the project's old folder and its new one")
    new = new_folder(new, cwd)
    if not (spellings := [each for each in folder_spellings(old, cwd) if each != new]):
        raise RiffdError(f"the old folder and the new are the same: {new}")
    for folder in (*spellings, new):
        check_name(folder)
        if scope.contains(folder) and not scope.contains(os.path.dirname(scope.home)):
            raise RiffdError(f"{folder} is where transcripts are kept; name the folder that the agent worked in")
    async with mover.lock:
        await backlog.read_everything()
        plan = MovePlan()
        for old in spellings:
            if (plan := await mover.plan(old, new, force=force)) != MovePlan():
                break
        else:
            old = spellings[0]
        notes = [] if os.path.isdir(new) else [f"{new} does not exist yet."]
        if dry_run or not plan.transfers:
            return moved_view(None, old, new, plan, dry_run, notes)
        record, done = await mover.move(old, new, plan, None, force=force)
    await backlog.wait_for_store()
    return moved_view(record.id, old, new, done, dry_run, notes)
