"""An appended line is decoded once by its agent's checker, and once for all views."""

import itertools
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from riffd.api.client import NoDaemonError
from tests import builder as claude
from tests.acting import append
from tests.agents.codex import builder as codex
from tests.agents.gemini import builder as gemini
from tests.agents.pi import builder as pi
from tests.agents.subjects import SUBJECTS
from tests.home import Daemon, wait_for

BUILDERS = {"claude": claude, "codex": codex, "gemini": gemini, "pi": pi}


def with_turns(agent, count):
    session = BUILDERS[agent].turns(count)
    return session.data if agent == "gemini" else bytes(session)


def marked(lines):
    """Gives each line a marker of its own, inside a text of the conversation."""
    numbers = itertools.count()
    return [
        re.sub(rb"\b(?=(USER|SAY|OUT|DONE)_)", lambda _: b"COUNTED_%d " % next(numbers), line, count=1)
        for line in lines
    ]


@pytest.mark.slow
@pytest.mark.parametrize("agent", BUILDERS)
def test_an_appended_line_is_decoded_at_most_twice(home, agent):
    ends = [with_turns(agent, count).count(b"\n") for count in range(2, 6)]
    lines, half = with_turns(agent, 5).splitlines(keepends=True), ends[0]
    path = SUBJECTS[agent].place(home.path, b"".join(lines[:half]))
    path.touch()
    script = Path(__file__).with_name("counting_daemon.py")
    variables = {"RIFFD_QUIET_SECONDS": 600, "RIFFD_MODE": "observe"}
    process = home.spawn([sys.executable, "-P", script, "run"], variables, stdout=subprocess.PIPE, text=True)
    daemon = Daemon(process, None)

    def is_level():
        with suppress(NoDaemonError):
            stored = daemon.query("SELECT VALUE sync.offset FROM session")
            return stored == [path.stat().st_size] and daemon.ask("search", query="USER")["searched"]

    wait_for(is_level)
    appended = marked(lines[half:])
    for start, end in itertools.pairwise(ends):
        append(path, b"".join(appended[start - half : end - half]))
        wait_for(is_level)
    assert daemon.ask("search", query="COUNTED_0")["total"] == 1
    process.kill()

    decodes = [line.split() for line in process.stdout]
    counts = Counter(marker for marker, _ in decodes)
    assert counts.keys() == set(re.findall(r"COUNTED_\d+", b"".join(appended).decode()))
    assert max(counts.values()) == 2, "\n".join(
        f"{n} {place}" for place, n in Counter(each[1] for each in decodes).items()
    )
