"""The redactions that are not finished. Each is a private file, and the only place on the disk that has its secret."""

import os
import secrets
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from riffd.base import durable
from riffd.base.text import encodable
from riffd.storage.manifest import Version

if TYPE_CHECKING:
    from riffd.transcript.secret import Secret

_KEY_BYTES = 32


def wrap(secret: "Secret") -> bytes:
    """The key goes with it, so this is no protection. It keeps the secret from a search, and so from an agent."""
    from nacl.secret import SecretBox

    key = secrets.token_bytes(_KEY_BYTES)
    return key + SecretBox(key).encrypt(secret.text.encode())


@lru_cache(maxsize=8)
def unwrap(wrapped: bytes) -> "Secret":
    from nacl.secret import SecretBox

    from riffd.transcript.secret import Secret

    return Secret(SecretBox(wrapped[:_KEY_BYTES]).decrypt(wrapped[_KEY_BYTES:]).decode())


def secret_hint(secret: "Secret", job_id: str) -> str:
    """Tells a machine that missed a redaction which one its user is repeating.

    It is the secret's length, which the redacted files show anyway, and eight bits of a hash, which confirm no guess.
    """
    return f"{len(secret.text)}-{blake2b(secret.text.encode(), key=job_id.encode()[:64], digest_size=1).hexdigest()}"


class Staged(Struct):
    """What changes in an entry's index, once the files that are ready in its folder take their places."""

    versions: list[tuple[str, Version]] = []
    """Each with the hash of the one that it replaces."""
    title: str | None = None


class Step(Struct):
    """All that is redacted at one time. From when it is saved it is carried through, and that may be repeated."""

    id: str
    occurrences: int
    entries: dict[str, Staged]
    files: dict[str, tuple[int, int]]
    """Those on the disk, each with its size and mtime."""


class RedactionJob(Struct, kw_only=True):
    id: str
    wrapped: bytes
    is_own: bool
    """It was given on this machine."""
    step: Step | None = None
    keys: set[str] = set()
    """The entries that it has changed."""
    renamed: dict[str, str] = {}
    """Each hash, issue key or message that came from bytes with the secret, and what it is without."""
    waiting: dict[str, str] = {}
    """Why, by path. While this is empty, the secret may be anywhere."""
    is_applied: bool = False
    """This machine is done, and keeps the secret only for the machines that have not confirmed the job."""
    named_paths: list[str] = []
    """For another machine's job, the copies here of the files in which that machine found the secret."""

    @property
    def secret(self) -> "Secret":
        return unwrap(self.wrapped)


def _with_paths(order: RedactionJob, convert: Callable[[str], str]) -> RedactionJob:
    step = order.step and replace(order.step, files={convert(path): each for path, each in order.step.files.items()})
    return replace(order, step=step, waiting={convert(path): encodable(why) for path, why in order.waiting.items()})


def _escaped(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8, so that is saved in hexadecimal. A real path starts with a slash."""
    return path if path == encodable(path) else f"hex:{os.fsencode(path).hex()}"


def _unescaped(saved: str) -> str:
    return os.fsdecode(bytes.fromhex(saved.removeprefix("hex:"))) if saved.startswith("hex:") else saved


class RedactionJobs:
    """Opening them only reads."""

    def __init__(self, data_folder: Path) -> None:
        self._folder = data_folder
        self._orders: dict[str, RedactionJob] = {}
        self._damaged: list[Path] = []
        for path in sorted(data_folder.glob("redaction-*.json")):
            try:
                order = _with_paths(msgspec.json.decode(data := path.read_bytes(), type=RedactionJob), _unescaped)
            except (FileNotFoundError, msgspec.DecodeError, ValueError):
                order = None
            if order is None or durable.fails_checksum(data):
                self._damaged.append(path)
            else:
                self._orders[order.id] = order

    def drop_damaged(self) -> Iterator[Path]:
        while self._damaged:
            durable.remove(path := self._damaged.pop())
            yield path

    def __iter__(self) -> Iterator[RedactionJob]:
        return iter(list(self._orders.values()))

    def __len__(self) -> int:
        return len(self._orders)

    def get(self, order_id: str) -> RedactionJob | None:
        return self._orders.get(order_id)

    def give(self, secret: "Secret") -> RedactionJob:
        """To give the same secret again is to hurry its order."""
        order = next((each for each in self if not each.is_applied and each.secret.text == secret.text), None)
        order = order or RedactionJob(id=secrets.token_hex(8), wrapped=wrap(secret), is_own=True)
        order.is_own, order.waiting = True, {}
        self.save(order)
        return order

    def save(self, order: RedactionJob) -> None:
        durable.write_durably(
            self._path(order), [durable.with_checksum(msgspec.json.encode(_with_paths(order, _escaped)))]
        )
        self._orders[order.id] = order

    def remove(self, order: RedactionJob) -> None:
        durable.remove(self._path(order))
        durable.flush(self._folder)
        del self._orders[order.id]
        unwrap.cache_clear()

    def _path(self, order: RedactionJob) -> Path:
        return self._folder / f"redaction-{order.id}.json"
