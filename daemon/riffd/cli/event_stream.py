"""What `riffd events` prints. It reads the event log, so it needs no daemon and takes no lock."""

from collections.abc import Iterator
from datetime import datetime

from riffd.base import paths
from riffd.storage.event_file import EventFile, EventLine


def events(*, since: datetime | None, follow: bool) -> Iterator[EventLine]:
    """With `follow` and without `since`, only new events are yielded."""
    is_skipping, last, missed = follow and since is None, 0, 0
    for line in EventFile(paths.data_folder()).read():
        if line is None:
            if not follow:
                return
            is_skipping = False
            continue
        # Events before the log's start do not count as missed for a reader who asked only for its contents.
        if last or since or follow:
            missed += max(0, line["number"] - last - 1)
        last = line.pop("number")
        if "event" not in line and not is_skipping:
            continue  # The event's session was forgotten.
        if is_skipping or (since is not None and datetime.fromisoformat(line["at"]) < since):
            missed = 0
            continue
        if missed:
            yield {"event": "missed", "at": line["at"], "session": None, "count": missed}
            missed = 0
        line.pop("key", None)
        yield line
