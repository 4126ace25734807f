"""How a feature adds Prometheus metrics: a function `families(figures)` in its `metrics.py`."""

from collections.abc import Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric


def labelled(
    label: str, values: Mapping[str, int], kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str
) -> Metric:
    family = kind(f"riffd_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
