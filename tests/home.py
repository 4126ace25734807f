"""A throwaway home, and the `riffd` command run inside it."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from riffd.api import client
from riffd.base import system
from tests import forking
from tests.facade import request

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
PUBLIC = ROOT.parent / "shared" / "transcripts" / "public"
RIFFD = str(Path(sys.executable).parent / "riffd")
RULE_CACHE = Path(sys.prefix) / "secret-rules"
"""Compiling the scanner's rules takes seconds, so all tests share the result."""
FULL_SIZE = "TEST_FULL_SIZE" in os.environ
_COMMAND_SECONDS = 120
_READ_AS_PYTHON_STARTS = ("PYTHON", "TZ", "LC_")


def wait_for(condition, seconds=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Daemon:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def ask(self, operation, **arguments):
        """Quicker than a command, for polling."""
        return client.ask_daemon(request(operation, **arguments))

    def status(self):
        return self.ask("status")

    def query(self, statements):
        return self.ask("query", statements=statements)

    def wait_until(self, **expected):
        """Until `status` has these values and no backlog."""
        return wait_for(lambda: (s := self.status()).items() >= {"backlog_bytes": 0, **expected}.items() and s)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)


class Home:
    def __init__(self, path):
        self.path = Path(path).resolve()
        self.client = self.path / ".claude"
        self.projects = self.client / "projects"
        self.project = self.projects / "-home-dev-app"
        self.data = self.path / "data" / "riffd"
        self.config = self.path / "config" / "riffd" / "config.toml"
        self.environment = {
            "HOME": str(self.path),
            "CLAUDE_CONFIG_DIR": str(self.client),
            "XDG_DATA_HOME": str(self.path / "data"),
            "XDG_CONFIG_HOME": str(self.path / "config"),
            "XDG_CACHE_HOME": str(self.path / "cache"),
            "XDG_STATE_HOME": str(self.path / "state"),
            "RIFFD_QUIET_SECONDS": "0",
            # The scanner's process would cost every test half a second. `scan_for_secrets` turns it on.
            "RIFFD_SECRETS__SCAN": "false",
            "KF_RULE_CACHE_DIR": str(RULE_CACHE),
            "LANG": "C.UTF-8",
        }
        self._processes = []

    def write(self, data, name=None, *, age=2 * 86400):
        """Put a transcript, or its builder, in the default project, last changed `age` seconds ago."""
        path = self.project / (name or f"{uuid.uuid4()}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(data))
        os.utime(path, (time.time() - age,) * 2)
        return path

    def scan_for_secrets(self):
        """Go back to riffd's default."""
        self.environment.pop("RIFFD_SECRETS__SCAN", None)
        return self

    def configure(self, text):
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.config.write_text(text)

    def _environment(self, variables):
        return {"PATH": os.environ["PATH"], **self.environment, **{k: str(v) for k, v in variables.items()}}

    def riffd(self, *arguments, stdin=b"", **variables):
        arguments, environment = list(map(str, arguments)), self._environment(variables)
        if FULL_SIZE or any(name.startswith(_READ_AS_PYTHON_STARTS) for name in environment):
            options = {"capture_output": True, "env": environment, "cwd": self.path, "timeout": _COMMAND_SECONDS}
            done = subprocess.run([RIFFD, *arguments], input=stdin, **options)
            code, out, err = done.returncode, done.stdout, done.stderr
        else:
            code, out, err = forking.run(arguments, stdin, environment, self.path, _COMMAND_SECONDS)
        ran = Ran(code, out.decode(errors="surrogateescape"), err.decode())
        assert "Traceback" not in ran.err, ran.err
        return ran

    def spawn(self, command, variables=None, **options):
        """Start a process that is killed when the test ends."""
        options = {"cwd": self.path, "stdin": subprocess.DEVNULL, **options}
        self._processes.append(subprocess.Popen(command, env=self._environment(variables or {}), **options))
        return self._processes[-1]

    def daemon(self, *arguments, **variables):
        log_path = self.path / f"daemon-{len(self._processes)}.log"
        with log_path.open("wb") as log:
            daemon = Daemon(self.spawn([RIFFD, "run", *map(str, arguments)], variables, stderr=log), log_path)
        wait_for(lambda: "is ready" in daemon.log or daemon.process.poll() is not None)
        assert daemon.process.poll() is None, daemon.log
        return daemon

    def register_client(self, transcript, **overrides):
        """Start a process, and enter it in the client's registry as the holder of this session."""
        process = self.spawn(["sleep", "600"])
        entry = {"pid": process.pid, "sessionId": transcript.stem, "procStart": system.process_start(process.pid)}
        (self.client / "sessions").mkdir(parents=True, exist_ok=True)
        (self.client / "sessions" / f"{process.pid}.json").write_text(json.dumps({**entry, **overrides}))
        return process

    def stop_everything(self):
        for process in self._processes:
            with process:
                process.kill()
