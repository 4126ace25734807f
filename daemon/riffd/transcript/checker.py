"""How an agent reads and checks its transcripts: bytes go in, and records, issues and splices come out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from riffd.base.source import Source
from riffd.transcript.issues import CheckReport, Rule
from riffd.transcript.outline import LoadOrder, Outline
from riffd.transcript.splices import Splice
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary


class Checker(Protocol):
    """One transcript's state. Any split of the same bytes gives the same. `source` holds all that was fed."""

    @property
    def is_open_ended(self) -> bool:
        """It ends in a partial line or a running call, and so reads differently once its client has gone."""
        return False

    @property
    def awaits_client(self) -> bool:
        """Whether `live` could change what a check finds."""
        return self.is_open_ended

    @property
    def is_finished(self) -> bool:
        """A partial last line has been taken for torn, so it can be fed no more."""
        return False

    def is_clean_append(self, *, live: bool) -> bool:
        """Whether all that was fed since the last check is what a healthy client writes, so that the next can wait."""
        return False

    def feed(self, data: bytes) -> None: ...

    def finish(self) -> None:
        """The writer has gone, so a partial last line is all there will be. A check that is not `live` does this."""
        return

    def save(self) -> Iterable[bytes]:
        """Its state, in parts without a newline. None if it cannot be saved, now or ever."""
        return ()

    def load(self, parts: Iterator[bytes]) -> None:
        """In place of being fed the bytes that they were saved after. Raises a ValueError if they make no sense."""
        raise ValueError("it has no checkpoints")

    def summarise(self, source: Source) -> Summary: ...

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        """`quick` lets it skip the rules where what was fed since the last check plainly goes on healthily."""

    def outline(self, source: Source) -> Outline: ...

    def order(self, source: Source) -> LoadOrder:
        """Every first read asks for it, so an agent may have a quicker way."""
        outline = self.outline(source)
        compactions = [place for place in outline.places if place.role not in ("user", "assistant")]
        return LoadOrder(outline.places, outline.loaded, compactions)

    def count_loaded(self, source: Source) -> int:
        """How many messages a resume sends, less those that riffd made up."""
        return len(self.outline(source).loaded)

    def count_lost(self, earlier: Any) -> int:
        """How many of the messages that another checker was fed are missing here, other than by the client's will."""
        return 0

    def splices(self, source: Source, edits: Iterable[Any]) -> list[Splice]:
        return sorted(edits)


class Format(ABC):
    """The contents of an agent's transcripts."""

    rules: Sequence[Rule]
    writes_before_a_prompt = False
    """Whether the client creates a file at every start. Such a file is not a session until it holds a message."""

    @abstractmethod
    def checker(self, rules: Sequence[Rule]) -> Checker: ...

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        """One that may look at the file's name and at what lies around it."""
        return self.checker(rules)
