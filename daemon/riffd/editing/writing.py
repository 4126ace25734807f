"""Writes new bytes to a transcript without losing a line, even one from a writer that riffd did not detect.

A crash can interrupt any step. `was_written` and `finish` recover from that.
"""

import errno
import fcntl
import os
import stat
import time
from collections import Counter
from contextlib import suppress
from hashlib import sha256

from riffd.base import durable, system
from riffd.base.errors import RiffdError
from riffd.base.files import OpenFile, is_compressed, open_file
from riffd.base.source import CHUNK_BYTES, BytesSource, Source, chunks, digest, lines
from riffd.editing.plan import NoSoundRepairError
from riffd.storage.journal import Change, Content
from riffd.transcript.splices import Patched
from riffd.transcript.values import parse

_WRITER_WAIT_SECONDS = 5.0
# A writer that looked up the name before the rename may open the old file a moment after it.
_STRAGGLER_SECONDS = 0.02
_STRAGGLER_SECONDS_WITHOUT_LEASES = 0.25


class StillOpenError(RiffdError):
    def __init__(self) -> None:
        super().__init__("another process has it open for writing")


def _temporary_path(path: str, suffix: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".riffd-{sha256(os.fsencode(name)).hexdigest()[:12]}.{suffix}")


def remove_leftovers(path: str) -> None:
    for suffix in ("old", "new"):
        if os.path.lexists(_temporary_path(path, suffix)):
            durable.remove(_temporary_path(path, suffix))


def starts_with(source: Source, content: Content) -> bool:
    return source.size >= content.size and digest(source, content.size) == content.sha256


def lock(file: OpenFile) -> None:
    """Lock out a riffd with another data folder until the file is closed.

    After its rename, that riffd holds its lock on the old file, so the old file is tested too.
    """
    try:
        fcntl.flock(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with suppress(FileNotFoundError), open_file(_temporary_path(file.path, "old")) as old:
            if old.stamp.inode != file.stamp.inode:
                fcntl.flock(old.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RiffdError("another riffd is repairing it") from None
    except OSError:
        pass  # The file system does not support locks.


def check_writable(file: OpenFile) -> None:
    if is_compressed(file.path):
        raise RiffdError("it is compressed")
    if not file.status.st_mode & stat.S_IWUSR or not os.access(file.path, os.W_OK):
        raise RiffdError("it is read-only")
    if not _wait_for_writers(file, 0.5):
        raise StillOpenError


def write_beside(file: OpenFile, result: Patched) -> None:
    """Write the new file beside the old one.

    For an append, only the added bytes are written, to prove that they fit.
    """
    with durable.opened(_temporary_path(file.path, "new"), os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        for data in chunks(result, file.size if result.only_appends else 0):
            durable.write_all(descriptor, data)
        if (os.geteuid(), os.fstat(descriptor).st_gid) != (file.status.st_uid, file.status.st_gid):
            with suppress(PermissionError):
                os.fchown(descriptor, file.status.st_uid, file.status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(file.status.st_mode))
        os.utime(descriptor, ns=(file.status.st_atime_ns, file.status.st_mtime_ns))
        system.flush(descriptor)


def check_unchanged(file: OpenFile, before: Content, result: Patched) -> None:
    """Lines appended since the plan was made can be carried over a rewrite. Any other change voids the plan."""
    now = file.now()
    if os.lstat(file.path).st_ino != file.stamp.inode:
        raise RiffdError("it was replaced during the repair")
    if now.stamp != file.stamp:
        may_grow = not result.only_appends and file.size > 0 and file.read(file.size - 1, 1) == b"\n"
        if (now.size > file.size and not may_grow) or not starts_with(now, before):
            raise RiffdError("it changed during the repair")


def commit(file: OpenFile, result: Patched) -> None:
    """This is the only step that changes the transcript. Afterwards the staged file no longer exists."""
    if result.only_appends:
        durable.remove(_temporary_path(file.path, "new"))
        append(file.path, result.read(file.size, result.size - file.size), file.size)
        return
    old = _temporary_path(file.path, "old")
    try:
        os.link(file.path, old)
    except OSError as error:
        if error.errno not in durable.NO_HARD_LINKS:
            raise
        raise NoSoundRepairError("a safe rewrite needs a hard link, which was refused; try `fix --copy`") from None
    if os.lstat(old).st_ino != file.stamp.inode:
        raise RiffdError("it was replaced during the repair")
    durable.flush(os.path.dirname(file.path))
    os.replace(_temporary_path(file.path, "new"), file.path)


def was_written(change: Change, inserted: bytes) -> bool:
    """Return whether the commit took place before a crash. An interrupted append is completed."""
    if os.path.lexists(_temporary_path(change.path, "new")):
        return False
    if os.path.lexists(_temporary_path(change.path, "old")):
        return True
    try:
        with open_file(change.path) as file:
            if not change.only_appends:
                return starts_with(file, change.after) and not starts_with(file, change.before)
            if starts_with(file, change.after):
                return True
            added = file.read(change.before.size, len(inserted) + CHUNK_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return False
    if 0 < len(added) < len(inserted) and inserted.startswith(added):
        append(change.path, inserted[len(added) :], file.size)
        return True
    return inserted in added


def finish(change: Change, *, again: bool = False) -> None:
    """Carry over the lines that reached the old file, and restore the mtime. `again` means this may have run before."""
    old = _temporary_path(change.path, "old")
    if change.only_appends:
        with suppress(FileNotFoundError):
            status = os.lstat(change.path)
            if status.st_size == change.after.size:
                os.utime(change.path, ns=(status.st_atime_ns, change.mtime_ns), follow_symlinks=False)
    elif os.path.lexists(old):
        durable.flush(os.path.dirname(change.path))
        with open_file(old) as file:
            _carry_over(file, change, again)


def _carry_over(old: OpenFile, change: Change, again: bool) -> None:
    time.sleep(_STRAGGLER_SECONDS_WITHOUT_LEASES if system.is_open_for_writing(old.descriptor) is None else 0)
    carried, quiet_checks = change.before.size, 0
    while quiet_checks < 2:
        closed = _wait_for_writers(old, _WRITER_WAIT_SECONDS, change.path)
        now = old.now()
        if late := now.read(carried, now.size - carried):
            carried, quiet_checks = now.size, 0
            if carried - len(late) == change.before.size:
                late = _interrupted_start(old, change.before.size, late) + late
            if late := _not_yet_carried(change, late if closed else late[: late.rfind(b"\n") + 1], again):
                append(change.path, late)
        if not closed:
            raise StillOpenError
        quiet_checks += 1
        time.sleep(_STRAGGLER_SECONDS if quiet_checks < 2 else 0)


def _interrupted_start(old: OpenFile, size: int, late: bytes) -> bytes:
    """Return the last line that the plan saw if it was not torn after all, but was still being written."""
    if not size or old.read(size - 1, 1) == b"\n" or late.startswith(b"\n"):
        return b""
    start = max(offset for offset, _ in lines(old) if offset < size)
    fragment = old.read(start, size - start)
    try:
        parse(fragment + late.partition(b"\n")[0])
    except (ValueError, RecursionError):
        return b""
    return fragment


def _not_yet_carried(change: Change, late: bytes, again: bool) -> bytes:
    if not again or not os.path.exists(change.path):
        return late
    with open_file(change.path) as file:
        present = Counter(line for _, line in lines(file, change.after.size))
    missing = []
    for _, line in lines(BytesSource(late)):
        present[line] -= 1
        if present[line] < 0:
            missing.append(line)
    return b"".join(missing)


def _has_writer(file: OpenFile, *former_paths: str) -> bool:
    """A process's list of open files may show a replaced file under the name by which it was opened."""
    is_open = system.is_open_for_writing(file.descriptor)
    return system.is_open_in_another_process(file.path, *former_paths) if is_open is None else is_open


def _wait_for_writers(file: OpenFile, seconds: float, *former_paths: str) -> bool:
    deadline = time.monotonic() + seconds
    while _has_writer(file, *former_paths):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def append(path: str, data: bytes, expected_size: int | None = None) -> None:
    """Use a single write, so that the data cannot be interleaved with another writer's lines."""
    with durable.opened(path, os.O_WRONLY | os.O_APPEND | (os.O_CREAT if expected_size is None else 0)) as descriptor:
        size = os.fstat(descriptor).st_size
        if expected_size is not None and size != expected_size:
            raise RiffdError("it changed during the repair")
        written = os.write(descriptor, data)
        if written < len(data):
            if os.fstat(descriptor).st_size == size + written:
                os.ftruncate(descriptor, size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        system.flush(descriptor)
