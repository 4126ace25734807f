"""File writes that are private to the user, atomic, and flushed to disk when they return."""

import errno
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from riffd.base import system

StrPath = str | os.PathLike[str]

NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
"""The errors with which a file system that lacks hard links refuses to create one."""

_TEMPORARY_SUFFIX = ".riffd-tmp"
_CHECKSUM = b',"checksum":"'


@contextmanager
def opened(path: StrPath, flags: int) -> Iterator[int]:
    """Open a descriptor without following a symlink or blocking on a FIFO. Errors from using it name the file."""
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
    """Create a folder with mode 0700. Unlike `os.makedirs`, this gives that mode to missing parents too."""
    try:
        os.mkdir(path, 0o700)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        make_private_folder(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise


def flush(path: StrPath) -> None:
    """Flush a file's contents, or a folder's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        system.flush(descriptor)
    finally:
        os.close(descriptor)


def remove(path: StrPath) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)


def remove_unfinished(folder: StrPath) -> None:
    """Remove the temporary files that a killed `write_durably` left in a folder."""
    for name in os.listdir(folder):
        if name.endswith(_TEMPORARY_SUFFIX):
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
    """Write a file atomically. Without `sync`, a power cut may bring back the old file.

    The temporary file is created beside `path`, or in `scratch`, which must be on the same file system.
    """
    folder = os.path.dirname(path)
    temporary = os.path.join(scratch or folder, f".{sha256(os.fsencode(path)).hexdigest()[:16]}{_TEMPORARY_SUFFIX}")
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
            rename_without_overwrite(temporary, path)
    except BaseException as error:
        remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)  # The temporary file's name would mean nothing to the user.
        raise
    if sync:
        flush(folder or ".")


def rename_without_overwrite(source: StrPath, path: StrPath) -> None:
    try:
        os.link(source, path)
    except OSError as error:
        if error.errno not in NO_HARD_LINKS or os.path.lexists(path):
            raise
        os.rename(source, path)
    else:
        os.unlink(source)


def with_checksum(json_object: bytes) -> bytes:
    """Add a last key to a JSON object, which holds the checksum of all the bytes before it."""
    return b'%b%b%08x"}' % (json_object[:-1], _CHECKSUM, zlib.crc32(json_object[:-1]))


def fails_checksum(json_object: bytes) -> bool:
    """Whether the object's checksum is wrong. An object without one, as the first release wrote them, passes."""
    start, found, _ = json_object.rpartition(_CHECKSUM)
    return bool(found) and json_object != with_checksum(start + b"}")
