"""`riffd resume` starts the real client, with no daemon running."""

import subprocess
import uuid

import pytest

from tests.builder import broken_chain, turns
from tests.home import RIFFD, wait_for
from tests.judging import texts_in
from tests.resume_kit.mock_api import MockApi, is_conversation
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = [pytest.mark.client, pytest.mark.parametrize("version", ["2.1.50", CURRENT])]

EVERYTHING = set(texts_in(turns().records))


class User:
    """Runs riffd in the sandbox's own environment, which the client then inherits."""

    def __init__(self, home, version, api):
        self.api, self.sandbox = api, Sandbox(client_path(version), home.path / "sandbox", api.url)
        self.client = self.sandbox.tmp / "claude"
        self.client.symlink_to(self.sandbox.client)

    def write(self, make):
        session = str(uuid.uuid4())
        path = self.sandbox.transcripts / f"{session}.jsonl"
        path.write_bytes(bytes(make(session=session, cwd=str(self.sandbox.project))))
        return path

    def riffd(self, *arguments, cwd=None):
        *environment, _ = self.sandbox.command()
        environment = [each.replace("PATH=", f"PATH={self.client.parent}:") for each in environment]
        command = [*environment, "RIFFD_QUIET_SECONDS=0", RIFFD, *arguments]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, cwd=cwd or self.sandbox.project, **options)

    def resumes_whole(self, *arguments, cwd=None):
        ran = self.riffd("resume", *arguments, "--", "-p", "continue", cwd=cwd)
        assert ran.stdout == "OK\n", ran.stderr
        request = next(each for each in reversed(self.api.exchanges) if is_conversation(each.body))
        return set(texts_in(request.body["messages"])) >= EVERYTHING


@pytest.fixture
def user(home, version):
    with MockApi() as api:
        yield User(home, version, api)


def test_a_damaged_session(user):
    path = user.write(broken_chain)
    assert user.resumes_whole(path.stem, cwd=user.sandbox.home)


def test_a_deleted_session(user):
    path = user.write(turns)
    user.riffd("run", "--once")
    path.unlink()
    assert user.resumes_whole()


def test_a_session_whose_project_moved(user):
    user.write(broken_chain)
    user.riffd("run", "--once", "--mode", "observe")
    assert user.resumes_whole(cwd=user.sandbox.project.rename(user.sandbox.home / "renamed"))


def test_a_live_session(user):
    path = user.write(turns)
    streaming = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    with user.sandbox.start("-p", "--resume", path.stem, *streaming, stdin=subprocess.PIPE) as client:
        try:
            client.stdin.write(b'{"type":"user","message":{"role":"user","content":"STILL_OPEN"}}\n')
            client.stdin.flush()
            wait_for(lambda: b'"text":"OK"' in path.read_bytes(), 90)
            refused = user.riffd("resume", "--", "-p", "continue")
            assert refused.returncode == 1
            assert "pass --copy" in refused.stderr
            assert user.resumes_whole("--copy")
            assert b'"continue"' not in path.read_bytes()
        finally:
            client.kill()
