"""Errors that are shown to the user as one message, never as a traceback."""

import resource
import signal


class RiffdError(Exception):
    """Its text says what happened, where, and what to do next."""


class LastingError(RiffdError):
    """Trying again cannot help until the user changes something, so the service is not restarted."""


def describe(error: BaseException) -> str:
    """One line for any error. An unexpected one gives only its type, since its text may quote a transcript."""
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    if isinstance(error, RiffdError):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error) or type(error).__name__
        return f"{cause}: {error.filename}" if isinstance(error.filename, str) else cause
    return ("out of memory" if isinstance(error, MemoryError) else f"unexpected {type(error).__name__}") + memory_cap()


def describe_exit(code: int) -> str:
    """How a child process ended, as the rest of a sentence."""
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps because memory ran out"
    return (f"ended with code {code}" if code >= 0 else f"ended on a signal ({signal.strsignal(-code)})") + memory_cap()


def memory_cap() -> str:
    """A clause that names the limit, if there is one. Under it, a library or a thread fails in ways of its own."""
    for limit, setting in (
        (resource.RLIMIT_AS, "ulimit -v or LimitAS"),
        (resource.RLIMIT_DATA, "ulimit -d or LimitDATA"),
    ):
        if (size := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            return f", under a memory limit of {size >> 20:,} MiB (raise {setting})"
    return ""
