"""The reads feature's Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric


def families(figures: Mapping[str, Any]) -> Iterator[Metric]:
    """These are gauges, since they fall when a session is forgotten."""
    if (counts := figures["repetition"]) is None:
        return
    meaning = "Reads that repeated an earlier one without need."
    yield GaugeMetricFamily("riffd_wasted_calls", meaning, counts["wasted_calls"])
    yield GaugeMetricFamily("riffd_wasted_tokens", "Estimated tokens of those reads.", counts["wasted_tokens"])
