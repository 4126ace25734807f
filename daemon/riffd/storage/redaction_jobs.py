"""The unfinished redaction jobs. Each is a private file, which is the only place where riffd stores the secret."""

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
    """Obfuscate the secret, so that an agent's text search cannot find it. The key is included, so it is not secure."""
    from nacl.secret import SecretBox

    key = secrets.token_bytes(_KEY_BYTES)
    return key + SecretBox(key).encrypt(secret.text.encode())


@lru_cache(maxsize=8)
def unwrap(wrapped: bytes) -> "Secret":
    from nacl.secret import SecretBox

    from riffd.transcript.secret import Secret

    return Secret(SecretBox(wrapped[:_KEY_BYTES]).decrypt(wrapped[_KEY_BYTES:]).decode())


def secret_hint(secret: "Secret", job_id: str) -> str:
    """Return a hint by which a machine that missed a redaction recognises it when its user repeats it.

    The hint is the secret's length, which the redacted files show anyway, and eight bits of a hash, which are too few
    to confirm a guess. Several secrets have one such word each.
    """
    key = job_id.encode()[:64]
    return " ".join(f"{len(t)}-{blake2b(t.encode(), key=key, digest_size=1).hexdigest()}" for t in secret.texts)


class Staged(Struct):
    """The changes to an entry's index that apply once its staged files replace the old ones."""

    versions: list[tuple[str, Version]] = []
    """Each new version, with the hash of the version that it replaces."""
    title: str | None = None


class RedactionStep(Struct):
    """Everything that is redacted at one time. Once saved, a step is always completed, and may be run again."""

    id: str
    occurrences: int
    entries: dict[str, Staged]
    files: dict[str, tuple[int, int]]
    """The files on the disk, each with its size and mtime."""


class RedactionJob(Struct, kw_only=True):
    id: str
    wrapped: bytes
    is_own: bool
    """The user requested the job on this machine."""
    step: RedactionStep | None = None
    keys: set[str] = set()
    """The keys of the entries that the job has changed."""
    renamed: dict[str, str] = {}
    """Maps each hash, issue key or message that was derived from bytes with the secret to its redacted form."""
    waiting: dict[str, str] = {}
    """For each path that cannot be redacted yet, the reason. While this is empty, the secret may be anywhere."""
    is_applied: bool = False
    """This machine is done, and keeps the secret only for the machines that have not confirmed the job."""
    named_paths: list[str] = []
    """For another machine's job, the local copies of the files in which that machine found the secret."""

    @property
    def secret(self) -> "Secret":
        return unwrap(self.wrapped)


def _with_paths(job: RedactionJob, convert: Callable[[str], str]) -> RedactionJob:
    step = job.step and replace(job.step, files={convert(path): each for path, each in job.step.files.items()})
    return replace(job, step=step, waiting={convert(path): encodable(why) for path, why in job.waiting.items()})


def _escaped(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8, so that is saved in hexadecimal. A real path starts with a slash."""
    return path if path == encodable(path) else f"hex:{os.fsencode(path).hex()}"


def _unescaped(saved: str) -> str:
    return os.fsdecode(bytes.fromhex(saved.removeprefix("hex:"))) if saved.startswith("hex:") else saved


class RedactionJobs:
    """The constructor writes nothing."""

    def __init__(self, data_folder: Path) -> None:
        self._folder = data_folder
        self._jobs: dict[str, RedactionJob] = {}
        self._damaged: list[Path] = []
        for path in sorted(data_folder.glob("redaction-*.json")):
            try:
                job = _with_paths(msgspec.json.decode(data := path.read_bytes(), type=RedactionJob), _unescaped)
            except (FileNotFoundError, msgspec.DecodeError, ValueError):
                job = None
            if job is None or durable.fails_checksum(data):
                self._damaged.append(path)
            else:
                self._jobs[job.id] = job

    def drop_damaged(self) -> Iterator[Path]:
        while self._damaged:
            durable.remove(path := self._damaged.pop())
            yield path

    def __iter__(self) -> Iterator[RedactionJob]:
        return iter(list(self._jobs.values()))

    def __len__(self) -> int:
        return len(self._jobs)

    def get(self, job_id: str) -> RedactionJob | None:
        return self._jobs.get(job_id)

    def submit(self, secret: "Secret") -> RedactionJob:
        """Create a job for the secret.

        If an unfinished job has the same secret, that job is retried at once instead.
        """
        job = next((each for each in self if not each.is_applied and each.secret.text == secret.text), None)
        job = job or RedactionJob(id=secrets.token_hex(8), wrapped=wrap(secret), is_own=True)
        job.is_own, job.waiting = True, {}
        self.save(job)
        return job

    def save(self, job: RedactionJob) -> None:
        durable.write_durably(self._path(job), [durable.with_checksum(msgspec.json.encode(_with_paths(job, _escaped)))])
        self._jobs[job.id] = job

    def remove(self, job: RedactionJob) -> None:
        durable.remove(self._path(job))
        durable.flush(self._folder)
        del self._jobs[job.id]
        unwrap.cache_clear()

    def _path(self, job: RedactionJob) -> Path:
        return self._folder / f"redaction-{job.id}.json"
