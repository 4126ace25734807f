"""Loads the settings, with the defaults and the validation that depend on the agents."""

from pathlib import Path
from typing import Any

from pydantic import field_validator

from riffd.agents import AGENTS, agent_named, all_rules
from riffd.base.errors import RiffdError
from riffd.base.settings import AgentSettings, RuleSettings, Settings, read_settings


class _KnownRules(RuleSettings):
    @field_validator("disabled")
    @classmethod
    def _name_rules(cls, names: list[str]) -> list[str]:
        if unknown := set(names) - {rule.name for rule in all_rules()}:
            raise ValueError(f"there is no rule {min(unknown)!r}; `riffd rules` lists them")
        return names


class _KnownAgents(AgentSettings):
    @field_validator("disabled")
    @classmethod
    def _name_agents(cls, names: list[str]) -> list[str]:
        try:
            names = [agent_named(name).name for name in names]
        except RiffdError as error:
            raise ValueError(str(error)) from None
        if len(set(names)) == len(AGENTS):
            raise ValueError("it leaves no agent to watch")
        return names


class _ForAgents(Settings):
    agents: _KnownAgents = _KnownAgents()
    rules: _KnownRules = _KnownRules()

    @staticmethod
    def default_folders(agents: AgentSettings) -> list[Path]:
        return [
            folder
            for agent in reversed(AGENTS)
            if agent.name not in agents.disabled
            for folder in agent.layout.folders()
        ]


def load_settings(**flags: Any) -> Settings:
    return read_settings(_ForAgents, flags)
