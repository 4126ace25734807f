"""The changes outside a transcript that must accompany a change to it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from riffd.transcript.issues import Issue

if TYPE_CHECKING:
    from riffd.transcript.splices import Patched, Splice


class ExternalEdit(Struct, frozen=True):
    """A change to a value that the client keeps elsewhere, such as in a database.

    The edit is journalled, so it must hold no conversation text.
    """

    what: str
    before: str | None = None
    after: str | None = None

    def inverse(self) -> "ExternalEdit":
        return ExternalEdit(self.what, self.after, self.before)


class DependentEdit(NamedTuple):
    """An edit to another transcript that points into the changed one, whose bytes have moved."""

    path: str
    splices: "list[Splice]"


class ExternalState:
    """Updates the values that a client keeps outside the transcript, such as in a database or in a fork."""

    def databases(self, home: str) -> list[str]:
        """Return the client's SQLite files, which its settings may have put outside its home."""
        return []

    def outside_edits(self, path: str, result: "Patched", fixed: Sequence[Issue]) -> list[ExternalEdit]:
        """Return the edits that must accompany `result`, even if the file is unchanged. An undo has no `fixed`."""
        return []

    def relocate_outside(self, path: str, old: str, new: str) -> list[ExternalEdit]:
        """Return the edits that are needed when a transcript's working directory moves."""
        return []

    def apply_outside(self, path: str, edits: Sequence[ExternalEdit]) -> None:
        """Apply each edit only if the current value equals its `before`, since this runs again after a crash."""
        return

    def dependent_edits(self, path: str, result: "Patched") -> list[DependentEdit]:
        """Return an edit for every transcript that this change would break, directly or through another one."""
        return []
