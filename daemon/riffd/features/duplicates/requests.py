"""The requests that the duplicates feature answers, and their results, whose fields are public."""

from riffd.api.request import Request
from riffd.api.results import Page
from riffd.features.duplicates.rates import DuplicatesReport


class DuplicatesRequest(Request[DuplicatesReport], kw_only=True):
    handler = "riffd.features.duplicates.operations:duplicates"

    targets: list[str]
    cwd: str
    limit: int = 0
    agent: str | None = None


class DuplicatesPageRequest(Request[Page], kw_only=True):
    handler = "riffd.features.duplicates.operations:duplicates_page"

    agent: str | None = None
