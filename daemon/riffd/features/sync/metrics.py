"""Sync's Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from riffd.api.metrics import labelled


def families(figures: Mapping[str, Any]) -> Iterator[Metric]:
    if (status := figures["sync"]) is None:
        return
    others = [machine for machine in status["machines"] if not (machine["is_this"] or machine["has_left"])]
    silence = max((machine["seconds_since_seen"] or 0 for machine in others), default=0)
    unplaced = sum(len(project["sessions"]) for project in status["waiting_for_project"])
    for name, value, meaning in (
        ("up", not (status["error"] or status["next_step"]), "Whether sync reaches its server and its group."),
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
    yield labelled("direction", moved, CounterMetricFamily, "sync_bytes", "Encrypted bytes since the daemon started.")
