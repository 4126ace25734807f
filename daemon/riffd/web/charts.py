"""Turns a report's rows by day into the points of a chart."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from riffd.api.results import Page

_FEWEST_DAYS = 14
_MOST_DAYS = 90


def daily(rows: Sequence[Page], field: str) -> list[tuple[str, float | None]]:
    """Return a point for every day up to the last row, so that the axis is linear. A day without a row has None."""
    values = {}
    for row in rows:
        with suppress(ValueError):  # Records without a timestamp appear only in the totals.
            values[date.fromisoformat(row["name"]).toordinal()] = row[field]
    if not values:
        return []
    last = max(values)
    first = min(day for day in values if day > last - _MOST_DAYS)
    days = min(max(last - first + 1, _FEWEST_DAYS), last)
    return [(date.fromordinal(day).isoformat(), values.get(day)) for day in range(last - days + 1, last + 1)]
