"""The settings, with the defaults and the checks that depend on the agents."""

from pathlib import Path
from typing import Any

from pydantic import field_validator

from riffd.agents import AGENTS, all_rules
from riffd.settings import RuleSettings, Settings, read_settings


class _KnownRules(RuleSettings):
    @field_validator("disabled")
    @classmethod
    def _name_rules(cls, names: list[str]) -> list[str]:
        if unknown := set(names) - {rule.name for rule in all_rules()}:
            raise ValueError(f"there is no rule {min(unknown)!r}; `riffd rules` lists them")
        return names


class _ForAgents(Settings):
    rules: _KnownRules = _KnownRules()

    @staticmethod
    def default_folders() -> list[Path]:
        return [folder for agent in AGENTS for folder in agent.folders()]


def load_settings(**flags: Any) -> Settings:
    return read_settings(_ForAgents, flags)
