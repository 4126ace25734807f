"""Which agents are watched, and since when, so that `status` can say which are new."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self

import msgspec

from riffd.agents import AGENTS
from riffd.base import durable
from riffd.base.app import App
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.scope import Scope
from riffd.transcript.agent import Agent

_NEW_FOR_SECONDS = 7 * 86400
_FROM_THE_START = 0.0

WatchState = Literal["watched", "not installed", "not in `watch`", "off"]


class AgentState(NamedTuple):
    agent: Agent
    state: WatchState
    sessions: int
    is_new: bool


class Roster:
    """The roster's file only tells which agents are new, so losing it affects nothing else."""

    def __init__(self, path: Path, scope: Scope, catalog: Catalog) -> None:
        self._path, self._scope = path, scope
        try:
            self._since = self._saved = msgspec.json.decode(path.read_bytes(), type=dict[str, float])
        except (OSError, msgspec.DecodeError):
            # If sessions are archived, this is an upgrade, and the agents without sessions count as new.
            known = {entry.agent for entry in catalog.sessions() if entry.held_messages} or self._watched()
            self._since, self._saved = {agent.name: _FROM_THE_START for agent in known}, {}

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.get(DataFolder).path / "agents.json", app.get(Scope), app.get(Catalog))

    def note(self) -> None:
        self._since = {agent.name: time.time() for agent in self._watched()} | self._since
        if self._since != self._saved:
            with suppress(OSError):
                durable.write_durably(self._path, [msgspec.json.encode(self._since)])
                self._saved = self._since

    def agent_states(self, listed: list[Entry]) -> list[AgentState]:
        sessions, now = Counter(entry.agent for entry in listed if not entry.is_subagent), time.time()
        agent_states = []
        for agent in sorted(AGENTS, key=lambda agent: agent.name):
            state = self._state(agent)
            is_new = state == "watched" and now - self._since.get(agent.name, now) < _NEW_FOR_SECONDS
            agent_states.append(AgentState(agent, state, sessions[agent], is_new))
        return agent_states

    def _watched(self) -> set[Agent]:
        return {agent for agent in AGENTS if self._state(agent) == "watched"}

    def _state(self, agent: Agent) -> WatchState:
        if agent.name in self._scope.disabled:
            return "off"
        if Path(self._scope.watched_for(agent)) not in agent.layout.folders():
            return "watched"
        if not any(folder.exists() for folder in agent.layout.folders()):
            return "not installed"
        return "watched" if self._scope.watches(agent) else "not in `watch`"
