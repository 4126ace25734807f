"""The pi agent. A session is a header and a tree of records, and a resume loads the last line and its ancestors."""

import os
import shlex
from pathlib import Path

from riffd.agents.pi import layout
from riffd.base.paths import run_in
from riffd.transcript.agent import Agent, Layout, ProjectLayout, lazy


class _Layout(Layout):
    claims = staticmethod(layout.claims)
    kind_of = staticmethod(layout.kind_of)
    session_id_of = staticmethod(layout.session_id_of)
    path_of = staticmethod(layout.path_of)
    home_of = staticmethod(layout.home_of)

    def folders(self) -> list[Path]:
        """The folder that pi currently writes to comes first."""
        return list(dict.fromkeys(filter(None, (layout.flat_folder(), layout.client_folder() / "sessions"))))

    def variables(self) -> dict[str, str]:
        flat = layout.flat_folder() if os.environ.get(layout.FLAT_FOLDER) else None
        return {layout.AGENT_FOLDER: str(layout.client_folder()), **({layout.FLAT_FOLDER: str(flat)} if flat else {})}

    def resume_command(self, path: str, project: str | None) -> str:
        """Name the session by id if possible, since pi 0.73 empties an unreadable file that it is given by path."""
        words = ["pi", "--session", self.session_id_of(path) if layout.is_named_by_pi(path) else path]
        if layout.is_named_by_pi(path) and (layout.flat_folder() or not layout.has_project_folder(path)):
            words += ["--session-dir", os.path.dirname(path)]
        return run_in(project, shlex.join(words))


class _ProjectLayout(ProjectLayout):
    project_folder_for = staticmethod(layout.project_slug)
    has_project_folder = staticmethod(layout.has_project_folder)
    project_at = staticmethod(layout.project_at)
    project_patterns = staticmethod(layout.project_patterns)


class Pi(Agent):
    name, title = "pi", "pi"
    layout = _Layout()
    projects = _ProjectLayout()
    records = lazy("riffd.agents.pi.reading:PiRecords")
    format = lazy("riffd.agents.pi.format:PiFormat")
    tools = lazy("riffd.agents.pi.tools:PiTools")
    client = lazy("riffd.agents.pi.clients:PiClient")
    writer = lazy("riffd.agents.pi.rewriting:PiWriter")
    relocation = lazy("riffd.agents.pi.rewriting:PiRelocation")
    converter = lazy("riffd.agents.pi.conversion:PiConverter")
