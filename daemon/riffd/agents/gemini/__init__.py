"""The Gemini CLI agent. A transcript is a log of operations on a list of messages, or formerly the list itself."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from riffd.agents.gemini import header, layout
from riffd.base.paths import run_in
from riffd.transcript.agent import Agent, Layout, ProjectLayout, ShortIds, lazy


class _Layout(Layout):
    claims = staticmethod(layout.claims)
    kind_of = staticmethod(layout.kind_of)
    owner_of = staticmethod(layout.owner_of)
    session_id_of = staticmethod(layout.session_id_of)
    name_of = staticmethod(layout.name_of)
    home_of = staticmethod(layout.home_of)

    def folders(self) -> list[Path]:
        return list(map(Path, layout.projects_folders()))

    def variables(self) -> dict[str, str]:
        return {"GEMINI_CLI_HOME": layout.home()}

    def latest_of(self, paths: Sequence[str]) -> list[str]:
        if len({os.path.basename(path) for path in paths}) == 1:
            return list(paths)
        from riffd.agents.gemini import identity

        return identity.latest_of(paths)

    def resumed_file_of(self, path: str) -> str:
        from riffd.agents.gemini import session_files

        return session_files.resumed_file_of(path)

    def resume_command(self, path: str, project: str | None) -> str:
        """The client finds a session only from its project's folder, and only by its whole id."""
        if (session_id := header.only_session_id_at(path)) is None:
            from riffd.agents.gemini import identity

            session_id = identity.whole_id_of(path) or layout.session_id_of(path)
        return run_in(project, f"gemini --resume {shlex.quote(session_id)}")


class _ProjectLayout(ProjectLayout):
    spells_project_in_folder = False
    project_folder_of = staticmethod(layout.project_folder_of)
    project_folder_for = staticmethod(layout.project_folder_for)
    project_at = staticmethod(layout.project_at)
    note_project = staticmethod(layout.note_project)
    project_patterns = staticmethod(layout.project_patterns)


class _ShortIds(ShortIds):
    are_used = True
    has_short_id = staticmethod(layout.has_short_id)
    whole_id_in = staticmethod(header.whole_id_in)
    whole_id_at = staticmethod(header.whole_id_at)
    began_in_its_project = staticmethod(layout.began_in_its_project)
    parent_id_of = staticmethod(layout.whole_parent_id_of)
    distinct_path = staticmethod(layout.distinct_path)
    plain_name = staticmethod(layout.plain_name)


class Gemini(Agent):
    name, title = "gemini", "Gemini CLI"
    layout = _Layout()
    projects = _ProjectLayout()
    short_ids = _ShortIds()
    records = lazy("riffd.agents.gemini.reading:GeminiRecords")
    format = lazy("riffd.agents.gemini.format:GeminiFormat")
    tools = lazy("riffd.agents.gemini.tools:GeminiTools")
    client = lazy("riffd.agents.gemini.clients:GeminiClient")
    writer = lazy("riffd.agents.gemini.identity:GeminiWriter")
    relocation = lazy("riffd.agents.gemini.sweep:GeminiRelocation")
    external = lazy("riffd.agents.gemini.external:GeminiExternalState")
    converter = lazy("riffd.agents.gemini.conversion:GeminiConverter")
