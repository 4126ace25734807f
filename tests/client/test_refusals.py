"""Each reported refusal with the real client: stuck before the repair, and whole after it."""

import os
import pty
import select
import subprocess
import termios
import time

import pytest

from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes, plan_repair
from tests.acting import fix
from tests.agents import refused
from tests.agents.gemini.sessions import dated
from tests.agents.refused import REPORTS, data_of, long_text, markers, reported, with_call
from tests.agents.subject import PROJECT, Turn
from tests.agents.subjects import SUBJECTS
from tests.resume_kit import mock_api
from tests.resume_kit.codex import api_rules as codex_rules
from tests.resume_kit.codex import mock_api as codex_api
from tests.resume_kit.gemini import api_rules as gemini_rules
from tests.resume_kit.pi.client import for_client
from tests.resume_kit.resume import resume

pytestmark = [pytest.mark.client, pytest.mark.timeout(900)]

IN_CI = {"claude/thinking_with_extra_key", "codex/too_many_image_bytes", "pi/wide_image_among_many", "codex/long name"}
LIMITS = {
    "codex/too_many_image_bytes": codex_rules.image_bytes_of(200_000),
    "codex/huge result": codex_rules.context_of(8000),
    "gemini/huge result": gemini_rules.context_of(8000),
    "pi/huge result": mock_api.context_of(20_000),
    "claude/huge input": mock_api.context_of(200_000),
}
UNAVAILABLE = "Summary unavailable due to context limits. Older messages were truncated."
DESCRIBED = {
    "claude/stale search": (refused.claude_with_stale_search, "stale-server-result"),
    "claude/huge input": (lambda: with_call("claude", arguments={"command": long_text(1_100_000)}), "too-long"),
    "codex/long name": (lambda: with_call("codex", arguments={"x" * 291: "SAY_2"}), "codex-oversized-value"),
    "codex/huge input": (lambda: refused.codex_with_custom_input(1_100_000), "codex-oversized-value"),
    "codex/huge result": (lambda: with_call("codex", long_text(35_000)), "codex-too-long"),
    "codex/no summary": (lambda: refused.codex_summarised_as(""), "codex-failed-summary"),
    "gemini/huge result": (lambda: with_call("gemini", long_text(35_000)), "gemini-too-long"),
    "pi/huge result": (lambda: with_call("pi", long_text(200_000)), "pi-too-long"),
    "pi/stale thinking": (refused.pi_with_stale_thinking, "pi-bad-thinking"),
    "pi/no summary": (lambda: refused.pi_summarised_as(UNAVAILABLE, fromHook=True), "pi-failed-summary"),
}


def fail_to_summarise(body):
    return mock_api.Reply([mock_api.text("OK")], status=200 if mock_api.is_conversation(body) else 400)


def compact_on_request(body):
    is_asked = body["input"][-1]["type"] == "compaction_trigger"
    return codex_api.Reply([codex_api.compaction() if is_asked else codex_api.message("OK")])


RESPONDERS = {"pi/huge result": fail_to_summarise, "codex/huge result": compact_on_request}


def each(names):
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in IN_CI)) for name in names]
    )


def resumed(home, name, data):
    """Returns the turn, and the transcript as the client left it. Each call gets a home of its own."""
    subject, limit = SUBJECTS[name.partition("/")[0]], LIMITS.get(name)
    if subject.name == "claude":
        outcome = resume("2.1.50", data, timeout=300, limit=limit)
        return Turn(outcome.accepted, outcome.text, outcome.output), outcome.transcript
    root = home.path / f"home-{len(list(home.path.glob('home-*')))}"
    (project := root / "app").mkdir(parents=True)
    data = for_client(data, project) if subject.name == "pi" else dated(data)
    with subject.client(root, subject.versions[-1]) as client:
        client.api.limit, client.api.responder = limit, RESPONDERS.get(name, client.api.responder)
        path = subject.place(root, data, project)
        turn = client.say(project, "continue", subject.agent.layout.session_id_of(str(path)))
    return turn, path.read_bytes().replace(bytes(project), PROJECT.encode())


def repair(subject, data):
    plan = plan_repair(BytesSource(data), subject.inspector, all_fixes)
    assert plan.remaining == ()
    return plan.rules, plan.result.read(0, plan.result.size)


@each(REPORTS)
def test_a_reported_session_sends_every_marker_after_its_repair(home, name):
    subject, data = reported(name)
    before, left = resumed(home, name, data)
    assert not before.accepted or len(markers(before.sent)) < REPORTS[name].markers
    rules, repaired = repair(subject, left)
    assert REPORTS[name].rule in rules
    after, left = resumed(home, name, repaired)
    assert after.accepted, after.output
    assert len(markers(after.sent)) == REPORTS[name].markers
    assert repair(subject, left)[0] == []


@each(DESCRIBED)
def test_a_described_shape_is_found_from_what_the_client_logs_and_is_repaired(home, name):
    (build, rule), subject = DESCRIBED[name], SUBJECTS[name.partition("/")[0]]
    whole = markers((data := data_of(session := build())).decode())
    before, left = resumed(home, name, data)
    assert not before.accepted or markers(before.sent) < whole
    if name == "codex/huge result":  # The first error is no issue, because the client may still compact.
        before, left = resumed(home, name, left)
    if subject.name == "gemini":  # The client logs the error only in a terminal.
        left = refused.refuse(
            "gemini", session, "The input token count exceeds the maximum number of tokens allowed 8000."
        )
    rules, repaired = repair(subject, left)
    assert rules == [rule]
    after, _ = resumed(home, name, repaired)
    assert after.accepted, after.output
    # Codex now gets to compact, which keeps only the prompts.
    assert markers(after.sent) == ({"USER_1", "USER_2"} if name == "codex/huge result" else whole)


@pytest.mark.exhaustive
async def test_gemini_resumes_the_whole_of_a_split_session_after_its_repair(home, start_service):
    (project := home.path / "app").mkdir()

    def recent(data):
        return dated(data, 1 if b"Subtask" in data else 2)

    whole, later = refused.place_split_session(home.path, project, recent)
    with SUBJECTS["gemini"].client(home.path, SUBJECTS["gemini"].versions[-1]) as client:
        before = client.say(project, "continue", "290a418e")
        assert before.accepted
        assert markers(before.sent) == set()
        await fix(await start_service(), "290a418e", unsafe=True, force=True)
        after = client.say(project, "continue", "290a418e")
    assert after.accepted, after.output
    assert len(markers(after.sent)) == 12
    assert "Subtask finished." in after.sent
    assert not whole.exists()
    assert not later.exists()


@pytest.mark.exhaustive
def test_the_error_that_gemini_logs_in_a_terminal_is_recognised(home):
    (project := home.path / "app").mkdir()
    subject, session = SUBJECTS["gemini"], with_call("gemini", images=[refused.NOT_AN_IMAGE])
    path, (screen, terminal) = subject.place(home.path, session.data, project), pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    termios.tcsetwinsize(terminal, (50, 120))
    shown, deadline = bytearray(), time.monotonic() + 60

    def wait_until(condition):
        while not condition():
            assert time.monotonic() < deadline, shown[-2000:]
            if select.select([screen], [], [], 0.5)[0]:
                shown.extend(os.read(screen, 1 << 16))

    with subject.client(home.path, subject.versions[-1]) as client:
        command = client.command("--resume", session.id)
        with subprocess.Popen(command, cwd=project, start_new_session=True, **streams) as process:
            try:
                wait_until(lambda: b"SAY_2" in shown and b"$patch" in path.read_bytes())
                os.write(screen, b"carry_on")
                wait_until(lambda: b"carry_on" in shown)
                time.sleep(0.5)  # The client takes a faster Enter for a part of pasted text.
                os.write(screen, b"\r")
                wait_until(lambda: b'"type":"error"' in path.read_bytes())
            finally:
                process.kill()
    os.close(screen)
    os.close(terminal)
    (issue,) = subject.inspector.read(source := BytesSource(path.read_bytes())).check(source).issues
    assert issue.rule == "gemini-refused-media"
    assert "The API said: “Provided image is not valid.”" in issue.message
