"""The figures behind `riffd metrics` and the dashboard's `/metrics`. They begin with what `status` reports."""

from collections import Counter
from typing import Any, cast

from riffd.api.feature import Feature
from riffd.api.requests import MetricsRequest, StatusRequest
from riffd.api.results import Metrics, Totals
from riffd.base.app import App
from riffd.base.logs import Problems
from riffd.daemon.status import status
from riffd.ingest.statistics import BUCKET_SECONDS, IngestStatistics
from riffd.storage.journal import Journal


async def metrics(
    request: MetricsRequest, app: App, journal: Journal, latency: IngestStatistics, problems: Problems
) -> Metrics:
    """The daemon's own metrics are null without a daemon, and the database's are null while it is down."""
    health = await status(StatusRequest(), *app.arguments_for(status, skip=1))
    repaired = (issue.rule for change in journal.changes.values() if not change.undoes for issue in change.issues)
    buckets = {"bounds": BUCKET_SECONDS[:-1], "counts": latency.counts, "total_seconds": latency.total_seconds}
    figures: dict[str, Any] = {
        **{name: value for name, value in health.items() if name in Totals.__annotations__},
        "findings": [{"kind": each["kind"], "severity": each["severity"]} for each in health["findings"]],
        "archive_bytes": health["archive"]["bytes"],
        "disk_bytes": health["disk"]["parts"],
        "disk_free_bytes": health["disk"]["free_bytes"],
        "issues_open": health["issues_by_severity"],
        "issues_repaired": dict(Counter(repaired)),
        "errors": problems.total if app.is_daemon else None,
        "detection_latency": buckets if app.is_daemon else None,
    }
    for feature in app.extensions(Feature):
        for name, value in (await feature.metrics()).items():
            figures[name] = figures[name] and value and figures[name] | value if name in figures else value
    return cast(Metrics, figures)
