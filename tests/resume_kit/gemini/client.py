"""The real Gemini CLI, with no network, no inherited environment and no real settings. Its sweep stays on."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count

from tests.agents.subject import LATEST, Client, Turn
from tests.resume_kit.gemini.mock_api import MockGemini, is_conversation
from tests.resume_kit.isolate import is_isolated
from tests.resume_kit.resume import CLIENTS
from tests.resume_kit.sandbox import Sandbox

VERSION = "0.72.0"
_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "model": {"name": "gemini-3-flash-preview"},  # A fixed model spares the routing request.
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "telemetry": {"enabled": False},
    "tools": {"useRipgrep": False},
}


class GeminiClient(Sandbox, Client):
    """`run` takes any arguments, and `api.replies` scripts the model."""

    def __init__(self, home, version=VERSION):
        self.client = CLIENTS / f"gemini-{version}" / "node_modules" / ".bin" / "gemini"
        self.home, self.config, self.project = home, home / ".gemini", home
        self.api = MockGemini()
        self.config.mkdir(parents=True, exist_ok=True)
        (self.config / "settings.json").write_text(json.dumps(_SETTINGS))

    def __enter__(self):
        self._tmp = tempfile.TemporaryDirectory(prefix="gemini-")
        self.api.__enter__()
        return self

    def __exit__(self, *error):
        self.api.__exit__()
        self._tmp.cleanup()

    def command(self, *arguments):
        if not is_isolated():
            raise RuntimeError("start a client only under tests.resume_kit.isolate")
        variables = {
            "PATH": os.pathsep.join([os.path.dirname(shutil.which("node")), os.defpath]),
            "HOME": self.home,
            "TMPDIR": self._tmp.name,
            "GEMINI_API_KEY": "dummy-key",
            "GOOGLE_GEMINI_BASE_URL": self.api.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_FORCE_FILE_STORAGE": "true",  # Keeps it away from the system's keychain.
            "GEMINI_CLI_NO_RELAUNCH": "true",  # Or it starts a second copy of itself, for a larger heap.
        }
        return ["env", "-i", *(f"{k}={v}" for k, v in variables.items()), str(self.client), *map(str, arguments)]

    def say(self, project, prompt, session=None):
        self.project, before = project, len(self.api.exchanges)
        resuming = () if session is None else ("--resume", session if session == LATEST else self._whole(session))
        outcome = self.run(*resuming, "-p", prompt, timeout=300)
        return self._turn(before, outcome.exit_code == 0, outcome.stdout + outcome.stderr)

    def _whole(self, session):
        """A file's name has only the start of the id."""
        found = (
            re.search(rf'"sessionId": ?"({session}[^"]*)"', p.read_text(errors="replace")) for p in self.transcripts()
        )
        return next((match[1] for match in found if match), session)

    def _turn(self, before, ended_well, output):
        turns = [exchange for exchange in self.api.exchanges[before:] if is_conversation(exchange.body)]
        sent = json.dumps(turns[-1].body["contents"], ensure_ascii=False) if turns else ""
        return Turn(ended_well and bool(turns) and not turns[-1].violations, sent, output[-1500:])

    @contextmanager
    def hold(self, project, session):
        """As an editor does, over the Agent Client Protocol."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        session, numbers = self._whole(session), count(1)
        with subprocess.Popen(self.command("--acp"), cwd=project, **pipes) as process:

            def ask(method, **params):
                request = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                messages = (json.loads(line) for line in process.stdout if line.startswith(b"{"))
                return next(each for each in messages if each.get("id") == request["id"] and "method" not in each)

            def say(prompt):
                before = len(self.api.exchanges)
                answer = ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": prompt}])
                return self._turn(before, "result" in answer, json.dumps(answer))

            try:
                ask("initialize", protocolVersion=1, clientCapabilities={})
                loaded = ask("session/load", sessionId=session, cwd=str(project), mcpServers=[])
                assert "result" in loaded, loaded
                yield say
            finally:
                process.kill()

    def transcripts(self):
        return sorted(path for end in ("json", "jsonl") for path in self.config.glob(f"tmp/*/chats/session-*.{end}"))
