"""One way to write a session of any agent, in any project of a machine."""

import copy
import os
import time
from hashlib import sha256
from random import Random

from riffd.agents.claude.layout import project_slug
from tests.acting import append
from tests.agents.codex.builder import Rollout
from tests.agents.gemini.builder import Session
from tests.agents.pi.builder import Log, text
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.builder import SESSION, Transcript

_PATTERNS = {
    "claude": ".claude/projects/*/*.jsonl",
    "codex": ".codex/**/rollout-*.jsonl",
    "gemini": ".gemini/tmp/*/chats/session-*.jsonl",
    "pi": ".pi/agent/sessions/*/*.jsonl",
}


def files_of(machine, agent):
    return sorted(machine.home.path.glob(_PATTERNS[agent]))


def project(machine, name):
    (folder := machine.home.path / name).mkdir(exist_ok=True)
    return folder


class Chat:
    def __init__(self, agent, session_id=None):
        self.agent = agent
        builders = {"claude": lambda: Transcript(SESSION, cwd=PROJECT), "codex": Rollout, "gemini": Session, "pi": Log}
        self._log = builders[agent]()
        self._own_id = SESSION if agent == "claude" else self._log.id
        self.id = session_id or self._own_id

    def fork(self):
        """The same session so far. What either says from now on has other ids."""
        other = copy.deepcopy(self)
        other._log.random = Random(len(self._bytes()))
        return other

    def say(self, marker):
        log = self._log
        if self.agent == "claude":
            log.user(marker)
            log.assistant("Done.")
        elif self.agent == "codex":
            log.prompt(marker).say("Done.").end()
        else:
            log.prompt(marker)
            log.say("Done.") if self.agent == "gemini" else log.response(text("Done."))
        return self

    def _bytes(self, folder=PROJECT):
        data = self._log.data if self.agent == "gemini" else bytes(self._log)
        for old, new in ((self._own_id, self.id), (PROJECT, str(folder)), (_hash(PROJECT), _hash(str(folder)))):
            data = data.replace(old.encode(), new.encode())
        return data

    def path_in(self, machine, folder, minute=0):
        home = machine.home.path
        return {
            "claude": home / ".claude/projects" / project_slug(str(folder)) / f"{self.id}.jsonl",
            "codex": home / f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{self.id}.jsonl",
            "gemini": home / f".gemini/tmp/{folder.name}/chats/session-2026-01-01T00-{minute:02}-{self.id[:8]}.jsonl",
            "pi": home / ".pi/agent/sessions" / f"--{str(folder)[1:].replace('/', '-')}--" / f"{self.id}.jsonl",
        }[self.agent]

    def save(self, machine, folder, minute=0):
        return self.write(self.path_in(machine, folder, minute), folder, self._bytes(folder))

    def write(self, path, folder, data):
        path.parent.mkdir(parents=True, exist_ok=True)
        SUBJECTS[self.agent].agent.projects.note_project(str(path), str(folder))
        path.write_bytes(data)
        return _aged(path)

    def go_on(self, path, marker, folder=PROJECT):
        size = len(self._bytes(folder))
        append(path, self.say(marker)._bytes(folder)[size:])
        return _aged(path)


def _hash(folder):
    return sha256(folder.encode()).hexdigest()


def _aged(path):
    """An old modification time tells riffd that no client is writing."""
    os.utime(path, (time.time() - 3600,) * 2)
    return path
