"""The agents that riffd supports. No other module imports from an agent's folder."""

import shutil
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from riffd.agents.claude import Claude
from riffd.agents.codex import Codex
from riffd.agents.gemini import Gemini
from riffd.agents.pi import Pi
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.transcript.agent import Agent, Inspector
from riffd.transcript.issues import Rule

if TYPE_CHECKING:
    from riffd.transcript.client import Hooks

AGENTS: list[Agent] = [Gemini(), Codex(), Pi(), Claude()]
"""The first agent that claims a file gets it. Claude Code claims every file, so it comes last."""


AGENT_OVERRIDES: dict[str, Agent] = {}
"""The agent of each file that the user named explicitly and whose name suggests the wrong agent."""


def agent_of(path: str) -> Agent:
    return AGENT_OVERRIDES.get(path) or _claimant(path)


@lru_cache(1 << 15)
def _claimant(path: str) -> Agent:
    """The result is cached, because following a file calls this dozens of times."""
    return next(agent for agent in AGENTS if agent.layout.claims(path))


def id_in_name(path: str) -> str:
    """Return as much of the session's id as the file's name holds."""
    return _id_in_name(AGENT_OVERRIDES.get(path) or _claimant(path), path)


@lru_cache(1 << 15)
def _id_in_name(agent: Agent, path: str) -> str:
    """The result is cached, because each list of sessions needs it for every file."""
    return agent.layout.session_id_of(path)


def agent_named(name: str) -> Agent:
    if agent := next((agent for agent in AGENTS if name.lower() in (agent.name, agent.title.lower())), None):
        return agent
    raise RiffdError(f"there is no agent {name!r}; riffd knows {', '.join(sorted(agent.name for agent in AGENTS))}")


def other_installed_agents(name: str) -> list[Agent]:
    """A command calls this, because the daemon's PATH is not the user's."""
    return [agent for agent in AGENTS if agent.name != name and agent.converter and shutil.which(agent.program)]


def matches_agent_filter(agent: str | None, path: str) -> bool:
    """Return whether a file passes the `--agent` filter."""
    return agent is None or agent == agent_of(path).name


def agent_hooks() -> "Hooks":
    return next(agent.client.hooks for agent in AGENTS if agent.client.hooks is not None)


def all_rules() -> list[Rule]:
    return sorted(
        {rule for agent in AGENTS for rule in agent.format.rules if not rule.on_request}, key=lambda r: r.name
    )


class EnabledRules(NamedTuple):
    """Selects the rules that are not disabled in the settings."""

    disabled: Collection[str] = ()

    @classmethod
    def build(cls, app: App) -> "EnabledRules":
        return cls(app.settings.rules.disabled)

    def inspector(self, path: str, *, on_request: bool = False) -> Inspector:
        return self.inspector_of(agent_of(path), on_request=on_request)._replace(path=path)

    def inspector_of(self, agent: Agent, *, on_request: bool = False) -> Inspector:
        rules = [rule for rule in agent.format.rules if on_request or not rule.on_request]
        return Inspector(agent, [rule for rule in rules if rule.name not in self.disabled] if self.disabled else rules)
