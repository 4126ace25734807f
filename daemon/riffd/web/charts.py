"""Turns a report's rows by day into the points of a chart."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from riffd.api.results import Page

_FEWEST_DAYS = 14
_MOST_DAYS = 90


def daily(rows: Sequence[Page], field: str) -> list[tuple[str, float | None]]:
    """Every day up to the last that has a row, so that distance on the axis is time. A day without one is None."""
    values = {}
    for row in rows:
        with suppress(ValueError):  # Records without a time are in the totals alone.
            values[date.fromisoformat(row["name"]).toordinal()] = row[field]
    if not values:
        return []
    last = max(values)
    first = min(day for day in values if day > last - _MOST_DAYS)
    days = min(max(last - first + 1, _FEWEST_DAYS), last)
    return [(date.fromordinal(day).isoformat(), values.get(day)) for day in range(last - days + 1, last + 1)]
