"""A person with a real client, who types commands into a shell."""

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
from contextlib import contextmanager, suppress

import httpx

from tests.agents.gemini.sessions import dated
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.home import RIFFD
from tests.resume_kit.codex.client import MODEL
from tests.resume_kit.mock_api import MockApi
from tests.resume_kit.pi.client import for_client
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox
from tests.terminal import Terminal


class User:
    """Has a shell whose PATH holds riffd and the client, and a session of one turn unless `prompt` is None."""

    def __init__(self, stack, root, agent, prompt="TURN_1"):
        self.agent = agent
        if agent == "claude":
            self.api = stack.enter_context(MockApi())
            client = Sandbox(client_path(CURRENT), root, self.api.url)
            self.project = client.project
            approved = {"customApiKeyResponses": {"approved": ["dummy-key"], "rejected": []}}
            trusted = {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}}
            state = {"hasCompletedOnboarding": True, "theme": "dark", **approved, **trusted}
            (client.config / ".claude.json").write_text(json.dumps(state))
            if prompt:
                assert client.run("-p", prompt, timeout=180).exit_code == 0
                (self.path,) = client.transcripts.glob("*.jsonl")
        else:
            client = stack.enter_context(SUBJECTS[agent].client(root / "home", SUBJECTS[agent].versions[-1]))
            self.api, self.project = client.api, client.home / "my app"
            self.project.mkdir()
            if prompt:
                assert client.say(self.project, prompt).accepted
                (self.path,) = client.transcripts()
        self.client = client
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

    def place(self, agent, data):
        """Puts a session of any agent into the user's project."""
        data = for_client(data, self.project) if agent == "pi" else dated(data)
        data = data.replace(PROJECT.encode(), bytes(self.project))
        return SUBJECTS[agent].place(self.client.home, data, str(self.project))

    @contextmanager
    def at_a_terminal(self, command):
        with Terminal(120, 60) as terminal:
            options = {**self.shell, **terminal.streams, "stdout": terminal.device}
            with subprocess.Popen(command, **options) as process:
                try:
                    yield terminal
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

    def request_with(self, prompt):
        """The client's last exchange with the API that holds this prompt, unless that only asks for a title."""
        found = (each for each in reversed(self.api.exchanges) if each.body.get("tools"))
        return next((each for each in found if prompt in json.dumps(each.body)), None)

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
