"""`riffd resume`, with a script for the client that reports how it was started. tests/client has the real one."""

import json
import os
import pty
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from riffd.agents.claude.layout import project_slug
from tests.agents.claude import stuck
from tests.builder import broken_chain, turns
from tests.git import git, repository, worktree
from tests.home import RIFFD, Ran
from tests.judging import fixed, loaded, rules_in, texts_in

pytestmark = pytest.mark.slow

REPORTER = f"""#!{sys.executable} -IS
import json, os, sys
print(json.dumps({{"cwd": os.getcwd(), "pwd": os.environ["PWD"], "arguments": sys.argv[1:], "pid": os.getpid()}}))
sys.exit(7)
"""


class Desk:
    def __init__(self, home):
        self.home, self.project = home, home.path / "work" / "app"
        (self.project / "src").mkdir(parents=True)
        self.client = home.path / "bin" / "claude"
        self.client.parent.mkdir()
        self.client.write_text(REPORTER)
        self.client.chmod(0o700)

    def session(self, make=turns, *, age=86400, project=None):
        project, name = project or self.project, str(uuid.uuid4())
        data = bytes(make()).replace(b"/home/dev/app", bytes(project))
        return self.home.write(data, f"../{project_slug(str(project))}/{name}.jsonl", age=age).resolve()

    def run(self, *arguments, cwd=None, typed=None):
        """With `typed`, on a terminal."""
        keyboard, terminal = pty.openpty()
        streams = {"stdin": terminal, "stderr": terminal} if typed is not None else {"stderr": subprocess.PIPE}
        command, variables = [RIFFD, *map(str, arguments)], {"PATH": self.client.parent}
        self.process = self.home.spawn(command, variables, cwd=cwd or self.project, stdout=subprocess.PIPE, **streams)
        os.write(keyboard, (typed or "").encode())
        out, err = self.process.communicate(timeout=120)
        os.write(terminal, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += os.read(keyboard, 1 << 16)
        os.close(keyboard)
        os.close(terminal)
        return Ran(self.process.returncode, out.decode(), (shown if err is None else err).decode())

    def resumed(self, ran):
        return next(self.home.projects.glob(f"*/{ran.json['arguments'][1]}.jsonl"))


@pytest.fixture
def desk(home):
    return Desk(home)


def test_it_repairs_the_latest_session_and_becomes_its_client_in_the_project(desk):
    desk.session(age=500)
    original = (path := desk.session(broken_chain, age=400)).read_bytes()
    desk.session(lambda: b"", age=300)
    desk.session(lambda: turns(isSidechain=True), age=200)
    (namesake := desk.home.path / "work-app").mkdir()
    desk.session(age=100, project=namesake)
    ran = desk.run("resume", "--", "-p", "two words", "--", cwd=desk.project / "src")
    assert ran.json["arguments"] == ["--resume", path.stem, "-p", "two words", "--"]
    assert ran.json["cwd"] == ran.json["pwd"] == str(desk.project)
    assert ran.json["pid"] == desk.process.pid
    assert ran.code == 7
    assert path.read_bytes() == fixed(original)
    assert "Repaired broken-chain, and 10 messages came back" in ran.err


def test_a_healthy_session_is_resumed_with_only_its_title_by_the_start_of_its_id(desk):
    path, _ = desk.session(), desk.home.daemon()
    ran = desk.run("resume", path.stem[:8], cwd=desk.home.path)
    assert desk.resumed(ran) == path
    assert ran.err == f"Resuming USER_1  {path.stem[:8]}\n"


def test_a_repair_that_was_undone_stays_undone(desk):
    original = (path := desk.session(broken_chain)).read_bytes()
    (repair,) = desk.run("fix", "--json").json["repairs"]
    assert repair["path"] == str(path)
    desk.run("undo", repair["id"])
    assert "its repair was undone" in desk.run("resume").err
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("flags", "typed", "is_applied"),
    [((), "y\n", True), ((), "\n", False), ((), None, False), (["--unsafe"], None, True)],
)
def test_an_unsafe_fix_needs_consent_and_names_its_cost(desk, flags, typed, is_applied):
    path = desk.session(stuck.failed_summary)
    ran = desk.run("resume", *flags, typed=typed)
    assert "it may no longer fit in the context" in ran.err
    assert (rules_in(path.read_bytes()) == []) == is_applied
    assert desk.resumed(ran) == path


@pytest.mark.parametrize(("flags", "typed"), [((), "n\ny\n"), (["--last-accepted"], None)])
def test_a_refusal_that_no_rule_knows_gets_a_copy_from_before_it(desk, flags, typed):
    original = (path := desk.session(stuck.refused)).read_bytes()
    ran = desk.run("resume", *flags, typed=typed)
    assert "Extra inputs are not permitted" in ran.err
    assert texts_in(loaded(desk.resumed(ran).read_bytes()))[-1] == "DONE_2"
    assert path.read_bytes() == original


def test_a_refusal_that_no_rule_knows_first_gets_a_plain_copy_with_every_turn(desk):
    original = (path := desk.session(stuck.refused)).read_bytes()
    copy = desk.resumed(desk.run("resume", typed="y\n"))
    assert texts_in(loaded(copy.read_bytes()))[-2:] == ["DONE_2", "USER_3"]
    assert (copy != path, path.read_bytes()) == (True, original)


def test_an_open_session_is_not_resumed_twice(desk):
    desk.home.register_client(desk.session(broken_chain))
    ran = desk.run("resume", "--force")
    assert ran.code == 1
    assert "--copy" in ran.err
    assert "riffd fix --copy" in desk.run("fix").out


def test_an_open_session_is_offered_as_a_repaired_copy(desk):
    desk.home.register_client(path := desk.session(broken_chain))
    assert rules_in(desk.resumed(desk.run("resume", typed="\n")).read_bytes()) == []
    assert rules_in(path.read_bytes()) == ["broken-chain"]


def test_a_client_that_may_be_on_another_session_can_be_overruled(desk):
    path = desk.session(broken_chain)
    shutil.copy(shutil.which("sleep"), desk.home.path / "claude")
    desk.home.spawn([desk.home.path / "claude", "600"], cwd=desk.project)
    assert desk.resumed(desk.run("resume", typed="y\n")) == path
    assert rules_in(path.read_bytes()) == []


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"])
def test_a_session_that_only_the_archive_holds_comes_back(desk, lose):
    original = (path := desk.session()).read_bytes()
    desk.run("run", "--once")
    lose(path)
    assert desk.resumed(desk.run("resume")) == path
    assert path.read_bytes() == original


def test_a_project_that_is_gone_without_a_trace_is_asked_for(desk):
    path = desk.session(project=desk.home.path / "gone")
    refused = desk.run("resume", path.stem)
    assert refused.code == 1
    assert f"riffd move {desk.home.path}/gone NEW" in refused.err
    ran = desk.run("resume", path.stem, typed="y\n")
    assert ran.json["cwd"] == str(desk.project)
    assert desk.resumed(ran).parent.name == project_slug(str(desk.project))


def test_without_the_client_the_session_is_made_ready_and_the_command_is_given(desk):
    path = desk.session(broken_chain)
    desk.client.unlink()
    ran = desk.run("resume")
    assert ran.code == 2
    assert f"`claude` is not on PATH. The session is ready; start it with: cd {desk.project} && claude" in ran.err
    assert rules_in(path.read_bytes()) == []


def test_what_cannot_be_resumed_is_named(desk):
    assert "is in no project that has a session" in desk.run("resume").err
    path = desk.session()
    subagent = desk.home.write(turns(isSidechain=True), f"{path.with_suffix('')}/subagents/agent-a.jsonl")
    assert f"is a part of session {path.stem}" in desk.run("resume", subagent).err
    assert "not in a watched folder" in desk.run("resume", shutil.copy(path, desk.project)).err
    assert "holds no conversation" in desk.run("resume", desk.session(lambda: b"")).err


def test_explain_takes_the_latest_session_too(desk):
    path = desk.session(stuck.refused)
    assert json.loads(desk.run("explain", "--json").out)["last_accepted_line"] == 10
    assert f"riffd fix --copy --last-accepted {path}" in desk.run("explain").out


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_session_of_a_removed_worktree_is_resumed_in_the_main_checkout(desk, was_seen):
    hotfix = worktree(repository(desk.project), desk.project.with_name("app-hotfix"))
    path = desk.session(project=hotfix)
    if was_seen:
        desk.run("run", "--once")
    else:
        path.write_bytes(path.read_bytes().replace(b'"cwd"', b'"gitBranch":"hotfix","cwd"'))
        os.utime(path, (1e9, 1e9))
    git(desk.project, "worktree", "remove", hotfix)
    ran = desk.run("resume", path.stem, cwd=desk.home.path)
    assert ran.json["cwd"] == str(desk.project)
    assert desk.resumed(ran).parent.name == project_slug(str(desk.project))
