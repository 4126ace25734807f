"""The changes to a transcript that no rule asks for: those of a copy, an undo, a move or a restore."""

from collections.abc import Iterable

from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.transcript.splices import Patched, Splice


class Writer:
    def keep_later_turns(self, repaired: Patched, current: Source) -> list[Splice]:
        """For an undo: what must change in the records that were written behind the repaired ones."""
        return []

    def only_branch(self, source: Source, leaf: str) -> Source:
        return source

    def as_new_session(self, path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterable[bytes]]:
        """The path and the bytes of a copy under another id, by default a fresh one."""
        raise RiffdError(f"riffd cannot make a new session from {path}")


class Relocation:
    """For an agent whose client depends on a folder or a date that is stored inside the transcript."""

    def relocate(self, source: Source, old: str, new: str) -> list[Splice]:
        """What must change in a transcript when its working directory moves."""
        return []

    def localise(self, source: Source, project: str) -> list[Splice]:
        """What another machine's transcript needs for the client to find it in this working directory."""
        return []

    def renew(self, source: Source, at: float, watched: str) -> list[Splice]:
        """What a transcript that is put back with this mtime needs, if the client deletes by a date inside it."""
        return []

    def retention_seconds(self, watched: str) -> float:
        """How old a file may be before the client deletes it."""
        return float("inf")
