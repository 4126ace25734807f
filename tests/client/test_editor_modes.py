"""Each real client, started as an editor starts it: in one folder, with a session of another project open."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.acting import fix
from tests.agents.subject import LATEST
from tests.agents.subjects import SUBJECTS
from tests.home import Home
from tests.projects import move
from tests.resume_kit.mock_api import MockApi
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = [pytest.mark.client, pytest.mark.timeout(600)]


@contextmanager
def held_from_elsewhere(name, client, project, path, monkeypatch):
    """`hold` starts the process in the project, so its working directory is replaced here."""
    popen = subprocess.Popen
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda *a, **options: popen(*a, **options | {"cwd": client.home}))
        session = str(path) if name == "pi" else SUBJECTS[name].agent.layout.session_id_of(str(path))
        with client.hold(project, session) as say:
            patch.undo()
            yield say


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param(subject.name, version, marks=[pytest.mark.exhaustive] * (version != subject.versions[-1]))
        for subject in SUBJECTS.values()
        for version in subject.versions
    ],
)
async def test_an_open_session_is_neither_repaired_nor_moved(home, start_service, monkeypatch, name, version):
    (project := home.path / "app").mkdir()
    with SUBJECTS[name].client(home.path, version) as client:
        client.say(project, "TURN_1")
        client.say(project, "TURN_2", LATEST)
        (path,) = client.transcripts()
        service = await start_service()
        with held_from_elsewhere(name, client, project, path, monkeypatch) as say:
            assert (await move(service, project, home.path / "shop"))["moved"] == []
            assert say("TURN_3").accepted
            assert b"TURN_3" in path.read_bytes()
            path.write_bytes(damaged := SUBJECTS[name].damage(path.read_bytes()))
            assert (await fix(service, path))["repairs"] == []
            assert path.read_bytes() == damaged
        assert len((await fix(service, path))["repairs"]) == 1


def test_a_session_that_claude_code_serves_to_its_sdk_is_not_moved(home):
    with MockApi() as api:
        sandbox = Sandbox(client_path(CURRENT), home.path, api.url)
        sandbox.run("-p", "TURN_1")
        (path,) = sandbox.transcripts.glob("*.jsonl")
        project, sandbox.project = sandbox.project, sandbox.home
        streaming = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
        with sandbox.start("-p", *streaming, "--resume", path.stem, stdin=subprocess.PIPE) as process:
            prompt = {"type": "user", "message": {"role": "user", "content": "TURN_2"}}
            process.stdin.write(json.dumps(prompt).encode() + b"\n")
            process.stdin.flush()
            assert any(json.loads(line)["type"] == "result" for line in process.stdout)
            moved = Home(sandbox.home).riffd("move", project, sandbox.home / "shop")
            process.communicate(timeout=60)
    assert f"pid {process.pid}" in moved.out
    assert path.exists()
