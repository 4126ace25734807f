"""The real pi is the judge: each fault hurts it before the repair, and none does after."""

import json
import os
import pty
import re
import select
import shlex
import time
from contextlib import suppress

import pytest

from tests.agents.pi import model
from tests.agents.pi.builder import decoded, encoded, turns
from tests.agents.pi.damage import markers
from tests.agents.pi.recordings import DAMAGED, HEALTHY, RECORDINGS, fixed, found
from tests.agents.pi.subject import SUBJECT
from tests.agents.subject import LATEST
from tests.resume_kit.mock_api import Reply, script, text, tool_use
from tests.resume_kit.pi.client import VERSIONS, PiClient, for_client

pytestmark = [pytest.mark.client, pytest.mark.timeout(600)]

OLD, NEW = VERSIONS
UNENDED = ("torn_tail", "no_final_newline")
COPED_WITH = {NEW: (*UNENDED, "null_content", "result_without_content"), OLD: ()}
SAMPLE = {(OLD, "torn_tail"), (OLD, "result_of_aborted_call"), (NEW, "torn_middle"), (NEW, "removed_while_live")}
NEVER_SENT = {
    "torn_tail": {"DONE_3"},
    "placeholder_for_errored_call": {"SAY_2"},
    "compaction_keeps_from_result": {f"{kind}_{n}" for kind in ("USER", "SAY", "OUT", "DONE") for n in (1, 2)}
    | {"USER_3"},
}
"""Torn, failed, or summed up."""


def each(names):
    cases = [(version, name) for version in VERSIONS for name in names]
    return [pytest.param(*case, marks=[pytest.mark.exhaustive] * (case not in SAMPLE)) for case in cases]


@pytest.fixture
def project(home):
    (home.path / "app").mkdir()
    return home.path / "app"


def resume(client, project, path, name):
    """A line without an end hurts only the second resume, and a byte order mark only `pi -c`."""
    for _ in range(1 + (name in UNENDED)):
        session = LATEST if name == "bom" else SUBJECT.agent.layout.session_id_of(str(path))
        turn = client.say(
            project, "continue", session, timeout=20 if name == "cycle" and found(path.read_bytes()) else 120
        )
    return turn


@pytest.mark.parametrize(("version", "name"), each(DAMAGED))
def test_a_damaged_session_fails_or_loses_history_and_is_whole_after_the_repair(home, project, version, name):
    data = for_client(RECORDINGS[name].read_bytes(), project)
    whole = set(markers(data.decode())) - NEVER_SENT.get(name, set())
    with PiClient(home.path, version) as client:
        before = resume(client, project, path := SUBJECT.place(home.path, data, project), name)
        was_whole = before.accepted and whole <= set(markers(before.sent))
        assert was_whole == (name in COPED_WITH[version])
        for written in client.transcripts():
            written.unlink()
        path.write_bytes(repaired := fixed(data, path=path))
        after = resume(client, project, path, name)
    assert after.accepted, after.output
    assert set(markers(after.sent)) == whole
    assert markers(after.sent) == markers(json.dumps(model.request(repaired)))
    assert found(path.read_bytes()) == []


@pytest.mark.parametrize(("version", "name"), each(HEALTHY))
def test_a_healthy_session_resumes_and_stays_silent(home, project, version, name):
    path = SUBJECT.place(home.path, data := for_client(RECORDINGS[name].read_bytes(), project), project)
    with PiClient(home.path, version) as client:
        turn = resume(client, project, path, name)
    assert turn.accepted, turn.output
    assert markers(turn.sent) == markers(json.dumps(model.request(data)))
    assert found(path.read_bytes()) == []


@pytest.mark.parametrize("version", [pytest.param(OLD, marks=pytest.mark.exhaustive), NEW])
def test_what_pi_writes_of_tools_failures_a_name_and_a_compaction_is_silent_at_every_line(home, project, version):
    (project / "a.txt").write_text("FILE_1")
    reads = [tool_use("read", path=name) for name in ("a.txt", "missing.txt")]
    replies = [
        Reply([text("DONE_1")]),
        Reply(reads),
        Reply([text("CUT_1"), tool_use("bash", command="ls")], cut_after=2),
        *(Reply([text(f"DONE_{number} " * 50)]) for number in (2, 3, 4)),
    ]
    with PiClient(home.path, version, script(replies)) as client:
        settings = home.path / ".pi/agent/settings.json"
        tuned = {"retry": {"enabled": False}, "compaction": {"keepRecentTokens": 50}}
        settings.write_text(json.dumps({**json.loads(settings.read_text()), **tuned}))
        assert client.say(project, "USER_1").accepted
        (path,) = client.transcripts()
        with client.hold(project, SUBJECT.agent.layout.session_id_of(str(path))) as say:
            say("USER_2")
            say.ask({"type": "bash", "command": "echo SHELL_1"})
            say.ask({"type": "set_session_name", "name": "a name"})
            say("USER_3")
            say("USER_4")
            assert say.ask({"type": "compact"})[-1]["success"]
            assert say("USER_5").accepted
    lines = path.read_bytes().splitlines(keepends=True)
    assert {"compaction", "session_info"} <= {json.loads(line)["type"] for line in lines}
    assert b'"stopReason":"error"' in path.read_bytes()
    assert [count for count in range(len(lines) + 1) if found(b"".join(lines[:count]))] == []


@pytest.mark.exhaustive
def test_a_torn_line_that_pi_has_already_glued_its_next_record_to_loses_nothing(home, project):
    path = SUBJECT.place(home.path, for_client(RECORDINGS["torn_tail"].read_bytes(), project), project)
    with PiClient(home.path, OLD) as client:
        first = client.say(project, "USER_4", LATEST)
        assert found(path.read_bytes()) == ["hidden-record"]
        path.write_bytes(fixed(path.read_bytes()))
        assert markers(client.say(project, "continue", LATEST).sent) == markers(first.sent)


@pytest.mark.exhaustive
@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_of_a_flat_folder_is_resumed_by_riffds_command_after_a_move(home, project, version):
    flat = {"PI_CODING_AGENT_SESSION_DIR": str(home.path / "flat")}
    with PiClient(home.path, version, **flat) as client:
        assert client.say(project, "USER_1").accepted
    assert home.riffd("move", project, moved := project.rename(home.path / "shop"), **flat).code == 0
    (path,) = (home.path / "flat").iterdir()
    _, _, session, *options = shlex.split(SUBJECT.agent.layout.resume_command(str(path), None))
    with PiClient(home.path, version) as client:
        assert markers(client.say(moved, "USER_2", session, *options).sent) == ["USER_1", "USER_2"]


def rows_in_tree(client, project, path):
    script = f"""
        const {{ SessionManager }} = await import({json.dumps(str(client.package / "dist/core/session-manager.js"))});
        const rows = (nodes) => nodes.reduce((sum, node) => sum + 1 + rows(node.children), 0);
        console.log(rows(SessionManager.open({json.dumps(str(path))}).getTree()));"""
    with client.running(project, program=["--input-type=module", "-e", script]) as process:
        return int(process.communicate(timeout=120)[0])


@pytest.mark.exhaustive
@pytest.mark.parametrize("version", VERSIONS)
def test_corrected_copies_would_blow_up_the_tree_and_the_repair_does_not(home, project, version):
    records = decoded(bytes(turns(6, project=str(project))).replace(b"toolu_", b"bash:"))
    wrong = [record for record in records if "bash:" in str(record)]
    with PiClient(home.path, version) as client:
        path = SUBJECT.place(home.path, encoded(records) + encoded(wrong).replace(b"bash:", b"toolu_"), project)
        assert rows_in_tree(client, project, path) > 2 ** len(wrong)
        path.write_bytes(fixed(encoded(records)))
        assert rows_in_tree(client, project, path) == len(records) - 1


def screen_of(client, project, session):
    """What the terminal interface shows until it has drawn its footer or ended."""
    ours, theirs = pty.openpty()
    with client.running(project, "--session", session, stdin=theirs, stdout=theirs), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown, deadline = b"", time.monotonic() + 120
        with suppress(OSError):
            while not re.search(rb"\$\d\.\d{3}|TypeError", shown) and time.monotonic() < deadline:
                shown += terminal.read(65536) if select.select([terminal], [], [], 1)[0] else b""
    return shown.decode(errors="replace")


@pytest.mark.exhaustive
@pytest.mark.parametrize("version", VERSIONS)
def test_an_earlier_response_without_usage_crashes_the_terminal_until_it_is_repaired(home, project, version):
    log = turns(2, project=str(project))
    del log.records[3]["message"]["usage"]
    with PiClient(home.path, version) as client:
        path = SUBJECT.place(home.path, bytes(log), project)
        assert "TypeError" in screen_of(client, project, log.id)
        path.write_bytes(fixed(log))
        assert "$0.004" in screen_of(client, project, log.id)
