"""What has to change outside a transcript along with it."""

from typing import NamedTuple

from msgspec import Struct

from riffd.transcript.source import Splice


class OutsideEdit(Struct, frozen=True):
    """A value that the client keeps elsewhere, as in a database. It is journalled, so it holds no conversation text."""

    what: str
    before: str | None = None
    after: str | None = None

    def inverse(self) -> "OutsideEdit":
        return OutsideEdit(self.what, self.after, self.before)


class KnockOn(NamedTuple):
    """The change that keeps another transcript whole, which points into one whose bytes have moved."""

    path: str
    splices: list[Splice]
