"""Indexes all archived text, and finds sessions by their words."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from riffd.api.feature import Command, Feature, Section, StatusReport

if TYPE_CHECKING:
    from riffd.views import View


class SearchFeature(Feature):
    data_parts = (("search", "search_index"),)
    commands = (Command("search", f"{__name__}.commands", Section.FIND, 1, "Find anything that riffd has archived."),)

    def views(self) -> "Iterable[View]":
        from riffd.features.search.index import SearchIndex

        return [self.app.get(SearchIndex)]

    async def rebuild(self) -> None:
        from riffd.features.search.index import SearchIndex

        index = self.app.get(SearchIndex)
        await index.feed.reset(index.discard)

    async def status(self) -> StatusReport:
        from riffd.base.files import bytes_in
        from riffd.storage.data_folder import DataFolder

        folder = str(self.app.get(DataFolder).path / "search")
        return StatusReport({"search_index": {"path": folder, "bytes": bytes_in(folder)}})


FEATURE = SearchFeature
