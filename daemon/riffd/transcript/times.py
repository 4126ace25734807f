"""Times as transcripts and riffd's JSON have them."""

from datetime import UTC, datetime

DAY_SECONDS = 86400


def parse_time(text: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(text) if isinstance(text, str) else None
        return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


def time_at(seconds: float) -> datetime:
    """A file's time can be anything, and a date cannot."""
    return datetime.fromtimestamp(min(max(seconds, 0), 1e11), UTC)


def format_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
