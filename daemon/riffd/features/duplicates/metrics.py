"""The duplicates feature's Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from riffd.api.metrics import labelled


def families(figures: Mapping[str, Any]) -> Iterator[Metric]:
    """These are gauges, since they fall when a session is forgotten."""
    if (counts := figures["repetition"]) is None:
        return
    yield GaugeMetricFamily("riffd_responses", "Responses checked for duplicates.", counts["responses"])
    yield GaugeMetricFamily("riffd_duplicated_responses", "Responses with a duplicate.", counts["duplicated_responses"])
    meaning = "Responses with a duplicate, by the stage that caused it."
    yield labelled("stage", counts["duplicated_by_stage"], GaugeMetricFamily, "duplicates", meaning)
