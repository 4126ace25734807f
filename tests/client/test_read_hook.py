"""The installed hook, a real daemon and each real client."""

import json

import pytest

from tests.home import wait_for
from tests.resume_kit.mock_api import MockApi, Reply, is_conversation, script, text, tool_use
from tests.resume_kit.resume import CURRENT, VERSIONS, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client

SIGNAL = "REUSE_PREVIOUS_OUTPUT"
TOOLS = "Read,Edit,Bash,Grep,Glob,Task,Agent"


class Hooked:
    def __init__(self, home, version, **variables):
        self.sandbox = Sandbox(client_path(version), home.path / "sandbox", "")
        self.file = self.sandbox.project / "a.txt"
        self.file.write_text("OUT_1 alpha\n")
        assert home.riffd("hook", "install", CLAUDE_CONFIG_DIR=self.sandbox.config).code == 0
        self.daemon = home.daemon(CLAUDE_CONFIG_DIR=self.sandbox.config, **variables)

    def read(self):
        return tool_use("Read", file_path=str(self.file))

    def run(self, *blocks, arguments=("Go",)):
        """Answers with one block a request, and returns the messages of each request as JSON."""
        with MockApi(script(Reply([block]) for block in blocks)) as api:
            self.sandbox.api_url = api.url
            outcome = self.sandbox.run("-p", *arguments, "--allowedTools", TOOLS)
        assert outcome.exit_code == 0, outcome
        assert not [violation for exchange in api.exchanges for violation in exchange.violations]
        return [json.dumps(each.body["messages"]) for each in api.exchanges if is_conversation(each.body)]

    def wait_for_rows(self, *expected):
        query = "SELECT at, reason ?? 'waste' AS why, blocked FROM reread WHERE source = 'transcript' ORDER BY at"
        wait_for(lambda: [(row["why"], row["blocked"]) for row in self.daemon.query(query)] == list(expected))
        assert len(self.daemon.query("SELECT id FROM reread")) == len(expected)


@pytest.mark.parametrize("version", VERSIONS)
def test_only_the_read_of_an_unchanged_file_puts_the_signal_in_the_next_request(home, version):
    client = Hooked(home, version)
    edit = tool_use("Edit", file_path=str(client.file), old_string="alpha", new_string="omega")
    shell = tool_use("Bash", command="echo OUT_2 >> a.txt")
    requests = client.run(client.read(), edit, client.read(), shell, client.read(), client.read())
    assert "OUT_1 omega" in requests[3]
    assert [request.count(SIGNAL) for request in requests] == [0, 0, 0, 0, 0, 0, 1]
    client.wait_for_rows(*[("verification_after_modification", False)] * 2, ("waste", False))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_subagents_first_read_gets_no_signal(home, version):
    client = Hooked(home, version)
    task = {"description": "Read", "prompt": "SUBTASK", "subagent_type": "general-purpose"}
    launch = tool_use("Agent", **task, run_in_background=False) if version == CURRENT else tool_use("Task", **task)
    requests = client.run(client.read(), launch, client.read(), text("SUB_DONE"), client.read())
    assert "OUT_1" in requests[3]
    assert "SUBTASK" in requests[3]
    assert '"Go"' not in requests[3]
    assert [request.count(SIGNAL) for request in requests] == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("version", VERSIONS)
def test_blocking_mode_blocks_once_and_only_a_client_that_names_agents(home, version):
    client = Hooked(home, version, RIFFD_READS__BLOCK="true")
    requests = client.run(client.read(), client.read(), client.read())
    blocks = version == CURRENT
    assert requests[-1].count("riffd blocked this call") == blocks
    assert [request.count("OUT_1 alpha") for request in requests] == ([0, 1, 1, 2] if blocks else [0, 1, 2, 3])
    client.wait_for_rows(("waste", blocks), ("waste", False))


@pytest.mark.parametrize("version", VERSIONS)
def test_repeated_searches_get_the_signal(home, version):
    client = Hooked(home, version)
    searches = [tool_use(tool, pattern=pattern) for tool, pattern in [("Grep", "OUT_"), ("Glob", "*.txt")] * 2]
    assert [request.count(SIGNAL) for request in client.run(*searches)] == [0, 0, 0, 1, 2]


def test_a_read_after_a_compaction_gets_no_signal(home):
    client = Hooked(home, CURRENT)
    client.run(client.read())
    client.run(arguments=("--continue", "/compact"))
    requests = client.run(client.read(), arguments=("--continue", "Again"))
    assert [request.count(SIGNAL) for request in requests] == [0, 0]
    client.wait_for_rows(("context_lost", False))
