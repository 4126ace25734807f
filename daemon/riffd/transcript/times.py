"""Parses and formats the times in transcripts, in riffd's JSON, and in the user's arguments."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from riffd.base.errors import RiffdError

DAY_SECONDS = 86400


def parse_time(text: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(text) if isinstance(text, str) else None
        return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


@lru_cache(1 << 15)
def epoch_seconds(text: str | None) -> float | None:
    """The result is cached, because each list of sessions is sorted by it."""
    return parsed.timestamp() if (parsed := parse_time(text)) else None


def time_at(seconds: float) -> datetime:
    """Convert a file's timestamp, which can have any value, by clamping it to a range that `datetime` supports."""
    return datetime.fromtimestamp(min(max(seconds, 0), 1e11), UTC)


def format_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec second", 1),
        ("m min minute", 60),
        ("h hour", 3600),
        ("d day", DAY_SECONDS),
        ("w week", 7 * DAY_SECONDS),
        ("mo month", 30 * DAY_SECONDS),
        ("y year", 365 * DAY_SECONDS),
    )
    for each in names.split()
    for name in (each, f"{each}s" if len(each) > 2 else each)
}


_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_user_time(text: str, *, as_end: bool = False) -> datetime:
    """Parse a time that the user typed. Without a zone it is local. With `as_end`, a bare date means its end."""
    given = text.strip().lower()
    try:
        if (ago := re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)(?: ago)?", given)) and ago[2] in _UNITS:
            return datetime.now(UTC) - timedelta(seconds=float(ago[1]) * _UNITS[ago[2]])
        if re.match(r"\d\d:", given):
            return datetime.combine(date.today(), time.fromisoformat(given.upper())).astimezone()
        if given in _DAYS_AGO:
            given = str(date.today() - timedelta(days=_DAYS_AGO[given]))
        is_day = re.fullmatch(r"\d{4}-?\d\d-?\d\d", given) is not None
        return (datetime.fromisoformat(given.upper()) + timedelta(days=as_end and is_day)).astimezone()
    except (ValueError, OverflowError):
        raise RiffdError(f"{text!r} is no time; try 10m, 2h, 3d, 1mo, 14:30, 2026-01-31 or 2026-01-31T14:30") from None
