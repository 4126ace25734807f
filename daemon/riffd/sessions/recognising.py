"""Tells whose a copy is that has lost its name, such as an export or the attachment of a bug report."""

import os
import re
from contextlib import suppress

from riffd.agents import AGENTS, RECOGNISED, agent_of
from riffd.errors import RiffdError
from riffd.text import UUID
from riffd.transcript.agent import Inspector
from riffd.transcript.source import BytesSource
from riffd.watch.tailer import open_file

_HEAD_BYTES = 1 << 18
_USUAL_NAME = re.compile(rf"({UUID}|agent-[\w-]+)\.jsonl")


def recognise(path: str) -> None:
    """It counts only if just one agent's checker takes the file's start for a conversation."""
    if agent_of(path) is not AGENTS[-1] or _USUAL_NAME.fullmatch(os.path.basename(path)):
        return
    with suppress(OSError, RiffdError), open_file(real := os.path.realpath(path)) as file:
        data = file.read(0, _HEAD_BYTES)
        head = BytesSource(data if len(data) == file.size else data[: data.rfind(b"\n") + 1])
        checkers = {agent: Inspector(agent, ()).read(head) for agent in AGENTS}
        owners = [
            a for a, each in checkers.items() if each.check(head).foreign is None and each.summarise(head).messages
        ]
        if len(owners) == 1 and owners[0] is not AGENTS[-1]:
            RECOGNISED.update(dict.fromkeys((path, os.path.abspath(path), real), owners[0]))
