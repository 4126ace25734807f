"""Codex CLI: a transcript, which Codex calls a rollout, is a list of records. Other files hold byte offsets into it."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from riffd.agents.codex import layout
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.paths import run_in
from riffd.transcript.agent import Agent, Layout, ProjectLayout, lazy


class _Layout(Layout):
    claims = staticmethod(layout.claims)
    kind_of = staticmethod(layout.kind_of)
    owner_of = staticmethod(layout.owner_of)
    session_id_of = staticmethod(layout.session_id_of)
    part_id_of = staticmethod(layout.part_id_of)
    latest_of = staticmethod(layout.latest_of)
    name_of = staticmethod(layout.name_of)
    path_of = staticmethod(layout.path_of)
    home_of = staticmethod(layout.home_of)

    def folders(self) -> list[Path]:
        return [layout.client_folder() / name for name in (layout.SESSIONS, layout.ARCHIVED)]

    def variables(self) -> dict[str, str]:
        from riffd.agents.codex.configuration import DATABASE_FOLDER

        databases = {DATABASE_FOLDER: folder} if (folder := os.environ.get(DATABASE_FOLDER)) else {}
        return {"CODEX_HOME": str(layout.client_folder()), **databases}

    def resume_command(self, path: str, project: str | None) -> str:
        """Without `--cd`, a session from another machine would continue in the folder that it had on that machine."""
        return run_in(project, f"codex resume {shlex.quote(self.session_id_of(path))} --cd .")


class _ProjectLayout(ProjectLayout):
    project_folder_of = staticmethod(layout.root_of)

    def has_project_folder(self, path: str) -> bool:
        return False

    def project_at(self, path: str) -> str | None:
        from riffd.agents.codex.header import header_at

        if (header := header_at(path)) and header.cwd:
            return header.cwd
        from riffd.agents.codex import first_format

        with suppress(OSError, RiffdError), open_file(path) as file:
            return first_format.project_in(file)
        return None


class Codex(Agent):
    name, title = "codex", "Codex"
    layout = _Layout()
    projects = _ProjectLayout()
    records = lazy("riffd.agents.codex.reading:CodexRecords")
    format = lazy("riffd.agents.codex.format:CodexFormat")
    tools = lazy("riffd.agents.codex.tools:CodexTools")
    client = lazy("riffd.agents.codex.clients:CodexClient")
    writer = lazy("riffd.agents.codex.rewriting:CodexWriter")
    relocation = lazy("riffd.agents.codex.thread_settings:CodexRelocation")
    external = lazy("riffd.agents.codex.external:CodexExternalState")
    converter = lazy("riffd.agents.codex.conversion:CodexConverter")
