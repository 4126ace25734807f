"""The real client goes on with a session that riffd has moved or restored."""

import json
import os
import time

import pytest

from tests.home import Home
from tests.resume_kit.mock_api import MockApi, Reply, is_conversation, script, text, tool_use
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client


class Checkpointing(Sandbox):
    def command(self, *arguments):
        env, empty, *rest = super().command(*arguments)
        return [env, empty, "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING=1", *rest]


class WithANamedFolder(Sandbox):
    def command(self, *arguments):
        env, empty, *rest = super().command(*arguments)
        return [env, empty, "CLAUDE_CODE_PROJECT_DIR_NAME=work", *rest]


def sent_on_continuing(sandbox, api):
    sandbox.run("-p", "--continue", "GO_ON")
    return json.dumps([each.body for each in api.exchanges if is_conversation(each.body)][-1])


def rename_project(sandbox):
    old, sandbox.project = sandbox.project, sandbox.project.rename(sandbox.home / "my shop")
    return old


@pytest.mark.parametrize("version", ["2.1.50", CURRENT])
@pytest.mark.parametrize("moved", [False, True])
def test_continue_sends_the_whole_conversation_only_after_a_move(home, version, moved):
    with MockApi(script([Reply([text("SAY_1")]), Reply([text("SAY_2")])])) as api:
        sandbox = Sandbox(client_path(version), home.path, api.url)
        sandbox.run("-p", "USER_1")
        sandbox.run("-p", "--continue", "USER_2")
        old = rename_project(sandbox)
        if moved:
            assert Home(sandbox.home).riffd("move", old, sandbox.project).code == 0
        sent = sent_on_continuing(sandbox, api)
    assert [marker in sent for marker in ("USER_1", "SAY_1", "USER_2", "SAY_2")] == [moved] * 4


@pytest.mark.parametrize("how", ["move", "restore"])
def test_continue_finds_a_session_in_the_folder_that_a_variable_names(home, how):
    """riffd itself runs without the variable."""
    with MockApi() as api:
        sandbox = WithANamedFolder(client_path(CURRENT), home.path, api.url)
        riffd = Home(sandbox.home).riffd
        sandbox.run("-p", "USER_1")
        (transcript,) = sandbox.config.glob("projects/work/*.jsonl")
        riffd("run", "--once")
        old = rename_project(sandbox)
        if how == "move":
            assert riffd("move", old, sandbox.project).code == 0
        else:
            transcript.unlink()
            assert riffd("restore", transcript.stem, "--to", sandbox.project).code == 0
        assert "USER_1" in sent_on_continuing(sandbox, api)


@pytest.mark.parametrize("how", ["move", "purge and restore", "purge and restore elsewhere"])
def test_rewinding_and_the_memory_work(home, how):
    file = str(home.path / "home/app/src/a.txt")
    edits = [Reply([tool_use("Read", file_path=file)]), Reply([tool_use("Write", file_path=file, content="EDITED")])]
    with MockApi(script([*edits, Reply([text("SAY_1")])])) as api:
        sandbox = Checkpointing(client_path(CURRENT), home.path, api.url)
        riffd = Home(sandbox.home).riffd
        for path, content in (
            (sandbox.project / "src/a.txt", "FIRST"),
            (sandbox.transcripts / "memory/MEMORY.md", "NOTED"),
        ):
            path.parent.mkdir()
            path.write_text(content)
        sandbox.run("-p", "--permission-mode", "acceptEdits", "USER_1")
        sandbox.run("-p", "--continue", "USER_2")
        (transcript,) = sandbox.transcripts.glob("*.jsonl")
        prompt = next(r["uuid"] for r in map(json.loads, transcript.read_text().splitlines()) if r["type"] == "user")
        if how == "move":
            assert riffd("move", rename_project(sandbox), sandbox.project).code == 0
        else:
            riffd("run", "--once")
            sandbox.run("purge", "--yes", str(sandbox.project))
            assert not list(sandbox.config.glob("projects/*/*")) + list(sandbox.config.glob("file-history/*"))
            if how.endswith("elsewhere"):
                rename_project(sandbox)
            assert riffd("restore", "--all", "--to", sandbox.project).code == 0
        sent = sent_on_continuing(sandbox, api)
        assert (sandbox.project / "src/a.txt").read_text() == "EDITED"
        sandbox.run("-p", "--resume", transcript.stem, "--rewind-files", prompt)
    assert [marker for marker in ("USER_1", "SAY_1", "USER_2", "NOTED") if marker not in sent] == []
    assert (sandbox.project / "src/a.txt").read_text() == "FIRST"


def test_a_restored_old_session_survives_the_sweep_and_does_not_displace_todays(home):
    with MockApi() as api:
        sandbox = Sandbox(client_path("2.0.35"), home.path, api.url)
        riffd = Home(sandbox.home).riffd
        sandbox.run("-p", "LONG_AGO")
        (old,) = (path for path in sandbox.transcripts.glob("*.jsonl") if b"LONG_AGO" in path.read_bytes())
        os.utime(old, (time.time() - 40 * 86400,) * 2)
        riffd("run", "--once")
        sandbox.run("-p", "TODAY")
        assert not old.exists()
        riffd("restore", old.stem)
        sent = sent_on_continuing(sandbox, api)
    assert "TODAY" in sent
    assert "LONG_AGO" not in sent
    assert old.exists()
