"""Fingerprints what a Read, Grep or Glob would find on the disk. The work is bounded, since an agent is waiting."""

import os
import stat
import time

from xxhash import xxh3_128_hexdigest

from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp, open_file
from riffd.features.reads.history import DiskState
from riffd.transcript.lookups import Lookup

MISSING = DiskState("missing")

_MAX_HASHED_BYTES = 2 << 20
_MAX_TREE_ENTRIES = 300
_CLOCK_TICK_NANOSECONDS = 10_000_000
_READ_WHOLE = (".ipynb", ".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")


def state_of(call: Lookup) -> DiskState | None:
    """Returns the state of the call's target, or None if that cannot be determined cheaply."""
    try:
        status = os.stat(call.path)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    except (OSError, ValueError):
        return None
    try:
        if stat.S_ISDIR(status.st_mode):
            return None if call.tool == "Read" else _tree_state(call)
        # Files such as those in /proc report no size, and have different content on each read.
        return _file_state(call) if stat.S_ISREG(status.st_mode) and status.st_size else None
    except (OSError, RiffdError):
        return None


def _file_state(call: Lookup) -> DiskState | None:
    with open_file(os.path.realpath(call.path)) as file:
        if file.size > _MAX_HASHED_BYTES:
            return _stamped({call.path: file.stamp})
        data = file.read(0, file.size)
    if call.tool == "Read" and (call.offset or call.limit) and not call.path.lower().endswith(_READ_WHOLE):
        first = max(0, (call.offset or 1) - 1)
        lines = data.split(b"\n")[first : first + call.limit if call.limit and call.limit > 0 else None]
        data = b"\n".join(lines) if lines else data  # Past the end, the client reports the file's length.
    return DiskState(xxh3_128_hexdigest(data), file.stamp)


def _tree_state(call: Lookup) -> DiskState | None:
    if call.tool == "Glob" and call.pattern and (call.pattern.startswith(("/", "~")) or ".." in call.pattern):
        return None
    folders, files, count = [call.path], [], 0
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if (count := count + 1) > _MAX_TREE_ENTRIES or (entry.is_symlink() and entry.is_dir()):
                    return None
                if not entry.is_dir():
                    files.append(entry)
                elif not (entry.name == ".git" and call.tool == "Grep"):
                    folders.append(entry.path)
    return _stamped({file.path: FileStamp.of(file.stat()) for file in files})


def _stamped(stamps: dict[str, FileStamp]) -> DiskState | None:
    """Hashes the files' stamps. Returns None if a file was written in the current tick of the kernel's clock.

    Such a file could be written again without a change of its stamp.
    """
    written_before = time.time_ns() - _CLOCK_TICK_NANOSECONDS
    if any(stamp.ctime_ns > written_before for stamp in stamps.values()):
        return None
    return DiskState(xxh3_128_hexdigest(ascii(sorted((path, *stamp) for path, stamp in stamps.items())).encode()))
