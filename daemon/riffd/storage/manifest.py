"""What the archive holds of one file. It is stored as `index.json` beside that file's versions."""

import msgspec
from msgspec import Struct


class Version(Struct, frozen=True):
    """The file's bytes from one rewrite to the next, as a run of zstd frames in `<number>.zst`."""

    number: int
    size: int
    stored: int
    """How many bytes of the `.zst` file are valid. A crash can leave more."""
    sha256: str
    saved_at: float
    messages: int = 0
    seek_points: tuple[tuple[int, int], ...] = msgspec.field(default=(), name="marks")
    """Where decompression can start. Each is an offset in the original file, and the offset of its frame."""


class Manifest(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The archive stores a subclass's fields along with these, and never interprets them.

    A manifest is read-only to everything but the archive that holds it, which updates it in place.
    """

    key: str
    """The name of the file's archive folder. It stays the same when the file moves."""
    path: str
    versions: list[Version] = []
    last_number: int = 0
    verified_at: float = 0.0
    """When the versions were last read back and verified."""

    @property
    def current(self) -> Version | None:
        return self.versions[-1] if self.versions else None

    def version(self, number: int) -> Version | None:
        return next((version for version in self.versions if version.number == number), None)
