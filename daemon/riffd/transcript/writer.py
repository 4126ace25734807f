"""The changes to a transcript that come from no rule: those for a copy, an undo, a move or a restore."""

from collections.abc import Iterable

from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.transcript.splices import Patched, Splice


class Writer:
    def keep_later_turns(self, repaired: Patched, current: Source) -> list[Splice]:
        """Return the splices that an undo needs in the records that were appended after the repair."""
        return []

    def only_branch(self, source: Source, leaf: str) -> Source:
        return source

    def as_new_session(self, path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterable[bytes]]:
        """Return the path and the bytes of a copy under another session id, which by default is a new one."""
        raise RiffdError(f"riffd cannot make a new session from {path}")


class Relocation:
    """Updates a folder or a date that is stored inside the transcript, if the agent's client depends on it."""

    def relocate(self, source: Source, old: str, new: str) -> list[Splice]:
        """Return the splices that a transcript needs when its working directory moves."""
        return []

    def localise(self, source: Source, project: str, project_there: str = "") -> list[Splice]:
        """Return the splices that let the client find another machine's transcript in this working directory.

        `project_there` is the directory on the machine that wrote last, which need not be where the session began.
        """
        return []

    def refresh_expiry(self, source: Source, at: float, watched: str) -> list[Splice]:
        """Return the splices that protect a transcript restored with mtime `at` from expiry by a date inside it."""
        return []

    def retention_seconds(self, watched: str) -> float:
        """How old a file may be before the client deletes it."""
        return float("inf")
