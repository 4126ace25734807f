"""The commands on a session's page start the real clients, and a real client's queued prompt is on the page."""

import html
import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from riffd.agents import agent_named
from riffd.base.source import BytesSource
from riffd.transcript.markdown import transcript_as_markdown
from tests.agents.subjects import SUBJECTS
from tests.home import RIFFD, wait_for
from tests.resume_kit.codex.client import MODEL
from tests.resume_kit.mock_api import MockApi, Reply, script, tool_use
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = [pytest.mark.client, pytest.mark.timeout(600)]


class User:
    """Has a session of one turn, and a shell whose PATH holds riffd and the client."""

    def __init__(self, stack, root, agent, prompt="TURN_1"):
        self.agent = agent
        if agent == "claude":
            self.api = stack.enter_context(MockApi())
            client = Sandbox(client_path(CURRENT), root, self.api.url)
            self.project = client.project
            assert client.run("-p", prompt, timeout=180).exit_code == 0
            (self.path,) = client.transcripts.glob("*.jsonl")
        else:
            client = stack.enter_context(SUBJECTS[agent].client(root / "home", SUBJECTS[agent].versions[-1]))
            self.api, self.project = client.api, client.home / "my app"
            self.project.mkdir()
            assert client.say(self.project, prompt).accepted
            (self.path,) = client.transcripts()
        if agent == "codex":
            with (client.config / "config.toml").open("a") as settings:
                settings.write(f'\n[projects."{self.project}"]\ntrust_level = "trusted"\n')
                settings.write(f'[notice.model_migrations]\n"{MODEL}" = "gpt-6-sol"\n')  # Or it offers that model.
        own = client.environment if agent == "pi" else dict(each.split("=", 1) for each in client.command()[2:-1])
        (programs := root / "bin").mkdir()
        (programs / agent).symlink_to(client.modules / ".bin/pi" if agent == "pi" else client.client)
        (programs / "riffd").symlink_to(RIFFD)
        environment = {**own, "PATH": f"{programs}:{own['PATH']}", "RIFFD_QUIET_SECONDS": "0", "TERM": "xterm"}
        self.shell = {"shell": True, "cwd": client.home, "env": environment}

    def run(self, command):
        return subprocess.run(command, **self.shell, capture_output=True, text=True, check=True).stdout

    def commands_on_the_page(self):
        self.run("riffd run --once")
        [session] = json.loads(self.run("riffd sessions --json"))["sessions"]
        with subprocess.Popen("exec riffd dashboard --no-open --port 0", **self.shell, stdout=subprocess.PIPE) as site:
            try:
                url = site.stdout.readline().decode().strip().replace("/?", f"/sessions/{session['id']}?")
                page = httpx.get(url, timeout=120, trust_env=False).text
            finally:
                site.terminate()
        shown = re.findall(r'<div class="command"><code>(.*?)</code>', page)
        return [html.unescape(re.sub("<.*?>", "", each)) for each in shown]

    def turns_sent_by(self, command, prompt):
        """Only a prompt is added to the command. Codex has no print mode for `resume`, so it runs on a terminal."""
        command += " --" * command.startswith("riffd") + (f" {prompt}" if self.agent == "codex" else f" -p {prompt}")
        if self.agent == "codex":
            with self._on_a_terminal(command) as read_screen:
                deadline, screen = time.monotonic() + 120, b""
                while not (self.path.exists() and prompt in self.path.read_text().rpartition('"task_complete"')[0]):
                    screen += read_screen()
                    assert time.monotonic() < deadline, re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", " ", screen.decode())
        else:
            subprocess.run(command, **self.shell, stdin=subprocess.DEVNULL, check=True)
        sent = (dict.fromkeys(re.findall(r"TURN_\d", json.dumps(each.body))) for each in self.api.exchanges)
        return max((list(each) for each in sent if prompt in each), key=len)

    @contextmanager
    def _on_a_terminal(self, command):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))

        def read_screen():
            data = os.read(ours, 1 << 16) if select.select([ours], [], [], 0.2)[0] else b""
            if b"\x1b[6n" in data:  # The client asks where the cursor is, and what kind of terminal this is.
                os.write(ours, b"\x1b[1;1R")
            if b"\x1b[c" in data:
                os.write(ours, b"\x1b[?62c")
            return data

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(command, **self.shell, **streams, start_new_session=True) as process:
            try:
                yield read_screen
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                os.close(ours)
                os.close(theirs)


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
