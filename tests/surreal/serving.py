"""The `server` fixture: the `surreal` that TEST_SURREAL names, or else the front. `make test-server` sets it."""

import os
import socket
import subprocess
import sys
import urllib.request
import uuid

import pytest

from tests.home import wait_for
from tests.surreal import front

SURREAL = os.environ.get("TEST_SURREAL")

only_real = pytest.mark.skipif(not SURREAL, reason="needs a real server; `make test-server` runs this")
only_front = pytest.mark.skipif(bool(SURREAL), reason="needs a fault that only the front can fake")


class Front:
    """Its data and its port outlive `kill`."""

    def __init__(self, home):
        self._home = home
        self._folder = home.path / "server"
        self.port = None
        self.start()

    @property
    def url(self):
        return f"ws://127.0.0.1:{self.port}"

    @property
    def settings(self):
        return {"url": self.url, "username": front.USER, "password": front.PASSWORD}

    def start(self):
        port_file = self._home.path / "port"
        command = [sys.executable, front.__file__, self._folder, port_file]
        self._process = self._home.spawn(command, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"ready\n"
        self.port = int(port_file.read_text())

    def kill(self):
        self._process.kill()
        self._process.wait()


class Surreal(Front):
    def start(self):
        if self.port is None:
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
        command = [SURREAL, "start", "--bind", f"127.0.0.1:{self.port}", "--user", front.USER, "--pass", front.PASSWORD]
        with (self._home.path / "surreal.log").open("ab") as log:
            self._process = self._home.spawn(
                [*command, "--no-banner", f"surrealkv://{self._folder}"],
                # An unoptimised build needs larger stacks.
                {"SURREAL_RUNTIME_STACK_SIZE": 256 << 20, "SURREAL_ONLINE_VERSION_CHECK": "false"},
                stdout=log,
                stderr=log,
            )
        wait_for(self._is_ready, 120)

    def _is_ready(self):
        assert self._process.poll() is None, (self._home.path / "surreal.log").read_text()
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/ready", timeout=30):
                return True
        except OSError:
            return False


@pytest.fixture
def server(home):
    return (Surreal if SURREAL else Front)(home)


@pytest.fixture(params=["embedded", "websocket"])
def database(request):
    """Database settings. TEST_SURREALDB_URL=wss://user:password@host puts a server of your own in place of `server`."""
    if request.param == "embedded":
        return {}
    if url := os.environ.get("TEST_SURREALDB_URL"):
        return {"url": url, "namespace": "riffd_test", "database": f"t{uuid.uuid4().hex}", "store_text": True}
    return {**request.getfixturevalue("server").settings, "store_text": True}
