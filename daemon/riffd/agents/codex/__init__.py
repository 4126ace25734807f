"""Codex CLI: a rollout is a list of records, and other files hold byte offsets into it."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from riffd.agents.codex import (
    clients,
    first_format,
    forks,
    home_rules,
    layout,
    reading,
    rewriting,
    rows,
    rules,
    thread_settings,
    tools,
)
from riffd.agents.codex.checker import CodexChecker
from riffd.agents.codex.configuration import DATABASE_FOLDER, database_folder
from riffd.agents.codex.header import header_at
from riffd.agents.codex.home_checker import HomeChecker
from riffd.errors import RiffdError
from riffd.paths import run_in
from riffd.transcript import rules as common_rules
from riffd.transcript.agent import Agent, Checker, FindClient
from riffd.transcript.issues import Rule, rules_in
from riffd.watch.tailer import open_file


class Codex(Agent):
    name, title = "codex", "Codex"
    rules = rules_in(rules, home_rules, common_rules)

    claims = staticmethod(layout.claims)
    kind_of = staticmethod(layout.kind_of)
    owner_of = staticmethod(layout.owner_of)
    session_id_of = staticmethod(layout.session_id_of)
    part_id_of = staticmethod(layout.part_id_of)
    latest_of = staticmethod(layout.latest_of)
    name_of = staticmethod(layout.name_of)
    path_of = staticmethod(layout.path_of)
    project_folder_of = staticmethod(layout.root_of)
    home_of = staticmethod(layout.home_of)
    relocate = staticmethod(thread_settings.relocate)
    localise = staticmethod(thread_settings.localise)
    lock = staticmethod(clients.lock)
    outside_edits = staticmethod(rows.outside_edits)
    relocate_outside = staticmethod(rows.relocate_outside)
    apply_outside = staticmethod(rows.apply_outside)
    knock_ons = staticmethod(forks.knock_ons)
    read_record = staticmethod(reading.read_record)
    lookup_of = staticmethod(tools.lookup_of)
    output_of = staticmethod(tools.output_of)
    edited_by = staticmethod(tools.edited_by)
    keep_later_turns = staticmethod(rewriting.keep_later_turns)
    only_branch = staticmethod(rewriting.only_branch)
    as_new_session = staticmethod(rewriting.as_new_session)

    def folders(self) -> list[Path]:
        return [layout.client_folder() / name for name in (layout.SESSIONS, layout.ARCHIVED)]

    def variables(self) -> dict[str, str]:
        databases = {DATABASE_FOLDER: folder} if (folder := os.environ.get(DATABASE_FOLDER)) else {}
        return {"CODEX_HOME": str(layout.client_folder()), **databases}

    def databases(self, home: str) -> list[str]:
        return [str(path) for path in Path(database_folder(home)).glob("*.sqlite")]

    def has_project_folder(self, path: str) -> bool:
        return False

    def project_at(self, path: str) -> str | None:
        if (header := header_at(path)) and header.cwd:
            return header.cwd
        with suppress(OSError, RiffdError), open_file(path) as file:
            return first_format.project_in(file)
        return None

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return clients.find_client

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return CodexChecker([rule for rule in rules if not rule.looks_outside])

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        return HomeChecker(rules, path)

    def resume_command(self, path: str, project: str | None) -> str:
        """Without `--cd`, a session that came from another machine goes on in the folder that it had there."""
        return run_in(project, f"codex resume {shlex.quote(self.session_id_of(path))} --cd .")
