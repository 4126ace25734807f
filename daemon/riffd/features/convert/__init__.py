"""Writes a session's conversation as a new session of any agent. This gets past a refusal that no rule explains."""

from typing import TYPE_CHECKING

from riffd.api.feature import Command, Feature, Section

if TYPE_CHECKING:
    from riffd.api.results import Undone
    from riffd.storage.journal import Conversion


class ConvertFeature(Feature):
    commands = (
        Command("convert", f"{__name__}.commands", Section.RESUME, 4, "Write a session as a new session of any agent."),
    )

    async def undo_conversion(self, conversion: "Conversion", force: bool) -> "Undone":
        from riffd.features.convert.undoing import undo_conversion

        return await undo_conversion(self.app, conversion, force)


FEATURE = ConvertFeature
