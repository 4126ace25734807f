"""Writes that are private, whole, and on the disk when they return."""

import errno
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from riffd.base import system

StrPath = str | os.PathLike[str]

NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
"""How a file system without them refuses one."""

_UNFINISHED = ".riffd-tmp"
_CHECKSUM = b',"checksum":"'


@contextmanager
def opened(path: StrPath, flags: int) -> Iterator[int]:
    """A descriptor that follows no symlink and waits on no FIFO. Errors from using it name the file."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        yield descriptor
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def make_private_folder(path: StrPath) -> None:
    """Unlike `os.makedirs`, this gives the mode to missing parents too."""
    try:
        os.mkdir(path, 0o700)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        make_private_folder(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise


def flush(path: StrPath) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        system.flush(descriptor)
    finally:
        os.close(descriptor)


def remove(path: StrPath) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)


def remove_unfinished(folder: StrPath) -> None:
    """Remove what `write_durably` left in a folder when it was killed."""
    for name in os.listdir(folder):
        if name.endswith(_UNFINISHED):
            remove(os.path.join(folder, name))


def write_durably(
    path: StrPath,
    parts: Iterable[bytes],
    *,
    replace: bool = True,
    sync: bool = True,
    scratch: StrPath | None = None,
    mtime: float | None = None,
) -> None:
    """Readers see the old file or the whole new one. Without `sync`, a power cut may bring back the old one.

    The file is put together beside its place, or in `scratch`, which must be on the same file system.
    """
    folder = os.path.dirname(path)
    temporary = os.path.join(scratch or folder, f".{sha256(os.fsencode(path)).hexdigest()[:16]}{_UNFINISHED}")
    try:
        with opened(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
            for part in parts:
                write_all(descriptor, part)
            if mtime is not None:
                os.utime(descriptor, (mtime, mtime))
            if sync:
                system.flush(descriptor)
        if replace:
            os.replace(temporary, path)
        else:
            rename_to_new(temporary, path)
    except BaseException:
        remove(temporary)
        raise
    if sync:
        flush(folder or ".")


def rename_to_new(source: StrPath, path: StrPath) -> None:
    try:
        os.link(source, path)
    except OSError as error:
        if error.errno not in NO_HARD_LINKS or os.path.lexists(path):
            raise
        os.rename(source, path)
    else:
        os.unlink(source)


def with_checksum(json_object: bytes) -> bytes:
    """The same object, with a last key that holds the checksum of all before it."""
    return b'%b%b%08x"}' % (json_object[:-1], _CHECKSUM, zlib.crc32(json_object[:-1]))


def fails_checksum(json_object: bytes) -> bool:
    """One that has none, as the first release wrote them, cannot fail."""
    start, found, _ = json_object.rpartition(_CHECKSUM)
    return bool(found) and json_object != with_checksum(start + b"}")
