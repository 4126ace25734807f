"""The secrets feature's Prometheus metrics."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric


def families(figures: Mapping[str, Any]) -> Iterator[Metric]:
    secrets = figures["secrets"]
    yield GaugeMetricFamily("riffd_secrets", "Distinct secrets found, and not redacted or dismissed.", secrets["found"])
    yield GaugeMetricFamily("riffd_secret_scanner_on", "Whether riffd scans for secrets.", secrets["scanner"] == "on")
