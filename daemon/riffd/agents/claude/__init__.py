"""Claude Code: a transcript is a tree of records, in a folder that is named after the project."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from riffd.agents.claude import layout, moving, reading, rewriting, rules, tools
from riffd.agents.claude.checker import ClaudeChecker
from riffd.agents.claude.clients import Registry
from riffd.agents.claude.hooks import ClaudeHooks
from riffd.paths import run_in
from riffd.transcript import rules as common_rules
from riffd.transcript.agent import Agent, Checker, FindClient
from riffd.transcript.issues import Rule, rules_in
from riffd.transcript.lookups import Lookup
from riffd.transcript.records import Call


class Claude(Agent):
    name, title = "claude", "Claude Code"
    rules = rules_in(rules, common_rules)
    hooks = ClaudeHooks()

    kind_of = staticmethod(layout.kind_of)
    owner_of = staticmethod(layout.owner_of)
    side_folders = staticmethod(layout.side_folders)
    session_served_by = staticmethod(layout.session_served_by)
    shared_by = staticmethod(layout.shared_by)
    name_of = staticmethod(layout.name_of)
    path_of = staticmethod(layout.path_of)
    project_folder_of = staticmethod(layout.project_folder_of)
    project_folder_for = staticmethod(layout.project_slug)
    is_named_folder = staticmethod(layout.is_named_folder)
    home_of = staticmethod(layout.home_of)
    main_checkout_of = staticmethod(layout.main_checkout_of)
    relocate = staticmethod(moving.relocate)
    retention_seconds = staticmethod(moving.retention_seconds)
    project_patterns = staticmethod(layout.project_patterns)
    has_held_messages = staticmethod(layout.has_subagents)
    read_record = staticmethod(reading.read_record)
    output_of = staticmethod(tools.output_of)
    keep_later_turns = staticmethod(rewriting.keep_later_turns)
    only_branch = staticmethod(rewriting.only_branch)
    as_new_session = staticmethod(rewriting.as_new_session)

    def folders(self) -> list[Path]:
        return [layout.client_folder() / "projects"]

    def variables(self) -> dict[str, str]:
        return {"CLAUDE_CONFIG_DIR": str(layout.client_folder())}

    def claims(self, path: str) -> bool:
        """Its transcripts may have any name, so it comes last in the list."""
        return True

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return Registry(watched)

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return ClaudeChecker(rules)

    def lookup_of(self, call: Call, directory: str | None) -> Lookup | None:
        return tools.read_call(call.name, call.arguments, directory)

    def edited_by(self, call: Call, directory: str | None) -> str | None:
        return tools.edited_path(call.name, call.arguments, directory)

    def resume_command(self, path: str, project: str | None) -> str:
        """Older clients find a session only from its project's folder."""
        return run_in(project, f"claude --resume {shlex.quote(self.session_id_of(path))}")

    def write_samples(self) -> dict[Path, bool]:
        from riffd.agents.claude.samples import write_samples

        return write_samples(self.folders()[0])
