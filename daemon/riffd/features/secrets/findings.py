"""What the scanner has found: where each secret is in the archive, and a keyed fingerprint of it.

No part of a secret is stored. Whatever needs its text reads that from the archive, and keeps it only in memory.
"""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, NamedTuple, Self
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.text import TextMask, split_at_escapes

if TYPE_CHECKING:
    from pathlib import Path

    from riffd.base.app import App
    from riffd.storage.catalog import Catalog
    from riffd.storage.entry import Entry
    from riffd.storage.scope import Scope

PRIVATE_KEY = "private-key"
_KEY_LINE_LENGTH, _MIN_MASKED_LINE = 40, 8

Origin = Literal["typed", "tool", "assistant", "other"]
ScannerState = Literal["on", "off", "unavailable"]

NOT_SCANNING = {
    "off": "riffd does not scan for secrets, because `scan` under [secrets] is false",
    "unavailable": "riffd cannot scan for secrets, because the package kingfisher-secret-scanner is not installed; "
    "it has wheels only for macOS, and for Linux with glibc 2.28 or newer, on x86-64 and arm64",
}


def scanner_state(is_wanted: bool) -> ScannerState:
    return "off" if not is_wanted else "on" if find_spec("kingfisher_sdk") else "unavailable"


class Occurrence(Struct, frozen=True):
    """The first place of one secret in one archived version."""

    fingerprint: str
    kind: str
    version: int
    start: int
    end: int
    line: int
    origin: Origin
    at: float
    """When the text was written, as well as the file tells."""


class Identity(Struct):
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    """It is random, so that a log or a notification which names it says nothing about the secret."""
    is_announced: bool = False
    told: set[str] = set()
    """The conversations in which the hook has shown it."""


class _Stored(Struct):
    key: bytes = field(default_factory=lambda: secrets.token_bytes(32))
    occurrences: dict[str, list[Occurrence]] = {}
    """By entry key."""
    identities: dict[str, Identity] = {}
    """By fingerprint."""
    dismissed: set[str] = set()


class FoundSecret(NamedTuple):
    fingerprint: str
    id: str
    is_dismissed: bool
    places: list[tuple["Entry", Occurrence]]
    """The earliest is first."""

    @property
    def kind(self) -> str:
        return self.places[0][1].kind


def private_key_body(pem: bytes) -> bytes:
    """Return the key's lines of base64, without the line numbers or the quotes that a tool has put around them."""
    runs = [run for run in re.findall(rb"[A-Za-z0-9+/=]+", pem.partition(b"-----END")[0]) if not run.isdigit()]
    first = next((index for index, run in enumerate(runs) if len(run) >= _KEY_LINE_LENGTH), len(runs))
    end = next((index for index in range(first, len(runs) - 1) if len(runs[index]) < _KEY_LINE_LENGTH), len(runs))
    return b"\n".join(runs[first:end])


def secret_in(written: bytes, kind: str) -> str:
    """Return the secret that these bytes of a file spell, so that all its spellings count as one."""
    text = b"".join(split_at_escapes(written)[1])
    return (private_key_body(text) if kind == PRIVATE_KEY else text).decode(errors="replace")


class Findings:
    """The constructor writes nothing, and a change is stored by `save`."""

    def __init__(self, folder: "Path", catalog: "Catalog", scope: "Scope") -> None:
        self.folder, self._catalog, self._scope = folder, catalog, scope
        self.was_damaged = self._is_saved = False
        self._stored = _Stored()
        self._texts: dict[str, str] = {}
        self._mask: tuple[frozenset[str], TextMask] = frozenset(), TextMask()
        try:
            data = (folder / "findings.json").read_bytes()
            if durable.fails_checksum(data):
                raise ValueError
            self._stored, self._is_saved = msgspec.json.decode(data, type=_Stored), True
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (ValueError, msgspec.DecodeError):
            self.was_damaged = True

    @classmethod
    def build(cls, app: "App") -> Self:
        from riffd.storage.catalog import Catalog
        from riffd.storage.data_folder import DataFolder
        from riffd.storage.scope import Scope

        return cls(app.get(DataFolder).path / "secrets", app.get(Catalog), app.get(Scope))

    def fingerprint(self, text: str) -> str:
        return hashlib.blake2b(text.encode(), key=self._stored.key, digest_size=16).hexdigest()

    @property
    def entry_keys(self) -> list[str]:
        return list(self._stored.occurrences)

    def of(self, key: str) -> list[Occurrence]:
        return self._stored.occurrences.get(key, [])

    def put(self, key: str, occurrences: list[Occurrence]) -> None:
        if occurrences != self.of(key):
            self._stored.occurrences[key], self._is_saved = occurrences, False
            if not occurrences:
                del self._stored.occurrences[key]
            for new in {each.fingerprint for each in occurrences} - self._stored.identities.keys():
                self._stored.identities[new] = Identity()

    def listed(self, *, dismissed: bool = False) -> list[FoundSecret]:
        """Return each secret once, the earliest first. Those that only excluded projects hold are left out."""
        places: dict[str, list[tuple[Entry, Occurrence]]] = {}
        for entry, each in sorted(self._visible(), key=lambda place: (place[1].at, place[1].start, place[0].key)):
            places.setdefault(each.fingerprint, []).append((entry, each))
        stored = self._stored
        return [
            FoundSecret(fingerprint, stored.identities[fingerprint].id, fingerprint in stored.dismissed, found)
            for fingerprint, found in places.items()
            if dismissed or fingerprint not in stored.dismissed
        ]

    def _visible(self) -> Iterator[tuple["Entry", Occurrence]]:
        for key, occurrences in self._stored.occurrences.items():
            if (entry := self._catalog.entries.get(key)) is not None and not self._scope.excludes(entry.path):
                yield from ((entry, each) for each in occurrences)

    def read(self, entry: "Entry", occurrence: Occurrence) -> str | None:
        """Return the secret from the archive, or None if it is no longer there."""
        if (version := entry.version(occurrence.version)) is not None:
            with suppress(RiffdError, OSError), self._catalog.open(entry, version) as stored:
                text = secret_in(stored.read(occurrence.start, occurrence.end - occurrence.start), occurrence.kind)
                return text if self.fingerprint(text) == occurrence.fingerprint else None
        return None

    def text_of(self, secret: FoundSecret) -> str | None:
        """Any thread may call this."""
        readable = (self.read(*place) for place in secret.places)
        if (text := self._texts.get(secret.fingerprint) or next(filter(None, readable), None)) is not None:
            self._texts[secret.fingerprint] = text
        return text

    async def mask(self, others: Sequence[str]) -> TextMask:
        """Return a mask for the `others` and for every secret that was not dismissed, wherever they occur."""
        from anyio import to_thread

        listed = self.listed()
        if (fingerprints := frozenset(each.fingerprint for each in listed)) == self._mask[0] and not others:
            return self._mask[1]
        texts = await to_thread.run_sync(lambda: [*map(self.text_of, listed), *others])
        lines = (line for text in texts for line in (text or "").split("\n") if len(line) >= _MIN_MASKED_LINE)
        mask = TextMask(form for line in lines for form in (line, quote(line, safe="")))
        if all(texts) and not others:
            self._mask = fingerprints, mask
        return mask

    def set_dismissed(self, fingerprints: Iterable[str], is_dismissed: bool) -> None:
        (self._stored.dismissed.update if is_dismissed else self._stored.dismissed.difference_update)(fingerprints)
        self._is_saved = False

    def take_unannounced(self) -> list[FoundSecret]:
        identities = self._stored.identities
        if all(each.is_announced for each in identities.values()):
            return []
        new = [each for each in self.listed() if not identities[each.fingerprint].is_announced]
        for each in identities.values():
            each.is_announced, self._is_saved = True, False
        return new

    def take_untold(self, conversation: str) -> list[FoundSecret]:
        """Return the conversation's secrets of which its user has not been told there."""
        identities = self._stored.identities
        new = [
            each
            for each in self.listed()
            if conversation not in identities[each.fingerprint].told
            if any(entry.conversation == conversation for entry, _ in each.places)
        ]
        for each in new:
            identities[each.fingerprint].told.add(conversation)
            self._is_saved = False
        return new

    def save(self) -> None:
        """Store the changes. Of a secret that no longer occurs, nothing is kept but a dismissal."""
        if self._is_saved:
            return
        stored = self._stored
        present = {each.fingerprint for occurrences in stored.occurrences.values() for each in occurrences}
        if stored.identities.keys() - present:
            stored.identities = {name: each for name, each in stored.identities.items() if name in present}
            self._texts, self._mask = {}, (frozenset(), TextMask())
        self.folder.mkdir(0o700, exist_ok=True)
        durable.write_durably(self.folder / "findings.json", [durable.with_checksum(msgspec.json.encode(stored))])
        self._is_saved = True
