"""What the tests that are the same for every agent need of one. Each has a `SUBJECT` in `NAME/subject.py`."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from riffd.agents import AGENTS
from riffd.transcript.agent import Inspector

LATEST = "latest"
PROJECT = "/home/dev/app"


@dataclass(frozen=True)
class Damaged:
    data: bytes
    planted: list[str]
    """The faults that found a place."""
    surviving: list[str]
    """The healthy conversation's texts that are still whole in the file, and that a resume must send once repaired."""


@dataclass(frozen=True)
class Turn:
    accepted: bool
    """The client ended well, and the mock API refused nothing in its last request."""
    sent: str
    """That request's conversation as JSON. Empty if there was none."""
    output: str = ""


class Client(ABC):
    """The real client with a mock API of its own, as a context manager. Its files are in their usual place."""

    @abstractmethod
    def say(self, project, prompt, session=None):
        """Run one `Turn` in a folder: of a new session, of the one with this id, or of the folder's `LATEST`."""

    @abstractmethod
    def hold(self, project, session):
        """A context manager that keeps the session open in one process, and yields a function from prompt to `Turn`."""

    @abstractmethod
    def transcripts(self):
        """The paths of the sessions in its home."""


class Subject(ABC):
    name: str
    versions: tuple[str, ...] = ()
    """Of the real client, the newest last. With none, it has client tests and benchmarks of its own."""
    faults: tuple[str, ...]
    ids: type
    """A msgspec Struct with only a line's type and ids. Decoding each line into it is the benchmark's floor."""

    @property
    def agent(self):
        return next(agent for agent in AGENTS if agent.name == self.name)

    @property
    def inspector(self):
        return Inspector(self.agent, [rule for rule in self.agent.format.rules if not rule.on_request])

    @abstractmethod
    def healthy(self, random):
        """The bytes of a conversation with an id of its own in `PROJECT`, with the agent's healthy look-alikes."""

    @abstractmethod
    def plant(self, healthy, faults, random):
        """It `Damaged` with these faults, anywhere that they can be."""

    @abstractmethod
    def sent(self, data):
        """The texts that a resume sends, as one string."""

    @abstractmethod
    def api_faults(self, data):
        """What the mock API would refuse in that."""

    @abstractmethod
    def place(self, home, data, project=PROJECT):
        """Write it, two days old, where the client would below this home folder, and return the path."""

    def bulk(self, random, size):
        """Yield the lines of a healthy session of about this many bytes, in the sizes and mix of real ones."""
        raise NotImplementedError

    def client(self, home, version):
        """A `Client` whose HOME is this folder."""
        raise NotImplementedError

    def damage(self, recorded):
        """A real session of two turns or more, with a fault that stops it or loses history and has a safe fix."""
        raise NotImplementedError

    def lost(self, original, repaired):
        """The markers, such as USER_1, that are in the one's bytes and not in the other's."""
        before, after = (set(re.findall(rb"[A-Z]{3,}_[A-Z0-9]+", data)) for data in (original, repaired))
        return before - after
