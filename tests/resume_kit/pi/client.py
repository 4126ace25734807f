"""Runs pi with no network, no inherited environment and no real configuration."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.agents.subject import LATEST, Client, Turn
from tests.resume_kit.isolate import is_isolated
from tests.resume_kit.mock_api import MockApi, is_conversation
from tests.resume_kit.resume import CLIENTS

VERSIONS = ("0.73.1", "1.11.0")
MODEL = "claude-sonnet-4-6"
"""Both versions know it. The recordings' model is one that pi 1 no longer does."""
_PACKAGES = {"0": "@mariozechner/pi-coding-agent", "1": "@earendil-works/pi-coding-agent"}


class PiClient(Client):
    def __init__(self, home, version, responder=None, **variables):
        self.home, self.version, self.variables = Path(home), version, variables
        self.api = MockApi(responder)
        self.node = CLIENTS / "node22/bin/node" if version >= "1" else Path(shutil.which("node"))
        self.modules = CLIENTS / f"pi-{version}" / "node_modules"
        self.package = self.modules / _PACKAGES[version[0]]

    def __enter__(self):
        self.api.__enter__()
        (config := self.home / ".pi" / "agent").mkdir(parents=True, exist_ok=True)
        (config / "models.json").write_text(json.dumps({"providers": {"anthropic": {"baseUrl": self.api.url}}}))
        (config / "settings.json").write_text(json.dumps({"defaultProvider": "anthropic", "defaultModel": MODEL}))
        return self

    def __exit__(self, *exception):
        self.api.__exit__()

    @property
    def environment(self):
        if not is_isolated():
            raise RuntimeError("start a client only under tests.resume_kit.isolate")
        return {
            "PATH": os.pathsep.join([str(self.node.parent), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "ANTHROPIC_API_KEY": "dummy-key",
            "PI_OFFLINE": "1",
            "PI_TELEMETRY": "0",
            **self.variables,
        }

    @contextmanager
    def running(self, project, *arguments, program=None, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
        """It leads a process group of its own, which ends with the block."""
        # A ring of parents would otherwise take gigabytes before pi gives up.
        command = [self.node, "--max-old-space-size=256", *(program or [self.modules / ".bin/pi"]), *arguments]
        streams = {"stdin": stdin, "stdout": stdout, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=project, env=self.environment, start_new_session=True, **streams) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def _turn(self, ended_well, output):
        turns = [exchange for exchange in self.api.exchanges if is_conversation(exchange.body)]
        self.api.exchanges.clear()
        if not turns:
            return Turn(False, "", output)
        refusals = [violation.message for violation in turns[-1].violations]
        return Turn(ended_well and not refusals, json.dumps(turns[-1].body["messages"]), f"{output}{refusals}")

    def say(self, project, prompt, session=None, *options, timeout=120):
        selector = [] if session is None else ["-c"] if session == LATEST else ["--session", str(session)]
        output = b"it did not end"
        with self.running(project, *selector, *options, "-p", prompt) as process, suppress(subprocess.TimeoutExpired):
            output = process.communicate(timeout=timeout)[0]
        return self._turn(process.returncode == 0, output.decode(errors="replace")[:1000])

    @contextmanager
    def hold(self, project, session):
        def say(prompt):
            events = say.ask({"type": "prompt", "message": prompt}, until="agent_end")
            say.ask({"type": "get_state"})  # By its answer, the turn is in the file.
            return self._turn(True, str(events[-1])[:1000])

        def ask(command, until="response"):
            process.stdin.write(json.dumps(command).encode() + b"\n")
            process.stdin.flush()
            events = []
            while not events or events[-1].get("type") != until:
                line = process.stdout.readline()
                assert line, f"pi ended after {events}"
                events.append(json.loads(line) if line.startswith(b"{") else {"text": line})
            return events

        with self.running(project, "--session", session, "--mode", "rpc", stdin=subprocess.PIPE) as process:
            say.ask = ask
            ask({"type": "get_state"})
            yield say
            process.communicate(timeout=120)

    def transcripts(self):
        return sorted((self.home / ".pi/agent/sessions").glob("*/*.jsonl"))


def for_client(transcript, project):
    """pi works in the folder that the header names, and stops if that is gone."""
    here = b'"cwd":' + json.dumps(str(project)).encode()
    return re.sub(rb'"cwd":"[^"\n]*"', lambda _: here, transcript).replace(b"claude-sonnet-4-5", MODEL.encode())
