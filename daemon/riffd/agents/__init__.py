"""The agents that riffd knows. This is the only import of an agent's folder."""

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
"""The last claims every file that is left."""


RECOGNISED: dict[str, Agent] = {}
"""The files that the user has named, and whose content tells another agent than their name does."""


def agent_of(path: str) -> Agent:
    return RECOGNISED.get(path) or _claimant(path)


@lru_cache(1 << 15)
def _claimant(path: str) -> Agent:
    """It is asked dozens of times whenever a file is followed."""
    return next(agent for agent in AGENTS if agent.layout.claims(path))


def agent_named(name: str) -> Agent:
    if agent := next((agent for agent in AGENTS if name.lower() in (agent.name, agent.title.lower())), None):
        return agent
    raise RiffdError(f"there is no agent {name!r}; riffd knows {', '.join(sorted(agent.name for agent in AGENTS))}")


def is_of(agent: str | None, path: str) -> bool:
    """Whether a file passes `--agent`."""
    return agent is None or agent == agent_of(path).name


def agent_hooks() -> "Hooks":
    return next(agent.client.hooks for agent in AGENTS if agent.client.hooks is not None)


def all_rules() -> list[Rule]:
    return sorted(
        {rule for agent in AGENTS for rule in agent.format.rules if not rule.on_request}, key=lambda r: r.name
    )


class RuleBook(NamedTuple):
    """The rules that the settings leave on."""

    disabled: Collection[str] = ()

    @classmethod
    def build(cls, app: App) -> "RuleBook":
        return cls(app.settings.rules.disabled)

    def inspector(self, path: str, *, on_request: bool = False) -> Inspector:
        agent = agent_of(path)
        rules = (rule for rule in agent.format.rules if rule.name not in self.disabled)
        return Inspector(agent, [rule for rule in rules if on_request or not rule.on_request], path)
