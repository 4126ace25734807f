"""riffd's data folder: its format versions, its damage log, and the lock that gives it one owner at a time."""

import fcntl
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import msgspec
from loguru import logger
from msgspec import Struct

from riffd.base import durable, system
from riffd.base.errors import PermanentError, RiffdError
from riffd.storage import chain

FORMATS = {"journal": chain.FORMAT, "archive": 2, "schema": 3}
"""The schema's format is the number of files in `surreal/migrations`."""
WRITE_MARKER = "staging"
"""This file names the transcript that is being written, so that a crash leaves no temporary file beside it."""
_MIGRATING = "migrating"
"""This file exists from when older formats are found until `daemon/migrations.py` has finished."""
_RESTORED = "restored"
"""This file exists from when the folder is found to be a copy until `editing/restored_folder.py` has finished."""
_BIRTHMARK = "birthmark"
"""This empty file is never written again, so its ctime changes only when the folder is copied."""
_FORMAT_NAMES = ("format.json", "format.spare.json")


DamagedPart = Literal["data folder", "journal", "archive", "database"]


class Damage(Struct, frozen=True):
    part: DamagedPart
    message: str
    healed: bool = False


class DamageLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "damage.json"
        self.unseen: list[Damage] = []
        with suppress(OSError, ValueError, msgspec.DecodeError):
            self.unseen = msgspec.json.decode(self._path.read_bytes(), type=list[Damage])

    def note(self, part: DamagedPart, message: str, *, healed: bool) -> None:
        if (damage := Damage(part, message, healed)) not in self.unseen:
            logger.log("WARNING" if healed else "ERROR", "{}", message)
            self.unseen.append(damage)
            with suppress(OSError):  # On a full disk, the log message has to be enough.
                durable.write_durably(self._path, [msgspec.json.encode(self.unseen)], sync=False)

    def take(self) -> list[Damage]:
        taken, self.unseen = self.unseen, []
        durable.remove(self._path)
        return taken


class BusyError(RiffdError):
    def __init__(self, folder: Path, owner: str) -> None:
        role, _, pid = owner.partition(" ")
        self.by_daemon = role == "daemon"
        who = "riffd is already running" if self.by_daemon else "another riffd command is running"
        super().__init__(f"{who} (pid {pid or 'unknown'}) on {folder}")


class FolderLostError(RiffdError):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"the data folder {folder} was deleted or replaced while riffd was using it")


@dataclass(frozen=True, slots=True)
class DataFolder:
    path: Path
    origin: str
    """The id that distinguishes this folder's database rows from those of other data folders."""
    damage: DamageLog
    _inodes: dict[Path, os.stat_result]

    @property
    def is_read_only(self) -> bool:
        """Whether it was opened by `open_readonly`, in which case another riffd may own it at any moment."""
        return not self._inodes

    @property
    def needs_migration(self) -> bool:
        return (self.path / _MIGRATING).exists()

    def note_migrated(self) -> None:
        durable.remove(self.path / _MIGRATING)

    @property
    def was_restored(self) -> bool:
        return (self.path / _RESTORED).exists()

    def note_settled(self) -> None:
        durable.remove(self.path / _RESTORED)

    def heal(self) -> None:
        _update_format_files(self.path, self.damage, self.origin)

    def owns(self, path: Path) -> bool:
        try:
            return os.path.samestat(os.stat(path), self._inodes[path])
        except (FileNotFoundError, NotADirectoryError):
            return False

    def guard(self, path: Path) -> None:
        """Add a file whose deletion or replacement means that the folder is lost."""
        self._inodes[path] = path.stat()

    def release(self, path: Path) -> bool:
        """Stop guarding the file, and return whether it is still the same file."""
        is_own = self.owns(path)
        del self._inodes[path]
        return is_own

    def check_owner(self) -> None:
        """Raise if the lock or the archive is gone. Another riffd may then own the folder, and no original is safe."""
        if self.is_read_only or not all(map(self.owns, self._inodes)):
            raise FolderLostError(self.path)


def open_readonly(folder: Path) -> DataFolder:
    """Open the folder without locking, healing or migrating it."""
    _refuse_newer(folder)
    return DataFolder(folder, "", DamageLog(folder), {})


@contextmanager
def own(folder: Path, role: str) -> Iterator[DataFolder]:
    _refuse_newer(folder)  # This check comes before anything in the folder is modified.
    durable.make_private_folder(folder / "archive")
    with durable.opened(folder / "lock", os.O_RDWR | os.O_CREAT) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError(folder, os.pread(lock, 64, 0).decode(errors="replace").strip()) from None
        folder.chmod(0o700)
        os.pwrite(lock, f"{role} {os.getpid()}".ljust(32).encode(), 0)
        for each in (folder, folder / "archive"):
            durable.remove_unfinished(each)
        origin = _update_format_files(folder, damage := DamageLog(folder))
        # While these descriptors are open, their inode numbers cannot be reused.
        held = {folder / "lock": os.dup(lock), folder / "archive": os.open(folder / "archive", os.O_RDONLY)}
    try:
        yield DataFolder(folder, origin, damage, {path: os.fstat(descriptor) for path, descriptor in held.items()})
    finally:
        for descriptor in held.values():
            os.close(descriptor)


def _read_format(path: Path) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        stored = json.loads(data := path.read_bytes())
        if all(stored[name] >= 1 for name in FORMATS) and stored["origin"] and not durable.fails_checksum(data):
            return {name: value for name, value in stored.items() if name != "checksum"}
    return None


def _refuse_newer(folder: Path) -> None:
    for path in (folder / name for name in _FORMAT_NAMES):
        stored = _read_format(path) or FORMATS
        if newer := next((name for name, known in FORMATS.items() if stored[name] > known), None):
            raise PermanentError(
                f"a newer riffd wrote {folder} ({newer} format {stored[newer]}, and this one knows {FORMATS[newer]}). "
                f"It was left untouched; upgrade riffd. If no newer one has run here, {path} is damaged: delete it"
            )


def _update_format_files(folder: Path, damage: DamageLog, origin: str | None = None) -> str:
    """Heal and update the format files, and return the origin. The database schema is migrated on connecting."""
    main, spare = (_read_format(folder / name) for name in _FORMAT_NAMES)
    stored, journal = spare or main or {}, folder / "journal.jsonl"
    if (not stored and any((folder / "archive").iterdir())) or any(
        stored.get(name, now) < now for name, now in FORMATS.items()
    ):
        durable.write_durably(folder / _MIGRATING, [])
    if stored.get("journal") == 1 and journal.exists():
        shutil.copy(journal, chain.spare_of(journal))
    place = {"machine": _machine(), "path": os.path.realpath(folder), "inode": folder.stat().st_ino}
    if not (birthmark := folder / _BIRTHMARK).exists():
        birthmark.touch(0o600)
    place["born"] = birthmark.stat().st_ctime_ns
    if stored.get("place", {}).get("born", place["born"]) != place["born"]:
        (folder / _RESTORED).touch(0o600)
    is_own = bool(stored) and not _is_a_copy(stored, place)
    current = {**FORMATS, "origin": origin or (stored["origin"] if is_own else secrets.token_hex(6)), "place": place}
    if main is None and spare is None and origin is None:
        if (folder / _FORMAT_NAMES[0]).exists() or journal.exists():
            damage.note(
                "data folder", f"{folder / _FORMAT_NAMES[0]} was lost, so the folder has a new id", healed=False
            )
    elif main is None or (spare is None and "place" in main):  # The first release wrote no spare.
        damage.note(
            "data folder", f"{folder / _FORMAT_NAMES[bool(main)]} was damaged, and is written again", healed=True
        )
    if not current == main == spare:
        durable.write_durably(folder / _FORMAT_NAMES[1], [durable.with_checksum(json.dumps(current).encode())])
        durable.write_durably(folder / _FORMAT_NAMES[0], [json.dumps(current, indent=2).encode(), b"\n"])
    return str(current["origin"])


def _machine() -> str:
    """The machine id is hashed, because it is not meant to be shared."""
    return sha256(f"riffd {machine}".encode()).hexdigest()[:12] if (machine := system.machine_id()) else ""


def _is_a_copy(stored: dict[str, Any], here: dict[str, Any]) -> bool:
    """A folder that was moved, or restored from a backup, does not count as a copy."""
    was = stored.get("place", here)
    if was.get("machine") != here["machine"]:
        return True
    if not here["machine"]:
        return bool(was.get("inode") != here["inode"])
    original = _read_format(Path(str(was.get("path")), _FORMAT_NAMES[0])) if was.get("path") != here["path"] else None
    return original is not None and original["origin"] == stored["origin"]
