"""riffd's Prometheus metrics. Every label value is one of riffd's own words, never an id or a path."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest, write_to_textfile
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from riffd.api.metrics import labelled
from riffd.api.results import Metrics
from riffd.base.errors import RiffdError
from riffd.features import feature_modules

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(figures: Metrics) -> bytes:
    """Return the metrics in the text format that the node exporter's textfile collector reads."""
    return generate_latest(_MetricsCollector(figures))


def write_textfile(figures: Metrics, path: str) -> None:
    """Write the file atomically. Unlike riffd's other files it follows the umask, as the exporter is another user."""
    try:
        write_to_textfile(path, _MetricsCollector(figures))
    except OSError as error:
        raise RiffdError(f"cannot write {path}: {error.strerror}") from None


class _MetricsCollector(Collector):
    def __init__(self, figures: Metrics) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        yield from _health_metrics(self._figures)
        yield from _archive_metrics(self._figures)
        if self._figures["running"]:
            yield from _daemon_metrics(self._figures)
        for module in feature_modules("metrics"):
            yield from module.families(self._figures)


def _health_metrics(figures: Metrics) -> Iterator[Metric]:
    counts = Counter((each["kind"], each["severity"]) for each in figures["findings"])
    family = GaugeMetricFamily("riffd_health_findings", "What `riffd status` reports.", labels=["kind", "severity"])
    for labels, count in counts.items():
        family.add_metric(labels, count)
    yield family
    needs_user = sum(count for (_, severity), count in counts.items() if severity != "notice")
    yield GaugeMetricFamily("riffd_needs_you", "Health findings that are errors or warnings.", needs_user)
    yield labelled("part", figures["disk_bytes"], GaugeMetricFamily, "disk_bytes", "The size of riffd's data folder.")
    yield GaugeMetricFamily("riffd_disk_free_bytes", "Free space on its disk.", figures["disk_free_bytes"])


def _archive_metrics(figures: Mapping[str, Any]) -> Iterator[Metric]:
    yield labelled("version", {figures["version"]: 1}, GaugeMetricFamily, "build_info", "The release of riffd.")
    for name, field, meaning in (
        ("up", "running", "Whether the daemon is running."),
        ("backlog_bytes", "backlog_bytes", "Bytes still to be read, repaired or stored."),
        ("sessions", "sessions", "Transcripts in the archive, subagents' included."),
        ("sessions_archive_only", "sessions_archive_only", "Deleted or emptied transcripts that the archive holds."),
        ("archive_bytes", "archive_bytes", "The archive's compressed size."),
        ("messages_brought_back", "messages_back", "Messages that a resume loads because of a repair."),
    ):
        yield GaugeMetricFamily(f"riffd_{name}", meaning, figures[field])
    yield labelled(
        "severity", figures["issues_open"], GaugeMetricFamily, "issues_open", "Issues that are not repaired."
    )
    yield CounterMetricFamily("riffd_repairs", "Repairs applied.", figures["repairs"])
    yield CounterMetricFamily("riffd_undos", "Repairs taken back.", figures["undos"])
    yield labelled(
        "rule", figures["issues_repaired"], CounterMetricFamily, "issues_repaired", "Issues that were repaired."
    )


def _daemon_metrics(figures: Mapping[str, Any]) -> Iterator[Metric]:
    latency = figures["detection_latency"]
    bounds = map(floatToGoString, [*latency["bounds"], float("inf")])
    yield CounterMetricFamily("riffd_errors", "Errors since the daemon started.", figures["errors"])
    yield HistogramMetricFamily(
        "riffd_detection_latency_seconds",
        "From an append to a transcript until it is checked.",
        list(zip(bounds, accumulate(latency["counts"]), strict=True)),
        latency["total_seconds"],
    )
