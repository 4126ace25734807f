"""What has to change outside a transcript along with it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from riffd.transcript.issues import Issue

if TYPE_CHECKING:
    from riffd.transcript.splices import Patched, Splice


class OutsideEdit(Struct, frozen=True):
    """A value that the client keeps elsewhere, as in a database. It is journalled, so it holds no conversation text."""

    what: str
    before: str | None = None
    after: str | None = None

    def inverse(self) -> "OutsideEdit":
        return OutsideEdit(self.what, self.after, self.before)


class DependentEdit(NamedTuple):
    """The change that keeps another transcript whole, which points into one whose bytes have moved."""

    path: str
    splices: "list[Splice]"


class ExternalState:
    """For an agent whose client keeps values outside the transcript, such as in a database or in a fork."""

    def databases(self, home: str) -> list[str]:
        """The client's SQLite files, which its settings may have put outside its home."""
        return []

    def outside_edits(self, path: str, result: "Patched", fixed: Sequence[Issue]) -> list[OutsideEdit]:
        """What must change with the file, which may itself stay as it is. For an undo, nothing is `fixed`."""
        return []

    def relocate_outside(self, path: str, old: str, new: str) -> list[OutsideEdit]:
        """What must change elsewhere when the working directory of a transcript moves."""
        return []

    def apply_outside(self, path: str, edits: Sequence[OutsideEdit]) -> None:
        """It runs again after a crash, so each edit applies only where its `before` holds."""
        return

    def dependent_edits(self, path: str, result: "Patched") -> list[DependentEdit]:
        """For every transcript that this change would break, directly or through another."""
        return []
