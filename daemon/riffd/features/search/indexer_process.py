"""Indexes a large backlog in a child process, which uses another core at low priority.

The child has the index open from its first batch until its input ends, so the parent must close its own tables first.
Each request and each reply is one line of JSON.
"""

import os
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from riffd.agents import AGENT_OVERRIDES, agent_named
from riffd.base.build import BUILD
from riffd.features.search.indexing import Indexer, IndexingResult, IndexingTask
from riffd.features.search.tables import IndexTables
from riffd.storage.version_files import VersionFiles
from riffd.views.decoder import Decoder

_NICENESS = 10


class IndexerProcess:
    """Its methods block, so call them in a thread."""

    def __init__(self, index: Path, archive: Path) -> None:
        command = [sys.executable, "-P", "-m", __name__, BUILD, str(index), str(archive)]
        # Its error messages could quote what it was indexing.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def index(self, tasks: Sequence[IndexingTask]) -> list[IndexingResult] | None:
        """Indexes and commits the tasks. Returns None if the process has failed, for any reason."""
        assert self._process.stdin
        assert self._process.stdout
        agents = {task.entry.path: task.entry.agent.name for task in tasks}
        with suppress(OSError, UnicodeError, msgspec.DecodeError):
            self._process.stdin.write(msgspec.json.encode((tasks, agents)) + b"\n")
            self._process.stdin.flush()
            return msgspec.json.decode(self._process.stdout.readline(), type=list[IndexingResult])
        return None

    def stop(self) -> None:
        self._process.communicate()


def _serve(tables: IndexTables, indexer: Indexer) -> None:
    for line in sys.stdin.buffer:
        tasks, agents = msgspec.json.decode(line, type=tuple[list[IndexingTask], dict[str, str]])
        AGENT_OVERRIDES.clear()
        AGENT_OVERRIDES.update({path: agent_named(name) for path, name in agents.items()})
        results = [indexer.index(tables, task) for task in tasks]
        tables.commit()
        sys.stdout.buffer.write(msgspec.json.encode(results) + b"\n")
        sys.stdout.buffer.flush()


def main(build: str, index: Path, archive: Path) -> None:
    if build != BUILD:  # riffd was upgraded under the running daemon.
        return
    for number in (signal.SIGINT, signal.SIGTERM):  # The daemon gets these too, and then ends the input.
        signal.signal(number, signal.SIG_IGN)
    os.nice(_NICENESS)
    if tables := IndexTables.load(sqlite3.connect(f"{index.absolute().as_uri()}?mode=rw", uri=True)):
        with closing(tables):
            _serve(tables, Indexer(Decoder(VersionFiles(archive))))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
