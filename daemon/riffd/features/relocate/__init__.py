"""Restores, exports and resumes archived sessions, and moves sessions when their project moves."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from riffd.api.feature import Command, Feature, HealthFinding, Line, Section, StatusReport
from riffd.base.text import first_few

if TYPE_CHECKING:
    from riffd.api.results import Undone
    from riffd.storage.journal import Move


class RelocateFeature(Feature):
    commands = (
        Command(
            "resume",
            f"{__name__}.resume_command",
            Section.RESUME,
            1,
            "Restore and repair a session as needed, and start its client.",
        ),
        Command(
            "pick",
            f"{__name__}.picker.command",
            Section.FIND,
            0,
            "Choose a session by its title or text, and resume it.",
        ),
        Command(
            "export", f"{__name__}.commands", Section.FIND, 3, "Write a session as exact JSONL or as readable Markdown."
        ),
        Command(
            "restore",
            f"{__name__}.commands",
            Section.RELOCATE,
            1,
            "Bring sessions back from the archive, with their side files.",
        ),
        Command(
            "move",
            f"{__name__}.commands",
            Section.RELOCATE,
            2,
            "Take a project's sessions and memory to its new folder.",
        ),
    )

    async def recover(self) -> None:
        from riffd.storage.journal import Journal

        if self.app.get(Journal).unfinished_moves:
            from riffd.features.relocate.mover import Mover

            await self.app.get(Mover).recover()

    async def undo_move(self, move: "Move", force: bool) -> "Undone":
        from riffd.features.relocate.undoing import undo_move

        return await undo_move(self.app, move, force)

    async def status(self) -> StatusReport:
        import anyio
        from anyio import to_thread

        from riffd.api.sessions import SessionDirectory
        from riffd.base.text import counted

        missing = []
        with anyio.move_on_after(3):  # A project may be on a file server that hangs.
            missing = await to_thread.run_sync(self.app.get(SessionDirectory).missing_projects, abandon_on_cancel=True)
        findings = [
            HealthFinding(
                kind="moved_project",
                severity="notice" if each["is_worktree"] else "warning",
                message=f"{each['project']} is gone, and its {sessions} can continue in {each['moved_to']}"
                if each["is_worktree"]
                else f"{each['project']} has moved without its {sessions}",
                command=each["command"],
            )
            for each in missing
            if each["command"] and (sessions := counted(each["sessions"], "session"))
        ]
        return StatusReport({"missing_projects": missing}, findings)

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        if gone := [os.path.basename(each["project"]) for each in status["missing_projects"] if not each["command"]]:
            yield "Gone", [f"the project folder of {first_few(gone)}; if it has moved, see `riffd move --help`"]


FEATURE = RelocateFeature
