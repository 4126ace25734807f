"""Computes the edits that make Codex's databases agree with a rollout. Only `apply_outside` writes."""

import os
import re
from collections.abc import Iterator, Sequence

from riffd.agents.codex import databases, layout
from riffd.agents.codex.configuration import providers_of
from riffd.agents.codex.databases import CLEAR_SCREEN_CACHE, ThreadRow
from riffd.agents.codex.forks import moves_bytes, ordinal_of
from riffd.agents.codex.header import header_of
from riffd.agents.codex.home_context import HomeContext, RolloutLocation
from riffd.base.errors import RiffdError
from riffd.base.files import COMPRESSED_SUFFIX, open_file
from riffd.base.paths import moved
from riffd.base.source import Source
from riffd.transcript.external import ExternalEdit
from riffd.transcript.issues import Issue
from riffd.transcript.splices import Patched

_TIME_OF_A_LINE = re.compile(rb'\n\{"timestamp":"([^"]+)"')
_LAST_BYTES, _MAX_COMPARED_BYTES = 1 << 20, 32 << 20


def home_context_of(location: RolloutLocation, source: Source) -> HomeContext | None:
    if (home := location.home) is None or (header := header_of(source)) is None or header.id != location.thread_id:
        return None
    return HomeContext(location, home, source, header, location.row)


def database_corrections(context: HomeContext) -> Iterator[ExternalEdit]:
    """Yield an edit for each database value that keeps the client from resuming or displaying the file."""
    row, header, path = context.row, context.header, context.location.path
    if row is not None and ((is_named := _points_to(row, path)) or _should_point_to(row, context)):
        if not is_named and (seen := layout.split_at_home(path)):
            yield ExternalEdit("rollout_path", row.rollout_path, os.path.join(*seen).removesuffix(COMPRESSED_SUFFIX))
            if (archived := str(int(seen[1].startswith(layout.ARCHIVED)))) != row.archived:
                yield ExternalEdit("archived", row.archived, archived)
        if row.history_mode != header.history_mode:
            yield ExternalEdit("history_mode", row.history_mode, header.history_mode)
        providers = providers_of(context.home) if row.model_provider != header.model_provider else None
        if providers is not None and row.model_provider not in providers and header.model_provider in providers:
            yield ExternalEdit("model_provider", row.model_provider, header.model_provider)
    # The file's size is read last, because a live client advances both the size and the cursor.
    cursor = databases.screen_cursor(context.home, layout.part_id_of(path)) or 0
    if cursor > context.source.size and not (os.path.lexists(path) and os.path.getsize(path) >= cursor):
        yield CLEAR_SCREEN_CACHE


def _on_disk(path: str) -> str | None:
    """Find the file with or without its compression suffix. The row has the plain name in both cases."""
    return next(filter(os.path.isfile, (path, path + COMPRESSED_SUFFIX, path.removesuffix(COMPRESSED_SUFFIX))), None)


def _points_to(row: ThreadRow, path: str) -> bool:
    return os.path.realpath(row.rollout_path).removesuffix(COMPRESSED_SUFFIX) == os.path.realpath(path).removesuffix(
        COMPRESSED_SUFFIX
    )


def _should_point_to(row: ThreadRow, context: HomeContext) -> bool:
    """Return whether the row points to this file's old location, or to an earlier file that this one supersedes."""
    path, named = context.location.path, _on_disk(row.rollout_path)
    if layout.name_of(row.rollout_path) == layout.name_of(path):
        return named is None and context.header.history_mode != "legacy"  # The client finds a legacy file by itself.
    if layout.sort_key_of(path) <= layout.sort_key_of(row.rollout_path):
        return False
    return named is None or _last_time_in(named) <= context.header.timestamp.encode()


def _last_time_in(path: str) -> bytes:
    try:
        with open_file(path) as file:
            times: list[bytes] = _TIME_OF_A_LINE.findall(file.read(max(0, file.size - _LAST_BYTES), _LAST_BYTES))
    except (OSError, RiffdError):
        times = []
    return times[-1] if times else b"~"  # An unknown time sorts after every timestamp.


def outside_edits(path: str, result: Patched, fixed: Sequence[Issue]) -> list[ExternalEdit]:
    if (home := (location := RolloutLocation(path)).home) is None:
        return []
    edits = list(database_corrections(context)) if fixed and (context := home_context_of(location, result)) else []
    if CLEAR_SCREEN_CACHE not in edits and _invalidates_screen_cache(result):
        databases.check_compatible(home, databases.HISTORY)
        if databases.screen_cursor(home, layout.part_id_of(path)):
            edits.append(CLEAR_SCREEN_CACHE)
    return edits


def _invalidates_screen_cache(result: Patched) -> bool:
    """The screen cache holds offsets and ordinals. Padding a line in place or blanking it changes neither."""
    if moves_bytes(result):
        return True
    if any(size > _MAX_COMPARED_BYTES for _, size, _ in result.splices):
        return True  # The change is too large to compare.
    changes = ((result.base.read(offset, size), bytes(data)) for offset, size, data in result.splices if size)
    pairs = (pair for old, new in changes for pair in zip(old.split(b"\n"), new.split(b"\n"), strict=False))
    return any(ordinal_of(new) not in (None, ordinal_of(old)) for old, new in pairs)


def relocate_outside(path: str, old: str, new: str) -> list[ExternalEdit]:
    if (location := RolloutLocation(path)).home is not None:
        databases.check_compatible(location.home, databases.STATE)
    row = location.row
    is_its_row = row is not None and layout.name_of(row.rollout_path) == layout.name_of(path)
    return [ExternalEdit("cwd", row.cwd, cwd)] if row and is_its_row and (cwd := moved(row.cwd, old, new)) else []


def apply_outside(path: str, edits: Sequence[ExternalEdit]) -> None:
    if (home := layout.codex_home_of(path)) is not None:
        databases.apply(home, layout.session_id_of(path), layout.part_id_of(path), edits)
