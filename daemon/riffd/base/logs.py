"""Logs one line for each event to stderr, and tracks ongoing problems. No log entry holds conversation text."""

import os
import sys
import traceback
from typing import TYPE_CHECKING

from loguru import logger

from riffd.base.errors import RiffdError, describe, is_storage_fault
from riffd.base.text import printable

if TYPE_CHECKING:
    from loguru import Message

_SYSLOG_PRIORITY = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3}
_MAX_PROBLEMS = 1000


def configure(level: str) -> None:
    logger.remove()
    logger.add(_journald_sink if "JOURNAL_STREAM" in os.environ else _console_sink, level=level.upper(), format="")


def _journald_sink(message: "Message") -> None:
    priority = _SYSLOG_PRIORITY.get(message.record["level"].name, 6)
    print(f"<{priority}>{printable(message.record['message'])}", file=sys.stderr, flush=True)


def _console_sink(message: "Message") -> None:
    record = message.record
    line = f"{record['time']:%Y-%m-%d %H:%M:%S} {record['level'].name:<7} {printable(record['message'])}"
    print(line, file=sys.stderr, flush=True)


def explain(error: Exception) -> str:
    """Describe an error. For a bug in riffd itself, add the file and line that raised it."""
    if isinstance(error, OSError | RiffdError) or is_storage_fault(error):
        return describe(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{describe(error)} at {os.path.basename(frame.filename)}:{frame.lineno}"


class Problems:
    """The ongoing problems, by subject. Each is logged once, however often it is reported."""

    def __init__(self) -> None:
        self.current: dict[str, str] = {}
        self.total = 0

    def report(self, subject: str, message: str) -> None:
        if self.current.get(subject) != message:
            self.total += 1
            logger.error("{}: {}", subject, message)
        self.current[subject] = message
        if len(self.current) > _MAX_PROBLEMS:
            del self.current[next(iter(self.current))]

    def clear(self, subject: str) -> bool:
        return self.current.pop(subject, None) is not None
