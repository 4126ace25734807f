"""pi: a session is a header and a tree of records, and a resume loads the parents of its last line."""

import os
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from riffd.agents.pi import layout, reading, rewriting, rules, tools
from riffd.agents.pi.checker import PiChecker
from riffd.agents.pi.clients import Clients
from riffd.paths import run_in
from riffd.transcript import rules as common_rules
from riffd.transcript.agent import Agent, Checker, FindClient
from riffd.transcript.issues import Rule, rules_in


class Pi(Agent):
    name, title = "pi", "pi"
    rules = rules_in(rules, common_rules)

    claims = staticmethod(layout.claims)
    kind_of = staticmethod(layout.kind_of)
    session_id_of = staticmethod(layout.session_id_of)
    path_of = staticmethod(layout.path_of)
    project_folder_for = staticmethod(layout.project_slug)
    has_project_folder = staticmethod(layout.has_project_folder)
    project_at = staticmethod(layout.project_at)
    project_patterns = staticmethod(layout.project_patterns)
    home_of = staticmethod(layout.home_of)
    read_record = staticmethod(reading.read_record)
    lookup_of = staticmethod(tools.lookup_of)
    output_of = staticmethod(tools.output_of)
    edited_by = staticmethod(tools.edited_by)
    relocate = staticmethod(rewriting.relocate)
    localise = staticmethod(rewriting.localise)
    keep_later_turns = staticmethod(rewriting.keep_later_turns)
    only_branch = staticmethod(rewriting.only_branch)
    as_new_session = staticmethod(rewriting.as_new_session)

    def folders(self) -> list[Path]:
        """The one that pi now writes to comes first."""
        return list(dict.fromkeys(filter(None, (layout.flat_folder(), layout.client_folder() / "sessions"))))

    def variables(self) -> dict[str, str]:
        flat = layout.flat_folder() if os.environ.get(layout.FLAT_FOLDER) else None
        return {layout.AGENT_FOLDER: str(layout.client_folder()), **({layout.FLAT_FOLDER: str(flat)} if flat else {})}

    def client_finder(self, watched: Sequence[Path]) -> FindClient:
        return Clients()

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return PiChecker(rules)

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        return PiChecker(rules, partial(layout.header_for, path))

    def resume_command(self, path: str, project: str | None) -> str:
        """By id where it can be, since pi 0.73 empties a file that it is given by path and cannot read."""
        words = ["pi", "--session", self.session_id_of(path) if layout.is_named_by_pi(path) else path]
        if layout.is_named_by_pi(path) and (layout.flat_folder() or not layout.has_project_folder(path)):
            words += ["--session-dir", os.path.dirname(path)]
        return run_in(project, shlex.join(words))
