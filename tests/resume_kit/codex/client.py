"""The real Codex client, with no network, no inherited environment and no real settings."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.agents.subject import LATEST, Client, Turn
from tests.resume_kit.codex.mock_api import MockResponses
from tests.resume_kit.isolate import is_isolated
from tests.resume_kit.resume import CLIENTS
from tests.resume_kit.sandbox import Sandbox

VERSION = "0.177.4"
MODEL = "gpt-5.5"
"""That of most recordings. On a change of model the client may compact before it resumes."""
# By default the client looks for updates, sends analytics, syncs plugins and starts a background server.
_CONFIG = """\
model_provider = "{provider}"
openai_base_url = "{api_url}"
chatgpt_base_url = "{api_url}"
approval_policy = "never"
sandbox_mode = "read-only"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"

[analytics]
enabled = false

[features]
apps = false
plugins = false
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false
enable_request_compression = false
unbounded_connection_retries = false
"""
_CUSTOM_PROVIDER = """
[model_providers."{provider}"]
name = "OpenAI"
base_url = "{api_url}"
env_key = "CODEX_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"""


class CodexClient(Sandbox, Client):
    """`run` takes any arguments. `config` is its CODEX_HOME, and `api.responder` scripts the model."""

    def __init__(self, home, version=VERSION, provider="mock", model=MODEL):
        (self.client,) = (CLIENTS / f"codex-{version}").glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex")
        self.home, self.config, self.project = home, home / ".codex", home
        self.api = MockResponses()
        self.config.mkdir(parents=True, exist_ok=True)
        template = _CONFIG if provider == "openai" else _CONFIG + _CUSTOM_PROVIDER
        settings = template.format(api_url=self.api.url, provider=provider)
        (self.config / "config.toml").write_text(f'model = "{model}"\n{settings}')

    def __enter__(self):
        self._tmp = tempfile.TemporaryDirectory(prefix="codex-")
        self.api.__enter__()
        return self

    def __exit__(self, *error):
        self.api.__exit__()
        self._tmp.cleanup()

    def command(self, *arguments):
        if not is_isolated():
            raise RuntimeError("start a client only under tests.resume_kit.isolate")
        variables = {"PATH": os.defpath, "HOME": self.home, "TMPDIR": self._tmp.name, "CODEX_API_KEY": "dummy-key"}
        return ["env", "-i", *(f"{k}={v}" for k, v in variables.items()), str(self.client), *map(str, arguments)]

    def say(self, project, prompt, session=None, options=()):
        self.project, before = project, len(self.api.exchanges)
        resuming = () if session is None else ("resume", "--last" if session == LATEST else session)
        outcome = self.run("exec", "--skip-git-repo-check", *options, *resuming, prompt, timeout=180)
        return self._turn(before, outcome.exit_code == 0, outcome.stdout + outcome.stderr)

    def _turn(self, before, ended_well, output):
        last = self.api.exchanges[-1] if len(self.api.exchanges) > before else None
        sent = json.dumps(last.body["input"], ensure_ascii=False) if last else ""
        return Turn(ended_well and last is not None and not last.violations, sent, output[-1500:])

    @contextmanager
    def server(self, project):
        """The `AppServer` that the terminal and the desktop app talk to."""
        self.project = project
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(self.command("app-server"), cwd=project, **pipes) as process:
            try:
                yield AppServer(process)
                process.stdin.close()
                process.wait(60)
            finally:
                process.kill()

    @contextmanager
    def hold(self, project, session):
        with self.server(project) as server:
            server.ask("thread/resume", threadId=session)

            def say(prompt):
                before = len(self.api.exchanges)
                turn = server.say(session, prompt)
                return self._turn(before, turn["status"] == "completed", json.dumps(turn))

            yield say

    def transcripts(self):
        return sorted(self.config.glob("sessions/*/*/*/rollout-*.jsonl"))


class AppServer:
    def __init__(self, process):
        self._process, self._ids = process, count(1)
        self.ask("initialize", clientInfo={"name": "tests", "version": "1"}, capabilities={"experimentalApi": True})
        self._send({"method": "initialized"})

    def ask(self, method, **params):
        self._send({"id": (number := next(self._ids)), "method": method, "params": params})
        answer = self._next(lambda message: message.get("id") == number and "method" not in message)
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def say(self, session, prompt):
        self.ask("turn/start", threadId=session, input=[{"type": "text", "text": prompt}])
        return self._next(lambda message: message.get("method") == "turn/completed")["params"]["turn"]

    def screen(self, session):
        """The turns that it shows on a resume, as JSON."""
        return json.dumps(self.ask("thread/resume", threadId=session)["thread"]["turns"])

    def _send(self, message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def _next(self, is_wanted):
        return next(filter(is_wanted, map(json.loads, self._process.stdout)))


def thread_id_of(rollout):
    return re.search(rb'"(?:id|thread_id)"\s*:\s*"([0-9a-f-]{36})"', rollout)[1].decode()


def path_for(home, session):
    path = home / ".codex/sessions/2026/01/01" / f"rollout-2026-01-01T00-00-00-{session}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def resume(rollout, session=None):
    """The `Turn` of a resume in a home of its own, and the file as the client left it."""
    models = re.findall(rb'"type":"turn_context".*?"model":"([\w./:-]+)"', rollout)
    model = models[-1].decode() if models else MODEL
    with tempfile.TemporaryDirectory(prefix="resume-") as root, CodexClient(Path(root), model=model) as client:
        (path := path_for(client.home, session := session or thread_id_of(rollout))).write_bytes(rollout)
        # Left alone, a resume takes its folder and its permissions from the rollout.
        turn = client.say(client.home, "continue", session, ("--cd", root, "--sandbox", "read-only"))
        return turn, path.read_bytes()
