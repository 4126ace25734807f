"""Errors that are shown to the user as one message, never as a traceback."""

import errno
import os
import re
import resource
import signal

NO_SPACE = os.strerror(errno.ENOSPC)


class RiffdError(Exception):
    """An expected error, whose message says what happened, where, and what to do next."""


class PermanentError(RiffdError):
    """A retry cannot succeed until the user changes something, so the service is not restarted."""


def describe(error: BaseException) -> str:
    """Describe an error in one line. An unexpected error shows only its type: its text may quote a transcript."""
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    if isinstance(error, RiffdError):
        return str(error)
    if isinstance(error, OSError):
        return f"{_cause_of(error)}: {error.filename}" if isinstance(error.filename, str) else _cause_of(error)
    if is_storage_fault(error):
        return NO_SPACE if "full" in str(error) else str(error)
    return (
        "out of memory" if isinstance(error, MemoryError) else f"unexpected {type(error).__name__}"
    ) + memory_limit_clause()


def _cause_of(error: OSError) -> str:
    """asyncio puts an address in place of the cause, and joins the errors of several addresses into one text."""
    if number := re.search(r"\[Errno (\d+)\] Connect call failed", str(error)):
        return os.strerror(int(number[1]))
    return error.strerror or str(error) or ("timed out" if isinstance(error, TimeoutError) else type(error).__name__)


def is_storage_fault(error: BaseException) -> bool:
    """Whether SQLite could not use its files. The text of such an error is fixed, and quotes no data."""
    name: str = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY"))


def describe_exit(code: int) -> str:
    """Describe how a child process ended, as a phrase that follows the sentence's subject."""
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps because memory ran out"
    return (
        f"ended with code {code}" if code >= 0 else f"ended on a signal ({signal.strsignal(-code)})"
    ) + memory_limit_clause()


def memory_limit_clause() -> str:
    """Return a clause that names the process's memory limit, or an empty string if there is none.

    Under such a limit, libraries and threads fail with errors other than `MemoryError`.
    """
    for limit, setting in (
        (resource.RLIMIT_AS, "ulimit -v or LimitAS"),
        (resource.RLIMIT_DATA, "ulimit -d or LimitDATA"),
    ):
        if (size := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            return f", under a memory limit of {size >> 20:,} MiB (raise {setting})"
    return ""
