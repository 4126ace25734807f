"""The real Claude Code adds `riffd mcp` by the manual's line, and finds and reads a deleted session through it."""

import json
import re
import shlex

import pytest

from tests.home import RIFFD, ROOT
from tests.resume_kit.mock_api import MockApi, Reply, is_conversation, script, text, tool_use
from tests.resume_kit.resume import CURRENT, VERSIONS, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client

OLDER = [pytest.param(version, marks=pytest.mark.exhaustive) for version in VERSIONS if version != CURRENT]


def documented_arguments(program):
    (line,) = re.findall(rf"\| `{program} (mcp add .*)` \|", (ROOT / "docs/guides/mcp.md").read_text())
    *words, _, command = shlex.split(line)
    return [*words, str(RIFFD), command]  # The sandbox's PATH has no riffd.


def answers_in(body):
    blocks = (block for message in body["messages"] for block in message["content"] if isinstance(block, dict))
    contents = (block["content"] for block in blocks if block["type"] == "tool_result")
    return [json.JSONDecoder().raw_decode(each if isinstance(each, str) else each[0]["text"])[0] for each in contents]


def search_and_read(body):
    """As a model would, it takes the second call's arguments from the first one's answer."""
    match answers_in(body) if is_conversation(body) else None:
        case []:
            return Reply([tool_use("mcp__riffd__search_sessions", query='"staging gateway"')])
        case [found]:
            return Reply([tool_use("mcp__riffd__read_session", **found["sessions"][0]["hits"][0]["read"])])
    return Reply([text("OK")])


@pytest.mark.parametrize("version", [CURRENT, *OLDER])
def test_the_client_finds_and_reads_an_old_session(home, version):
    with MockApi(script([Reply([text("It listens on 48213.")])])) as api:
        sandbox = Sandbox(client_path(version), home.path / "sandbox", api.url)
        assert sandbox.run("-p", "Which port has the staging gateway?").exit_code == 0
    folders = {"CLAUDE_CONFIG_DIR": sandbox.config, "XDG_DATA_HOME": sandbox.home / ".local" / "share"}
    assert home.riffd("run", "--once", **folders).code == 0
    for transcript in sandbox.transcripts.glob("*.jsonl"):
        transcript.unlink()
    assert sandbox.run(*documented_arguments("claude")).exit_code == 0

    with MockApi(search_and_read) as api:
        sandbox.api_url = api.url
        outcome = sandbox.run("-p", "Look it up", "--allowedTools", "mcp__riffd", timeout=180)
    assert outcome.exit_code == 0, outcome
    assert not [violation for exchange in api.exchanges for violation in exchange.violations]
    found, read = answers_in([each.body for each in api.exchanges if is_conversation(each.body)][-1])
    assert found["scope"] == str(sandbox.project)
    assert "It listens on 48213." in [part["quoted"] for part in read["parts"]]
