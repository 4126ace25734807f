"""The secret scan, as a view of every archived version of every file."""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path

import anyio
from anyio import to_thread
from loguru import logger
from msgspec.structs import replace

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.features.secrets.announcing import Announcer
from riffd.features.secrets.cursors import Cursor, Cursors
from riffd.features.secrets.findings import Findings, Occurrence, scanner_state, secret_in
from riffd.features.secrets.scanner import Scanner
from riffd.features.secrets.windows import WINDOW_BYTES, Window, origin_of, window_at
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.frames import DamagedArchiveError
from riffd.storage.manifest import Version
from riffd.storage.scope import Scope
from riffd.views import EraseReason, View
from riffd.views.runner import ViewRunner

IDLE_SECONDS = 15.0
_DETECTION_VERSION = 1
"""Raise this when `detection.py` finds something new, so that everything is scanned again."""
_BYTES_PER_FILE = 16 << 10
"""The cost of opening a file, counted in bytes against a batch's limit."""


class SecretsView(View):
    name, is_background = "the secret scanner", True

    def __init__(self, app: App, findings: Findings, catalog: Catalog, scope: Scope, announcer: Announcer) -> None:
        self.state = scanner_state(app.settings.secrets.scan)
        self.is_scanning = self.state == "on"
        """While scanning is off, the view only erases what it found earlier."""
        self.feed = app.get(ViewRunner).feed(self)
        self.unreadable: dict[tuple[str, int], str] = {}
        """Why each damaged version could not be scanned, by entry key and version number."""
        self._findings, self._catalog, self._scope, self._announcer = findings, catalog, scope, announcer
        self._scanner = Scanner(findings.folder / "rules")
        self._verified: set[tuple[str, int]] = set()
        self._bytes_left = WINDOW_BYTES
        self._lock = anyio.Lock()
        """Held while the scanner or the findings are in use, because `scan_now` runs beside the feed."""
        app.resources.push_async_callback(self._scanner.stop)

    @cached_property
    def _cursors(self) -> Cursors:
        if self._findings.was_damaged:
            logger.warning(
                "{}/findings.json was damaged: all is scanned again, and dismissals are lost", self._findings.folder
            )
        library = metadata.version("kingfisher-secret-scanner") if self.is_scanning else ""
        rules = hashlib.sha256(Path(__file__).with_name("rules.yaml").read_bytes()).hexdigest()[:16]
        # The fingerprint ties the cursors to the findings that were stored with them.
        basis = f"{_DETECTION_VERSION} {library} {rules} {self._findings.fingerprint('')}"
        return Cursors(self._findings.folder / "cursors", basis)

    def covers(self, entry: Entry) -> bool:
        return bool(entry.versions)

    def is_current(self, entry: Entry) -> bool:
        numbers = {version.number for version in entry.versions}
        held = {*self._cursors.entries.get(entry.key, ()), *(each.version for each in self._findings.of(entry.key))}
        return held <= numbers and not self._unscanned(entry)

    def _unscanned(self, entry: Entry) -> list[Version]:
        cursors = self._cursors.entries.get(entry.key, {})
        done = {number: cursor.sha256 for number, cursor in cursors.items() if cursor.is_done}
        return [each for each in entry.versions if self.is_scanning and done.get(each.number) != each.sha256]

    def unscanned_bytes(self, entry: Entry) -> int:
        cursors = self._cursors.entries.get(entry.key, {})
        return sum(max(1, each.size - cursors.get(each.number, Cursor()).offset) for each in self._unscanned(entry))

    def unscanned_entries(self) -> list[Entry]:
        """Return them with the most recently changed first."""
        entries = self._scope.included(filter(self._unscanned, self._catalog.entries.values()))
        return sorted(entries, key=lambda entry: -entry.modified_at)

    @property
    def is_full(self) -> bool:
        return self._bytes_left <= 0

    async def load(self) -> Iterable[str]:
        return {*self._cursors.entries, *self._findings.entry_keys}

    async def begin(self) -> Iterable[str]:
        self._bytes_left = WINDOW_BYTES
        return ()

    async def update(self, entry: Entry) -> bool:
        async with self._lock:
            self._drop_pruned_versions(entry)
        for version in self._unscanned(entry):
            while not await self._scan_window(entry, version):
                if self.is_full:
                    return False
        return True

    async def scan_now(self, entries: Iterable[Entry]) -> None:
        """Scan what is archived of these entries, without waiting for the feed. Excluded ones are left alone."""
        has_scanned = False
        for entry in filter(None, (self._catalog.entries.get(each.key) for each in entries)):
            for version in () if self._scope.excludes(entry.path) else self._unscanned(entry):
                has_scanned = True
                while not await self._scan_window(entry, version):
                    pass
        if has_scanned:
            await self.commit()

    async def scan_live_sessions(self) -> None:
        """Scan what open sessions have just written, so that a page does not show it before the feed's next turn."""
        behind = filter(None, map(self._catalog.entries.get, self.feed.keys_behind()))
        live = [entry for entry in behind if entry.is_live]
        if self.feed.problem is None and sum(map(self.unscanned_bytes, live)) <= WINDOW_BYTES:
            with suppress(RiffdError, OSError):  # The feed meets the same fault, and reports it.
                await self.scan_now(live)

    def _drop_pruned_versions(self, entry: Entry) -> None:
        self._findings.put(entry.key, [each for each in self._findings.of(entry.key) if entry.version(each.version)])
        cursors = self._cursors.entries.get(entry.key, {})
        if not all(map(entry.version, cursors)):
            self._cursors.put(entry.key, {number: each for number, each in cursors.items() if entry.version(number)})

    async def _scan_window(self, entry: Entry, version: Version) -> bool:
        """Scan the version's next window. Return whether the version needs no more."""
        async with self._lock:
            cursor, now = self._cursors.entries.get(entry.key, {}).get(version.number), entry.version(version.number)
            if now is None or entry.key not in self._catalog.entries:
                return True
            if cursor and cursor.is_done and cursor.sha256 in (version.sha256, now.sha256):
                return True
            try:
                cursor, window = await to_thread.run_sync(self._read, entry, now, cursor)
            except DamagedArchiveError as error:  # One file must not keep all others from being scanned.
                self.unreadable[entry.key, now.number] = str(error)
                return True
            self.unreadable.pop((entry.key, now.number), None)
            self._findings.folder.mkdir(0o700, exist_ok=True)
            self._keep_polling()
            matches = await self._scanner.scan(window.data)
            self._bytes_left -= len(window.data) + _BYTES_PER_FILE
            merge = partial(self._merged, entry, now, cursor, window, matches)
            self._findings.put(entry.key, await to_thread.run_sync(merge) if matches else merge())
            following = replace(window.following, size=now.size, stored=now.stored, sha256=now.sha256)
            self._cursors.put(entry.key, self._cursors.entries.get(entry.key, {}) | {now.number: following})
            return following.is_done

    def _read(self, entry: Entry, version: Version, cursor: Cursor | None) -> tuple[Cursor, Window]:
        if cursor is None or not self._continues(entry, version, cursor):
            cursor = Cursor()
        self._verified.add((entry.key, version.number))
        with self._catalog.open(entry, version, seek_point=(cursor.size, cursor.stored)) as stored:
            return cursor, window_at(entry, stored, cursor)

    def _continues(self, entry: Entry, version: Version, cursor: Cursor) -> bool:
        """Whether the version has only grown. An archive that was restored from a backup can reuse its number."""
        if cursor.sha256 == version.sha256 or version.size <= cursor.size:
            return cursor.sha256 == version.sha256
        is_verified = (entry.key, version.number) in self._verified
        return is_verified or self._catalog.starts_with(entry, version, cursor.size, cursor.sha256)

    def _merged(
        self, entry: Entry, version: Version, cursor: Cursor, window: Window, matches: list[tuple[int, int, str]]
    ) -> list[Occurrence]:
        """Return the entry's occurrences, with those in the window replaced by the matches."""
        owned, is_last = window.owned, window.following.is_done
        kept = {
            (each.version, each.fingerprint): each
            for each in self._findings.of(entry.key)
            if each.version != version.number or each.start < owned.start or (each.start >= owned.stop and not is_last)
        }
        line, counted_to = cursor.line, cursor.lead
        for start, end, kind in matches:
            is_being_written = end == len(window.data) and entry.is_live and entry.is_session
            text = secret_in(window.data[start:end], kind)
            if window.start + start not in owned or is_being_written or text in entry.path:
                continue
            line, counted_to = line + window.data.count(b"\n", counted_to, start), start
            earlier = kept.get(key := (version.number, fingerprint := self._findings.fingerprint(text)))
            if earlier is not None and earlier.origin != "other":
                continue
            origin, at = origin_of(entry, window.data, start, text)
            if earlier is None or origin != "other":  # A client may note a prompt before it writes the message.
                at = at or min(entry.modified_at, version.saved_at)
                place = (version.number, window.start + start, window.start + end, line)
                kept[key] = Occurrence(fingerprint, kind, *place, origin, at)
        return list(kept.values())

    async def erase(self, keys: Collection[str], reason: EraseReason) -> None:
        """A redaction moves no byte, so the secrets that it has left in an entry keep their places and their ids."""
        async with self._lock:
            for key in keys:
                entry, held = self._catalog.entries.get(key), self._findings.of(key)
                left = []
                if reason is EraseReason.JOB and entry is not None and held:
                    left = await to_thread.run_sync(self._still_there, entry, held)
                    gone = (each.fingerprint for each in held if each not in left and entry.version(each.version))
                    self._findings.set_dismissed(gone, False)  # The fingerprint could confirm a guess.
                self._findings.put(key, left)
                self._cursors.drop(key)
            self.unreadable = {place: why for place, why in self.unreadable.items() if place[0] not in keys}

    def _still_there(self, entry: Entry, occurrences: list[Occurrence]) -> list[Occurrence]:
        return [each for each in occurrences if self._findings.read(entry, each)]

    async def commit(self) -> None:
        if self._findings.folder.exists():
            new = self._findings.take_unannounced()
            self._findings.save()
            self._cursors.save()
            self._announcer.announce(new)

    async def discard(self) -> None:
        """Have everything scanned again. Until then the earlier findings stay, and so they stay masked."""
        for key in list(self._cursors.entries):
            self._cursors.drop(key)
        await self.commit()

    def _keep_polling(self) -> None:
        """Have the runner call `rest`, even if the feed is waiting already."""
        if self.poll_seconds is None:
            self.poll_seconds = IDLE_SECONDS
            self.feed.request(())

    async def rest(self) -> None:
        if self._scanner.idle_seconds >= IDLE_SECONDS and not self._lock.locked():
            self.poll_seconds = None
            await self._scanner.stop()
