"""Decides beside which record the session page shows each open or repaired issue."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from riffd.agents import agent_of
from riffd.api.issue_view import issue_view
from riffd.api.results import Page
from riffd.base.errors import RiffdError
from riffd.base.source import lines
from riffd.editing.editor import replay
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Change
from riffd.transcript.issues import Issue
from riffd.transcript.outline import Outline

_LINES_LOOKED_BACK = 16


def position_of(outline: Outline, line: float) -> int:
    return max(0, bisect_right(outline.places, line, key=lambda place: place.line) - 1)


def issues_by_position(
    catalog: Catalog, entry: Entry, outline: Outline, repairs: Sequence[Change], archived: Sequence[Issue]
) -> dict[int, list[Page]]:
    """`archived` holds the issues of the displayed version, if the transcript was deleted or emptied."""
    is_current, line_of = entry.best_version is entry.current, {place.uuid: place.line for place in outline.places}
    own = entry.issues if catalog.is_on_disk(entry) else ()
    placed: list[tuple[Issue, float, str | None]] = [(i, i.line if is_current else 0, None) for i in own]
    placed += [(issue, issue.line, None) for issue in archived]
    archived_keys = {issue.key for issue in archived}
    for repair in repairs:
        with suppress(RiffdError):  # A repair whose original is lost is listed without a position.
            placed += [(issue, line, repair.id) for issue, line in _lines_now(catalog, repair, line_of)]
    found: dict[int, list[Page]] = {}
    for issue, line, repair_id in placed:
        position = position_of(outline, line)
        shown_at = outline.places[position].line if outline.places else 0
        view = {"repair": repair_id, "follows": 0 < shown_at < line, "shown_at": shown_at}
        view["is_archived"] = repair_id is None and issue.key in archived_keys
        found.setdefault(position, []).append({**issue_view(entry.path, issue), **view})
    return found


def _lines_now(catalog: Catalog, repair: Change, line_of: dict[str, int]) -> Iterator[tuple[Issue, float]]:
    """Maps a repair's issues to current line numbers, since repairs shift lines.

    An issue follows its record. If that is gone, it goes half a line after the nearest earlier record that remains.
    """
    waiting = deque(sorted(repair.issues, key=lambda issue: issue.line))
    recent: deque[bytes] = deque(maxlen=_LINES_LOOKED_BACK)
    with replay(catalog, repair) as result:
        for number, (_, line) in enumerate(lines(result.base), 1):
            recent.appendleft(line)
            while waiting and waiting[0].line <= number:
                issue, records = waiting.popleft(), enumerate(map(agent_of(repair.path).records.read_record, recent))
                places = (line_of[r.uuid] + 0.5 * bool(back) for back, r in records if r and r.uuid in line_of)
                yield issue, next(places, issue.line)
            if not waiting:
                return
    yield from ((issue, issue.line) for issue in waiting)
