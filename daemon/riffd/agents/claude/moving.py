"""What Claude Code needs in order to use a session that was moved or restored."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from riffd.base.paths import moved
from riffd.base.source import Source, lines
from riffd.transcript import jsontext
from riffd.transcript.splices import Splice
from riffd.transcript.values import JsonPath, decode, encode, parse, string_at
from riffd.transcript.writer import Relocation

_FOLDER_KEY = "realParentDir"
_DEFAULT_DAYS = 30


def relocate(source: Source, old: str, new: str) -> list[Splice]:
    """Update the folder in each file backup, because `/rewind` refuses a file that is in a different folder.

    No `cwd` field needs to change.
    """
    splices = []
    for offset, line in lines(source):
        if _FOLDER_KEY.encode() in line:
            with suppress(ValueError, RecursionError):
                text = decode(line)
                for place, folder in _backed_up_folders(parse(line)):
                    if (folder_now := moved(folder, old, new)) is not None:
                        text = jsontext.set_value(text, place, folder_now)
                if (changed := encode(text)) != line:
                    splices.append(Splice(offset, len(line), changed))
    return splices


def _backed_up_folders(record: object) -> Iterator[tuple[JsonPath, str]]:
    match record:
        case {"type": "file-history-delta", "backup": backup}:
            backups: dict[tuple[str, ...], object] = {("backup",): backup}
        case {"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": dict(tracked)}}:
            backups = {("snapshot", "trackedFileBackups", file): backup for file, backup in tracked.items()}
        case _:
            return
    for place, backup in backups.items():
        if isinstance(backup, dict) and (folder := string_at(backup, _FOLDER_KEY)):
            yield (*place, _FOLDER_KEY), folder


def retention_seconds(watched: str) -> float:
    with suppress(OSError, ValueError, LookupError, TypeError):
        days = json.loads(Path(os.path.dirname(watched), "settings.json").read_bytes())["cleanupPeriodDays"]
        if days > 0:
            return float(days) * 86400
    return _DEFAULT_DAYS * 86400


class ClaudeRelocation(Relocation):
    relocate = staticmethod(relocate)
    retention_seconds = staticmethod(retention_seconds)
