"""The requests that the reads feature answers, and their results, whose fields are public."""

from riffd.api.request import Request
from riffd.api.results import Page
from riffd.features.reads.staleness import StalenessReport
from riffd.features.reads.waste import WasteReport


class StoredWasteReport(WasteReport):
    staleness: StalenessReport
    backlog_bytes: int


class HookRequest(Request[str], kw_only=True):
    handler = "riffd.features.reads.operations:hook"

    payload: str


class WasteRequest(Request[StoredWasteReport], kw_only=True):
    handler = "riffd.features.reads.operations:waste"

    agent: str | None = None


class WastePageRequest(Request[Page], kw_only=True):
    handler = "riffd.features.reads.operations:waste_page"

    agent: str | None = None
