"""The database's Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric


def families(figures: Mapping[str, Any]) -> Iterator[Metric]:
    yield GaugeMetricFamily("riffd_database_up", "Whether the database answers.", figures["database_healthy"])
