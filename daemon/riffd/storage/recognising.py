"""Recognises a session and its agent where the file's name or its content alone is not enough."""

import os
import re
from contextlib import suppress

from riffd.agents import AGENT_OVERRIDES, AGENTS, agent_of
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import BytesSource
from riffd.base.text import UUID
from riffd.transcript.agent import Inspector
from riffd.transcript.skimming import Skimmed

_HEAD_BYTES = 1 << 18
_USUAL_NAME = re.compile(rf"({UUID}|agent-[\w-]+)\.jsonl")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def is_saved_session(path: str, skimmed: Skimmed) -> bool:
    """Whether an agent saved the file as a session, although its checker cannot read it.

    If the name has the agent's own prefix and a date, any JSON content is enough. Any program may name a file with a
    bare id, so then the content has to hold that id or a message.
    """
    agent, name = agent_of(path), os.path.basename(path)
    if agent is not AGENTS[-1] and _DATE.search(name):
        return skimmed.has_records
    is_named_as_one = _USUAL_NAME.fullmatch(name) is not None or agent.layout.owner_of(path) is not None
    return is_named_as_one and (skimmed.has_messages or agent.layout.session_id_of(path) in skimmed.strings)


def recognise(path: str) -> None:
    """Find the agent of a copy that has lost its name, such as an export or the attachment of a bug report.

    The result is recorded only if exactly one agent's checker accepts the start of the file as a conversation.
    """
    if agent_of(path) is not AGENTS[-1] or _USUAL_NAME.fullmatch(os.path.basename(path)):
        return
    with suppress(OSError, RiffdError), open_file(real := os.path.realpath(path)) as file:
        data = file.read(0, _HEAD_BYTES)
        head = BytesSource(data if len(data) == file.size else data[: data.rfind(b"\n") + 1])
        checkers = {agent: Inspector(agent, ()).read(head) for agent in AGENTS}
        reports = {agent: checker.check(head) for agent, checker in checkers.items()}
        readable = (agent for agent, report in reports.items() if report.foreign is None or report.is_obsolete)
        owners = [agent for agent in readable if checkers[agent].summarise(head).messages]
        if len(owners) == 1 and owners[0] is not AGENTS[-1]:
            AGENT_OVERRIDES.update(dict.fromkeys((path, os.path.abspath(path), real), owners[0]))
