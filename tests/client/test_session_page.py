"""The commands on a session's page start the real clients, and a real client's queued prompt is on the page."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from riffd.agents import agent_named
from riffd.base.source import BytesSource
from riffd.transcript.markdown import transcript_as_markdown
from tests.agents.subjects import SUBJECTS
from tests.client.user import User
from tests.home import wait_for
from tests.resume_kit.mock_api import MockApi, Reply, script, tool_use
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = [pytest.mark.client, pytest.mark.timeout(600)]


@pytest.mark.parametrize("agent", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != "claude")) for n in SUBJECTS])
def test_each_command_on_the_page_continues_the_session(home, agent):
    with ExitStack() as stack:
        user = User(stack, Path(os.path.realpath(home.path / "user")), agent)
        through_riffd, direct = user.commands_on_the_page()
        assert user.turns_sent_by(direct, "TURN_2") == ["TURN_1", "TURN_2"]

        user.run("riffd run --once")
        user.path.unlink()
        assert user.commands_on_the_page() == [through_riffd, through_riffd.replace("resume", "restore")]
        assert user.turns_sent_by(through_riffd, "TURN_3") == ["TURN_1", "TURN_2", "TURN_3"]


@pytest.mark.parametrize("version", [pytest.param("2.1.50", marks=pytest.mark.exhaustive), CURRENT])
def test_a_prompt_that_arrives_during_a_call_is_exported_once(home, version):
    waiting = tool_use("Bash", command="touch started; until test -e go; do sleep 0.1; done")
    with MockApi(script([Reply([waiting])])) as api:
        sandbox = Sandbox(client_path(version), home.path / "sandbox", api.url)
        streaming = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")

        def transcript():
            return b"".join(path.read_bytes() for path in sandbox.transcripts.glob("*.jsonl"))

        with sandbox.start("-p", "--allowedTools", "Bash", *streaming, stdin=subprocess.PIPE) as client:

            def send(prompt):
                message = {"type": "user", "message": {"role": "user", "content": prompt}}
                client.stdin.write(json.dumps(message).encode() + b"\n")
                client.stdin.flush()

            try:
                send("FIRST")
                wait_for((sandbox.project / "started").exists, 120)
                send("SECOND")
                send("THIRD")
                wait_for(lambda: b"THIRD" in transcript(), 60)
                (sandbox.project / "go").touch()
                client.communicate(timeout=120)
            finally:
                client.kill()

    exported = "".join(transcript_as_markdown(agent_named("claude").records, BytesSource(transcript())))
    assert re.findall("FIRST|SECOND|THIRD", exported) == ["FIRST", "SECOND", "THIRD"]
