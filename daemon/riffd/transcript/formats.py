"""Shared code with which each agent looks for evidence that a file is in a format that riffd does not know."""

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, Self

from riffd.base.text import shown
from riffd.transcript.issues import Hazard, Risk
from riffd.transcript.values import Json, parse

_VERSION = re.compile(r"v?(\d{1,9})\.(\d{1,9})\.(\d{1,9})")


class ClientVersion(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """A suffix such as `-alpha.3` is ignored."""
        return cls(*map(int, match.groups())) if (match := _VERSION.match(text or "")) else None

    def is_later_series_than(self, other: "ClientVersion") -> bool:
        """Whether this version is newer by more than a patch release."""
        return (self.major, self.minor) > (other.major, other.minor)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


class ClientRelease(NamedTuple):
    version: ClientVersion
    current_on: str | None = None
    """For a client that records no version: the last day on which this release was known to be the newest."""


NEWEST_TESTED = {
    "claude": ClientRelease(ClientVersion(2, 1, 358)),
    "codex": ClientRelease(ClientVersion(0, 177, 4)),
    "gemini": ClientRelease(ClientVersion(0, 72, 0), "2026-12-31"),
    "pi": ClientRelease(ClientVersion(1, 11, 0), "2026-12-31"),
}
"""The newest release of each agent's client that the repairs are tested with."""


def unknown_format(evidence: Iterable[str]) -> Hazard | None:
    """Return the hazard that the first piece of evidence describes. Evidence must not quote the conversation."""
    first = next(iter(evidence), None)
    return None if first is None else Hazard(Risk.UNKNOWN_FORMAT, f"{Risk.UNKNOWN_FORMAT.summary} ({first})")


def other_session(line: int) -> Hazard:
    return Hazard(Risk.OTHER_SESSION, f"{Risk.OTHER_SESSION.summary} (line {line} has a different session id)")


def new_major_version(version: ClientVersion | None, tested: ClientVersion) -> Iterator[str]:
    if version is not None and version.major > tested.major:
        yield f"client {version} is a major release after {tested}, the newest that was tested"


def quoted(name: object) -> str:
    """Sanitise and quote a type or a key from a transcript for use in a message."""
    return f"`{shown(str(name))}`"


def object_in(raw: bytes) -> Json:
    """Return the JSON object in these bytes, or an empty one if they hold anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := parse(raw.removeprefix(b"\xef\xbb\xbf")), dict):
            return value
    return {}


def strings_in(value: object) -> Iterator[str]:
    """Yield every key and every string value, at any depth."""
    waiting = [value]
    while waiting:
        if isinstance(each := waiting.pop(), str):
            yield each
        elif isinstance(each, dict):
            waiting += (*each, *each.values())
        elif isinstance(each, list):
            waiting += each


def references_in(record: Json, ids: Container[str], ignored_keys: Container[str] = ()) -> set[str]:
    """Return those of `ids` that the record mentions."""
    return {text for text in strings_in([v for key, v in record.items() if key not in ignored_keys]) if text in ids}
