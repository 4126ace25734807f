"""Works out what Codex's databases need so that they agree with a rollout. It only reads."""

import os
import re
from collections.abc import Iterator, Sequence

from riffd.agents.codex import databases, layout
from riffd.agents.codex.configuration import providers_of
from riffd.agents.codex.databases import SCREEN, Row
from riffd.agents.codex.forks import moves_bytes, ordinal_of
from riffd.agents.codex.header import header_of
from riffd.agents.codex.outside import Outside, Surroundings
from riffd.base.errors import RiffdError
from riffd.base.files import PACKED, open_file
from riffd.base.paths import moved
from riffd.base.source import Source
from riffd.transcript.issues import Issue
from riffd.transcript.outside import OutsideEdit
from riffd.transcript.splices import Patched

_TIME_OF_A_LINE = re.compile(rb'\n\{"timestamp":"([^"]+)"')
_LAST_BYTES, _MAX_COMPARED_BYTES = 1 << 20, 32 << 20


def surroundings_of(outside: Outside, source: Source) -> Surroundings | None:
    if (home := outside.home) is None or (header := header_of(source)) is None or header.id != outside.thread_id:
        return None
    return Surroundings(outside, home, source, header, outside.row)


def corrections(around: Surroundings) -> Iterator[OutsideEdit]:
    """Of what keeps the client from resuming or showing the file as it is."""
    row, header, path = around.row, around.header, around.outside.path
    if row is not None and ((is_named := _names(row, path)) or _should_name(row, around)):
        if not is_named and (seen := layout.as_client_sees(path)):
            yield OutsideEdit("rollout_path", row.rollout_path, os.path.join(*seen).removesuffix(PACKED))
            if (archived := str(int(seen[1].startswith(layout.ARCHIVED)))) != row.archived:
                yield OutsideEdit("archived", row.archived, archived)
        if row.history_mode != header.history_mode:
            yield OutsideEdit("history_mode", row.history_mode, header.history_mode)
        providers = providers_of(around.home) if row.model_provider != header.model_provider else None
        if providers is not None and row.model_provider not in providers and header.model_provider in providers:
            yield OutsideEdit("model_provider", row.model_provider, header.model_provider)
    # The file's size is taken last, since a live client moves both.
    cursor = databases.screen_cursor(around.home, layout.part_id_of(path)) or 0
    if cursor > around.source.size and not (os.path.lexists(path) and os.path.getsize(path) >= cursor):
        yield SCREEN


def _on_disk(path: str) -> str | None:
    """The row has the plain name, also while the file is compressed."""
    return next(filter(os.path.isfile, (path, path + PACKED, path.removesuffix(PACKED))), None)


def _names(row: Row, path: str) -> bool:
    return os.path.realpath(row.rollout_path).removesuffix(PACKED) == os.path.realpath(path).removesuffix(PACKED)


def _should_name(row: Row, around: Surroundings) -> bool:
    """The row names this file where it no longer is, or an earlier one of its thread that it has taken over from."""
    path, named = around.outside.path, _on_disk(row.rollout_path)
    if layout.name_of(row.rollout_path) == layout.name_of(path):
        return named is None and around.header.history_mode != "legacy"  # The client finds a legacy file by itself.
    if layout.age_of(path) <= layout.age_of(row.rollout_path):
        return False
    return named is None or _last_time_in(named) <= around.header.timestamp.encode()


def _last_time_in(path: str) -> bytes:
    try:
        with open_file(path) as file:
            times: list[bytes] = _TIME_OF_A_LINE.findall(file.read(max(0, file.size - _LAST_BYTES), _LAST_BYTES))
    except (OSError, RiffdError):
        times = []
    return times[-1] if times else b"~"  # In doubt, later than any.


def outside_edits(path: str, result: Patched, fixed: Sequence[Issue]) -> list[OutsideEdit]:
    if (home := (outside := Outside(path)).home) is None:
        return []
    edits = list(corrections(around)) if fixed and (around := surroundings_of(outside, result)) else []
    if SCREEN not in edits and _upsets_screen(result):
        databases.check_compatible(home, databases.HISTORY)
        if databases.screen_cursor(home, layout.part_id_of(path)):
            edits.append(SCREEN)
    return edits


def _upsets_screen(result: Patched) -> bool:
    """Its cache holds offsets and ordinals. A line that is padded in place, or blanked, changes neither."""
    if moves_bytes(result):
        return True
    if any(size > _MAX_COMPARED_BYTES for _, size, _ in result.splices):
        return True  # Too much to compare.
    changes = ((result.base.read(offset, size), bytes(data)) for offset, size, data in result.splices if size)
    pairs = (pair for old, new in changes for pair in zip(old.split(b"\n"), new.split(b"\n"), strict=False))
    return any(ordinal_of(new) not in (None, ordinal_of(old)) for old, new in pairs)


def relocate_outside(path: str, old: str, new: str) -> list[OutsideEdit]:
    if (outside := Outside(path)).home is not None:
        databases.check_compatible(outside.home, databases.STATE)
    row = outside.row
    is_its_row = row is not None and layout.name_of(row.rollout_path) == layout.name_of(path)
    return [OutsideEdit("cwd", row.cwd, cwd)] if row and is_its_row and (cwd := moved(row.cwd, old, new)) else []


def apply_outside(path: str, edits: Sequence[OutsideEdit]) -> None:
    if (home := layout.codex_home_of(path)) is not None:
        databases.apply(home, layout.session_id_of(path), layout.part_id_of(path), edits)
