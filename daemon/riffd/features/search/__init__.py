"""Indexes all archived text, and finds sessions by their words."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from riffd.api.feature import Command, Feature, Line, Section, StatusReport
from riffd.base.text import size_in_words

if TYPE_CHECKING:
    from riffd.views import View


class SearchFeature(Feature):
    commands = (Command("search", f"{__name__}.commands", Section.FIND, 1),)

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

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        if size := status["search_index"]["bytes"]:
            yield "Search", [f"{size_in_words(size)} of index"]


FEATURE = SearchFeature
