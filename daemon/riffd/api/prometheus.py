"""riffd's figures as Prometheus metrics. Every label value is one of riffd's own words, never an id or a path."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest, write_to_textfile
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from riffd.api.results import Metrics
from riffd.errors import RiffdError
from riffd.sync.results import SyncStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(figures: Metrics) -> bytes:
    """In the text format that the node exporter's textfile collector reads."""
    return generate_latest(_Figures(figures))


def write_textfile(figures: Metrics, path: str) -> None:
    """In one step. Unlike riffd's other files it follows the umask, since the node exporter is another user."""
    try:
        write_to_textfile(path, _Figures(figures))
    except OSError as error:
        raise RiffdError(f"cannot write {path}: {error.strerror}") from None


class _Figures(Collector):
    def __init__(self, figures: Metrics) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        yield from _of_the_archive(self._figures)
        yield from _of_sync(self._figures.get("sync"))  # An older daemon has none.
        if self._figures["running"]:
            yield from _of_the_daemon(self._figures)
        if self._figures["repetition"] is not None:
            yield from _of_the_database(self._figures["repetition"])


def _of_the_archive(figures: Mapping[str, Any]) -> Iterator[Metric]:
    yield _by("version", {figures["version"]: 1}, GaugeMetricFamily, "build_info", "The release of riffd.")
    for name, field, meaning in (
        ("up", "running", "Whether the daemon is running."),
        ("database_up", "database_healthy", "Whether the database answers."),
        ("backlog_bytes", "backlog_bytes", "Bytes still to be read, repaired or stored."),
        ("sessions", "sessions", "Transcripts in the archive, subagents' included."),
        ("sessions_archive_only", "sessions_archive_only", "Deleted or emptied transcripts that the archive holds."),
        ("archive_bytes", "archive_bytes", "The archive's compressed size."),
        ("messages_brought_back", "messages_back", "Messages that a resume loads because of a repair."),
    ):
        yield GaugeMetricFamily(f"riffd_{name}", meaning, figures[field])
    yield _by("severity", figures["issues_open"], GaugeMetricFamily, "issues_open", "Issues that are not repaired.")
    yield CounterMetricFamily("riffd_repairs", "Repairs applied.", figures["repairs"])
    yield CounterMetricFamily("riffd_undos", "Repairs taken back.", figures["undos"])
    yield _by("rule", figures["issues_repaired"], CounterMetricFamily, "issues_repaired", "Issues that were repaired.")


def _of_sync(status: SyncStatus | None) -> Iterator[Metric]:
    if status is None:
        return
    others = [machine for machine in status["machines"] if not (machine["is_this"] or machine["has_left"])]
    silence = max((machine["seconds_since_seen"] or 0 for machine in others), default=0)
    unplaced = sum(len(project["sessions"]) for project in status["waiting_for_project"])
    for name, value, meaning in (
        ("up", status["error"] is None, "Whether sync reaches its server and its group."),
        ("warnings", len(status["warnings"]), "Files and machines with a fault, and a wrong clock."),
        ("machines", len(others), "Other machines in the group."),
        ("longest_silence_seconds", silence, "Since the machine that was seen longest ago."),
        ("files_to_send", status["to_send"], "Files with changes that the server does not have yet."),
        ("files_to_take", status["to_take"], "Files with changes that this machine does not have yet."),
        ("sessions_without_project", unplaced, "Sessions that wait in the archive for a project folder."),
        ("diverged", len(status["diverged"]), "Files that went on both here and elsewhere."),
    ):
        yield GaugeMetricFamily(f"riffd_sync_{name}", meaning, value)
    moved = {"sent": status["bytes_sent"], "taken": status["bytes_taken"]}
    yield _by("direction", moved, CounterMetricFamily, "sync_bytes", "Encrypted bytes since the daemon started.")


def _of_the_daemon(figures: Mapping[str, Any]) -> Iterator[Metric]:
    latency = figures["detection_latency"]
    bounds = map(floatToGoString, [*latency["bounds"], float("inf")])
    yield CounterMetricFamily("riffd_errors", "Errors since the daemon started.", figures["errors"])
    yield HistogramMetricFamily(
        "riffd_detection_latency_seconds",
        "From an append to a transcript until it is checked.",
        list(zip(bounds, accumulate(latency["counts"]), strict=True)),
        latency["total_seconds"],
    )


def _of_the_database(figures: dict[str, Any]) -> Iterator[Metric]:
    """Gauges, since they fall when a session is forgotten."""
    for name, meaning in (
        ("responses", "Responses checked for duplicates."),
        ("duplicated_responses", "Responses with a duplicate."),
        ("wasted_calls", "Reads that repeated an earlier one without need."),
        ("wasted_tokens", "Estimated tokens of those reads."),
    ):
        yield GaugeMetricFamily(f"riffd_{name}", meaning, figures[name])
    meaning = "Responses with a duplicate, by the stage that caused it."
    yield _by("stage", figures["duplicated_by_stage"], GaugeMetricFamily, "duplicates", meaning)


def _by(
    label: str, values: Mapping[str, int], kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str
) -> Metric:
    family = kind(f"riffd_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
