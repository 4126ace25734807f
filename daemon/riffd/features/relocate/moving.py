"""The handler of `riffd move`, which takes a project's sessions to its new folder."""

import os

from riffd.base.errors import RiffdError
from riffd.features.relocate.move_plan import MovePlan, moved_view
from riffd.features.relocate.mover import Mover
from riffd.features.relocate.requests import Moved, MoveRequest
from riffd.features.tables.freshness import TablesFreshness
from riffd.ingest.backlog import Backlog
from riffd.storage.lookup import folder_spellings, new_folder
from riffd.storage.places import check_name
from riffd.storage.scope import Scope


async def move(request: MoveRequest, mover: Mover, backlog: Backlog, freshness: TablesFreshness, scope: Scope) -> Moved:
    new, old = request.new, request.old
    if not (old and new):
        raise RiffdError("give the project's old folder and its new one")
    new = new_folder(new, request.cwd)
    if not (spellings := [each for each in folder_spellings(old, request.cwd) if each != new]):
        raise RiffdError(f"the old folder and the new are the same: {new}")
    for folder in (*spellings, new):
        check_name(folder)
        if scope.contains(folder) and not scope.contains(os.path.dirname(scope.home)):
            raise RiffdError(f"{folder} is where transcripts are kept; name the folder that the agent worked in")
    async with mover.lock:
        await backlog.read_everything()
        plan = MovePlan()
        for old in spellings:
            if (plan := await mover.plan(old, new, force=request.force)) != MovePlan():
                break
        else:
            old = spellings[0]
        notes = [] if os.path.isdir(new) else [f"{new} does not exist yet."]
        if request.dry_run or not plan.transfers:
            return moved_view(None, old, new, plan, request.dry_run, notes)
        record, done = await mover.move(old, new, plan, None, force=request.force)
    await freshness.wait()
    return moved_view(record.id, old, new, done, request.dry_run, notes)
