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
    """The incremental state of one transcript, which does not depend on how the bytes are chunked.

    A `source` argument must hold all the bytes that were fed.
    """

    @property
    def is_open_ended(self) -> bool:
        """Whether the file ends in a partial line or a running call, so its check changes once the client exits."""
        return False

    @property
    def awaits_client(self) -> bool:
        """Whether `check` could find other issues once the client has exited. A subclass may know more such cases."""
        return self.is_open_ended

    @property
    def is_finished(self) -> bool:
        """Whether a partial last line has been treated as torn, so that no more bytes may be fed."""
        return False

    def is_clean_append(self, *, live: bool) -> bool:
        """Whether everything fed since the last check is what a healthy client writes, so the next check can wait."""
        return False

    def feed(self, data: bytes) -> None: ...

    def finish(self) -> None:
        """Treat a partial last line as final, since the writer has exited. A check that is not `live` calls this."""
        return

    def save(self) -> Iterable[bytes]:
        """Serialise the state in parts that contain no newline. Return no parts if it cannot be saved, now or ever."""
        return ()

    def load(self, parts: Iterator[bytes]) -> None:
        """Restore a saved state instead of feeding its bytes again. Raises a ValueError if the parts are invalid."""
        raise ValueError("it has no checkpoints")

    def summarise(self, source: Source) -> Summary: ...

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        """Run the rules.

        With `quick`, they may be skipped if everything fed since the last check is clearly healthy.
        """

    def outline(self, source: Source) -> Outline: ...

    def order(self, source: Source) -> LoadOrder:
        """Return where the messages are, and which of them a resume loads, in order.

        The tables call this often, so an agent should override it with a version that decodes no line again.
        """
        outline = self.outline(source)
        compactions = [place for place in outline.places if place.role not in ("user", "assistant")]
        return LoadOrder(outline.places, outline.loaded, compactions)

    def count_loaded(self, source: Source) -> int:
        """Count the messages that a resume sends, except those that riffd made up."""
        return len(self.outline(source).loaded)

    def count_lost(self, earlier: Any) -> int:
        """Count the messages of the `earlier` checker that are missing here, unless the client meant to remove them."""
        return 0

    def splices(self, source: Source, edits: Iterable[Any]) -> list[Splice]:
        return sorted(edits)


class Format(ABC):
    """The rules and the checker for the contents of an agent's transcripts."""

    rules: Sequence[Rule]
    writes_before_a_prompt = False
    """Whether the client creates a file at every start. Such a file is not a session until it holds a message."""

    @abstractmethod
    def checker(self, rules: Sequence[Rule]) -> Checker: ...

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        """Return a checker that may also use the file's name and the files around it."""
        return self.checker(rules)
