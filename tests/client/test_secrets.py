"""Each real client reads a file with a key in it. riffd finds the key, and removes it from two machines."""

import json
import time
from contextlib import contextmanager

import pytest

from tests.agents.subject import LATEST
from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import holders
from tests.features.secrets.leaks import DOT_ENV, GITHUB, PASSWORD
from tests.features.sync.homes import Host, pair
from tests.home import wait_for
from tests.resume_kit.codex import mock_api as codex_api
from tests.resume_kit.gemini import mock_api as gemini_api
from tests.resume_kit.mock_api import MockApi, Reply, is_conversation, script, tool_use
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = [pytest.mark.client, pytest.mark.timeout(900)]

FILE = "settings.txt"


@contextmanager
def claude(root):
    """Yields the client's home, and a function that runs a turn and returns the conversation that was sent."""
    with MockApi(script([Reply([tool_use("Bash", command=f"cat {FILE}")])])) as api:
        sandbox = Sandbox(client_path(CURRENT), root, api.url)

        def say(project, prompt, session=None):
            sandbox.project = project
            assert (
                sandbox.run(
                    "-p", prompt, *["--continue"] * bool(session), "--allowedTools", "Bash", timeout=300
                ).exit_code
                == 0
            )
            last = [exchange for exchange in api.exchanges if is_conversation(exchange.body)][-1]
            assert last.violations == []
            return json.dumps(last.body["messages"])

        yield sandbox.home, say


@contextmanager
def other(name, root):
    root.mkdir()
    with SUBJECTS[name].client(root, SUBJECTS[name].versions[-1]) as client:
        if name == "codex":
            client.api.responder = codex_api.script(
                [codex_api.Reply([codex_api.function_call("exec_command", cmd=f"cat {FILE}")])]
            )
        elif name == "pi":
            client.api.responder = script([Reply([tool_use("read", path=FILE)])])
        else:
            client.api.replies = [[gemini_api.call("read_file", file_path=FILE)]]

        def say(project, prompt, session=None):
            turn = client.say(project, prompt, session)
            assert turn.accepted, turn.output
            return turn.sent

        yield root, say


def status(host):
    time.sleep(0.3)  # This is polled, and each call starts a command.
    return host.riffd("status", "--json").json


@pytest.mark.parametrize(
    "agent", ["claude", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("codex", "pi", "gemini"))]
)
def test_a_key_that_the_agent_read_is_reported_and_removed_from_both_machines(tmp_path, server, request, agent):
    with claude(tmp_path / "alice") if agent == "claude" else other(agent, tmp_path / "alice") as (folder, say):
        alice, bob = Host(folder, server, name="alice"), Host(tmp_path / "bob", server)
        for host in (alice, bob):
            request.addfinalizer(host.home.scan_for_secrets().stop_everything)
        pair(alice, bob)
        daemons = [host.home.daemon() for host in (alice, bob)]
        (file := alice.project / FILE).write_text(DOT_ENV)

        assert GITHUB in say(alice.project, "TURN_1")

        file.unlink()
        wait_for(lambda: status(alice)["secrets"]["found"] == status(bob)["secrets"]["found"] == 2, 120)
        found = alice.riffd("secrets", "--json").json["secrets"]
        assert [(each["origin"], each["synced"], each["sessions"][0]["agent"]) for each in found] == [
            ("tool", True, agent)
        ] * 2
        assert "secret_found" in alice.riffd("events").out

        ran = alice.riffd("redact", "--found", "--yes")

        assert ran.code == 0, ran.out + ran.err
        wait_for(lambda: not (status(alice)["erasures"] or status(bob)["erasures"]), 120)
        assert [daemon.stop() for daemon in daemons] == [0, 0]
        assert [holders(host.home.path, GITHUB[4:], PASSWORD) for host in (alice, bob)] == [[], []]
        sent = say(alice.project, "TURN_2", LATEST)
    assert "TURN_1" in sent
    assert "GITHUB_TOKEN=[REDACTED]" in sent
    assert GITHUB not in sent
