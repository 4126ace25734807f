"""The subject of each agent, by its name."""

from importlib import import_module
from pathlib import Path

from riffd.agents import AGENTS

SUBJECTS = {
    agent.name: import_module(f"tests.agents.{agent.name}.subject").SUBJECT
    for agent in AGENTS
    if Path(__file__).with_name(agent.name).joinpath("subject.py").exists()
}
