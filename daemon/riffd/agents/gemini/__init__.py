"""Gemini CLI: a transcript is a log of operations on a list of messages, or in the old format the list itself."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from riffd.agents.gemini import header, identity, layout, reading, rules, sweep, tools
from riffd.agents.gemini.checker import GeminiChecker
from riffd.agents.gemini.clients import Clients
from riffd.agents.gemini.rules import doomed_twin
from riffd.paths import run_in
from riffd.transcript import rules as common_rules
from riffd.transcript.agent import Agent, Checker, FindClient
from riffd.transcript.issues import Issue, Rule, rules_in
from riffd.transcript.outside import OutsideEdit
from riffd.transcript.reading import RecordReader
from riffd.transcript.source import Patched


class Gemini(Agent):
    name, title = "gemini", "Gemini CLI"
    rules = rules_in(rules, common_rules)
    writes_before_a_prompt = True
    shortens_ids = True
    spells_project_in_folder = False

    claims = staticmethod(layout.claims)
    kind_of = staticmethod(layout.kind_of)
    owner_of = staticmethod(layout.owner_of)
    session_id_of = staticmethod(layout.session_id_of)
    has_short_id = staticmethod(layout.has_short_id)
    whole_id_in = staticmethod(header.whole_id_in)
    whole_id_at = staticmethod(header.whole_id_at)
    began_in_its_project = staticmethod(layout.began_in_its_project)
    parent_id_of = staticmethod(layout.whole_parent_id_of)
    distinct_path = staticmethod(layout.distinct_path)
    plain_name = staticmethod(layout.plain_name)
    latest_of = staticmethod(identity.latest_of)
    name_of = staticmethod(layout.name_of)
    project_folder_of = staticmethod(layout.project_folder_of)
    project_folder_for = staticmethod(layout.project_folder_for)
    project_at = staticmethod(layout.project_at)
    note_project = staticmethod(layout.note_project)
    project_patterns = staticmethod(layout.project_patterns)
    home_of = staticmethod(layout.home_of)
    retention_seconds = staticmethod(sweep.retention_seconds)
    renew = staticmethod(sweep.renew)
    apply_outside = staticmethod(sweep.rename)
    read_record = staticmethod(reading.read_record)
    lookup_of = staticmethod(tools.lookup_of)
    edited_by = staticmethod(tools.edited_by)
    as_new_session = staticmethod(identity.as_new_session)

    def folders(self) -> list[Path]:
        return list(map(Path, layout.projects_folders()))

    def variables(self) -> dict[str, str]:
        return {"GEMINI_CLI_HOME": layout.home()}

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return Clients()

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return GeminiChecker(rules)

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        return GeminiChecker(rules, os.path.abspath(path))

    def reader(self) -> RecordReader:
        return reading.Reader()

    def outside_edits(self, path: str, result: Patched, fixed: Sequence[Issue]) -> list[OutsideEdit]:
        return sweep.setting_aside(path, result) if any(i.rule == doomed_twin.RULE.name for i in fixed) else []

    def resume_command(self, path: str, project: str | None) -> str:
        """The client finds a session only from its project's folder, and only by its whole id."""
        command = f"gemini --resume {shlex.quote(identity.whole_id_of(path) or layout.session_id_of(path))}"
        return run_in(project, command)
