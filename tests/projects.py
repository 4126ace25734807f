"""Projects as the client leaves them: a real working directory, and sessions with every kind of side file."""

import json
import os
import time
import uuid

from riffd.agents.claude.layout import project_slug
from tests.builder import turns
from tests.facade import perform


def folder_of(home, project):
    return home.projects / project_slug(str(project))


def put(path, data, age=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(data))
    if age is not None:
        os.utime(path, (time.time() - age,) * 2)
    return path


def session_in(home, project, make=turns, *, age=2 * 86400, **common):
    session = str(uuid.uuid4())
    return put(folder_of(home, project) / f"{session}.jsonl", make(session=session, cwd=str(project), **common), age)


def with_a_backup(make=turns):
    """A session that has edited a file in the subfolder `src`."""

    def made(**common):
        transcript, backup = make(**common), {"backupFileName": "0a@v1", "realParentDir": f"{common['cwd']}/src"}
        transcript.records[1:1] = [
            {"type": "file-history-delta", "trackingPath": "src/a.py", "backup": backup},
            {"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": {"src/a.py": backup}}},
        ]
        return transcript

    return made


def side_files(home, path, plan="calm-green-fox"):
    session, marker = path.stem, f"SIDE_{path.stem}".encode()
    subagent = turns(1, session=session, isSidechain=True, cwd=json.loads(path.read_text().split("\n")[0])["cwd"])
    return [
        put(path.parent / session / "subagents/agent-a1.jsonl", subagent),
        *(
            put(path.parent / session / name, marker)
            for name in ("tool-results/pdf-1/page-1.jpg", "workflows/wf_1.json", "subagents/workflows/r/journal.jsonl")
        ),
        put(path.parent / "memory/MEMORY.md", b"REMEMBER"),
        put(home.client / "file-history" / session / "0a@v1", marker),
        put(home.client / "tasks" / session / "1.json", marker),
        put(home.client / "plans" / f"{plan}.md", marker),
    ]


def tree(folder):
    """Each file's bytes, by its path below the folder."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def listed(service):
    return (await perform(service, "sessions", {}))["sessions"]


async def move(service, old, new, **options):
    return await perform(service, "move", {"old": str(old), "new": str(new), **options})


async def restore_all(service, **options):
    return await perform(service, "restore_many", {"sessions": [], "cwd": "/", **options})
