"""A rule is one file and one fixture, and an agent is one folder and one line. Each is tried on a copy of the tree."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from riffd.api import client
from riffd.base.build import checksum_of_source
from tests.acting import append
from tests.builder import line_of, turns
from tests.home import ROOT, wait_for

DROPPED_IN = Path(__file__).with_name("dropped_in")


@pytest.fixture
def tree(home, tmp_path):
    for name in ("daemon", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("recorded", "injected"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    home.environment["PYTHONPATH"] = str(tmp_path / "daemon")
    return tmp_path


def shouting():
    transcript = turns(1)
    transcript.user("USER_2!!!")
    return transcript


def add_rule(tree, change=lambda source: source):
    (tree / "daemon/riffd/agents/claude/rules/shouted_prompt.py").write_text(
        change((DROPPED_IN / "shouted_prompt.py").read_text())
    )
    (tree / "tests/fixtures/rules/claude/shouted_prompt.jsonl").write_bytes(bytes(shouting()))


@pytest.mark.slow
def test_a_rule_that_is_dropped_in_is_listed_and_fires_in_scan_and_in_the_daemon(home, tree):
    add_rule(tree)
    assert "shouted-prompt" in home.riffd("rules").out
    assert "nothing in the record's structure" in home.riffd("rules", "shouted-prompt").out
    first_read, appended = home.write(shouting()), home.write(turns(1), age=0)
    assert [issue["rule"] for issue in home.riffd("scan", "--json").json["issues"]] == ["shouted-prompt"]
    daemon = home.daemon()
    daemon.wait_until(repairs=1)
    append(appended, line_of(shouting().last))
    daemon.wait_until(repairs=2)
    assert first_read.read_bytes() == appended.read_bytes() == bytes(shouting()).replace(b"!!!", b"")


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda source: source, "4 passed"),
        (lambda source: source.replace('text.rstrip("!")', '"gone"'), "lost content"),
    ],
    ids=["a sound fix", "a fix that loses content"],
)
@pytest.mark.slow
def test_a_rule_that_is_dropped_in_is_held_to_the_promises(home, tree, change, verdict):
    add_rule(tree, change)
    command = [sys.executable, "-m", "pytest", "-q", "tests/agents/test_rule_fixtures.py", "-k", "shouted"]
    output = home.spawn(command, cwd=tree, stdout=subprocess.PIPE, text=True).communicate()[0]
    assert verdict in output
    assert ("failed" in output) == (verdict == "lost content")


def test_an_agent_that_is_dropped_in_is_watched_archived_searched_and_repaired(home, tree, monkeypatch):
    shutil.copytree(DROPPED_IN / "toy", tree / "daemon/riffd/agents/toy")
    listed = tree / "daemon/riffd/agents/__init__.py"
    listed.write_text(listed.read_text().replace("AGENTS: list[Agent] = [", "from .toy import Toy; AGENTS = [Toy(), "))
    monkeypatch.setattr(client, "BUILD", checksum_of_source(str(tree / "daemon/riffd")))
    (path := home.path / ".toy" / "chat1.chat").parent.mkdir()
    home.write(turns())
    daemon = home.daemon()
    path.write_bytes(b"user: hello\nassistant: hi\nUSER: feed the axolotl\n")
    wait_for(lambda: b"USER" not in path.read_bytes())
    assert daemon.wait_until(sessions=2, repairs=1)["messages_back"] == 1
    assert [each["command"] for each in daemon.ask("search", query="axolotl")["sessions"]] == ["toy chat1"]
    assert daemon.ask("session_page", session="chat1")["counts"]["loaded"] == 3
    path.unlink()
    assert "## User\n\nfeed the axolotl" in home.riffd("export", "--format", "md", "chat1").out
    home.riffd("restore", "chat1")
    assert path.read_bytes() == b"user: hello\nassistant: hi\nuser: feed the axolotl\n"
    assert daemon.ask("verify")["problems"] == []


def strings_in(paths):
    nodes = ((path, node) for path in paths for node in ast.walk(ast.parse(path.read_text())))
    return {
        (node.value, path.name)
        for path, node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def test_nothing_outside_an_agents_folder_names_its_fields():
    """An agent's own are its keys in camel case, and these."""
    own = {"tool_use", "tool_result", "tool_use_id", "is_error", "redacted_thinking", "compact_boundary", "sidechain"}
    own |= {"hook_event_name", "transcript_path", "tool_input", "tool_response", "subagents/", "CLAUDE_CONFIG_DIR"}
    package = ROOT / "daemon" / "riffd"
    folders = set(package.glob("agents/*/**/*.py"))
    inside = strings_in(folders)
    own |= {text for text, _ in inside if text.isidentifier() and text[:2].islower() and not text.islower()}
    assert {"parentUuid", "sessionId", "isMeta"} < own
    outside = strings_in(set(package.rglob("*.py")) - folders)
    assert [(text, name) for text, name in outside if text in own] == []
