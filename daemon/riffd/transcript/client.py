"""What riffd needs to know about the program that writes the transcripts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypedDict

from riffd.base.liveness import Liveness
from riffd.transcript.summary import Summary

if TYPE_CHECKING:
    from riffd.transcript.lookups import HookEvent, HookMoment


class HookSettings(TypedDict):
    settings: str
    changed: bool
    backup: str | None


class Hooks(Protocol):
    def read(self, payload: bytes) -> "HookEvent | None": ...

    def advise(self, moment: "HookMoment", text: str) -> str: ...

    def deny(self, text: str) -> str: ...

    def tell_user(self, text: str) -> str:
        """Format an answer that the client shows to its user, and not to the model."""
        return ""

    def set_command(self, command: str | None) -> HookSettings:
        """Install riffd's hook in the client's settings, or remove it if `command` is None."""

    def installed_commands(self) -> set[str]:
        """Return the commands of riffd's hooks in the client's settings."""


class FindClient(Protocol):
    def __call__(self, path: str, summary: Summary, *, force: bool, fresh: bool) -> Liveness | None:
        """Find the client that has this main transcript open. `force` overrules a guess, and `fresh` skips caches."""


class Client(ABC):
    hooks: Hooks | None = None

    @abstractmethod
    def client_finder(self, watched: Sequence[Path]) -> FindClient: ...

    def lock(self, path: str) -> AbstractContextManager[object]:
        """Keep clients out while riffd writes, or raise `LiveError`. The lock is reentrant within this process."""
        return nullcontext()

    def write_samples(self) -> dict[Path, bool]:
        """Write sample sessions for the demo. Map each path to whether the demo deletes it once it is archived."""
        return {}
