import os
import subprocess
import sys
import uuid

import pytest

from tests.store import front


class Front:
    def __init__(self, home):
        self._home = home
        self._port_file = home.path / "port"
        self.start()

    def start(self):
        command = [sys.executable, front.__file__, self._home.path / "server", self._port_file]
        self._process = self._home.spawn(command, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"ready\n"
        self.url = f"ws://127.0.0.1:{self._port_file.read_text()}"
        self.settings = {"url": self.url, "username": front.USER, "password": front.PASSWORD}

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def server(home):
    return Front(home)


@pytest.fixture(params=["embedded", "websocket"])
def database(request):
    """Database settings. TEST_SURREALDB_URL=wss://user:password@host puts a real server in place of the front."""
    if request.param == "embedded":
        return {}
    if url := os.environ.get("TEST_SURREALDB_URL"):
        return {"url": url, "namespace": "riffd_test", "database": f"t{uuid.uuid4().hex}"}
    return request.getfixturevalue("server").settings
