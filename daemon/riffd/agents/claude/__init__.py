"""Claude Code: a transcript is a tree of records, in a folder that is named after the project."""

import shlex
from pathlib import Path

from riffd.agents.claude import layout
from riffd.base.paths import run_in
from riffd.transcript.agent import Agent, Layout, ProjectLayout, lazy


class _Layout(Layout):
    kind_of = staticmethod(layout.kind_of)
    owner_of = staticmethod(layout.owner_of)
    side_folders = staticmethod(layout.side_folders)
    session_served_by = staticmethod(layout.session_served_by)
    shared_by = staticmethod(layout.shared_by)
    name_of = staticmethod(layout.name_of)
    path_of = staticmethod(layout.path_of)
    home_of = staticmethod(layout.home_of)
    has_held_messages = staticmethod(layout.has_subagents)

    def folders(self) -> list[Path]:
        return [layout.client_folder() / "projects"]

    def variables(self) -> dict[str, str]:
        return {"CLAUDE_CONFIG_DIR": str(layout.client_folder())}

    def claims(self, path: str) -> bool:
        """A Claude Code transcript can have any name, so this agent comes last in `AGENTS`."""
        return True

    def resume_command(self, path: str, project: str | None) -> str:
        """The command runs in the project's folder, because older clients find a session only from there."""
        return run_in(project, f"claude --resume {shlex.quote(self.session_id_of(path))}")


class _ProjectLayout(ProjectLayout):
    is_named_folder = staticmethod(layout.is_named_folder)
    project_folder_of = staticmethod(layout.project_folder_of)
    project_folder_for = staticmethod(layout.project_slug)
    main_checkout_of = staticmethod(layout.main_checkout_of)
    project_patterns = staticmethod(layout.project_patterns)


class Claude(Agent):
    name, title = "claude", "Claude Code"
    layout = _Layout()
    projects = _ProjectLayout()
    records = lazy("riffd.agents.claude.reading:ClaudeRecords")
    format = lazy("riffd.agents.claude.format:ClaudeFormat")
    tools = lazy("riffd.agents.claude.tools:ClaudeTools")
    client = lazy("riffd.agents.claude.clients:ClaudeClient")
    writer = lazy("riffd.agents.claude.rewriting:ClaudeWriter")
    relocation = lazy("riffd.agents.claude.moving:ClaudeRelocation")
    converter = lazy("riffd.agents.claude.conversion:ClaudeConverter")
