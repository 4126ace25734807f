"""The real target client sends exactly the markers of a converted session that the source's own client sends."""

import json
import os
import re
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from random import Random

import pytest

from riffd.base.source import BytesSource
from tests.agents import refused
from tests.agents.codex.builder import rollouts
from tests.agents.codex.judging import fixed
from tests.agents.gemini.sessions import dated
from tests.agents.subject import PROJECT, Turn
from tests.agents.subjects import SUBJECTS
from tests.client.user import User
from tests.features.convert.sessions import RECORDINGS, markers, repetitive
from tests.home import FULL_SIZE, PUBLIC
from tests.judging import needs_public
from tests.resume_kit import api_rules
from tests.resume_kit.codex import api_rules as codex_rules
from tests.resume_kit.codex.client import path_for, thread_id_of
from tests.resume_kit.pi.client import for_client
from tests.resume_kit.resume import CURRENT, resume

pytestmark = [pytest.mark.client, pytest.mark.timeout(900)]

IN_CI = {"codex/deep"}
_HOMES = count()


def resumed(home, agent, data, prompts=("continue",), limit=None):
    """Returns the last turn, and the transcript as the client left it."""
    subject = SUBJECTS[agent]
    if agent == "claude":
        for prompt in prompts:
            data = (outcome := resume(CURRENT, data, timeout=300, limit=limit, prompt=prompt)).transcript
        return Turn(outcome.accepted, outcome.text, outcome.output), data
    root = home.path / f"home-{next(_HOMES)}"
    (project := root / "app").mkdir(parents=True)
    data = for_client(data, project) if agent == "pi" else dated(data)
    data = re.sub(rb',"comp_hash":"\d+"', b"", data)  # Codex would compact after a change of model.
    with subject.client(root, subject.versions[-1]) as client:
        client.api.limit = limit
        path = subject.place(root, data, project)
        for prompt in prompts:
            turn = client.say(project, prompt, subject.agent.layout.session_id_of(str(path)))
    return turn, path.read_bytes().replace(bytes(project), PROJECT.encode())


def converted(home, source, data, target):
    (home.path / ".codex").mkdir(exist_ok=True)
    (home.path / ".codex/config.toml").write_text('model_provider = "mock"\n[model_providers.mock]\n')
    ran = home.riffd("convert", SUBJECTS[source].place(home.path, data), "--to", target, "--json")
    assert ran.code == 0, ran.err
    copy = (path := Path(ran.json["path"])).read_bytes()
    path.unlink()
    return copy


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n not in IN_CI)) for n in RECORDINGS]
)
def test_every_target_sends_what_the_source_sends(home, name):
    source, data = name.partition("/")[0], RECORDINGS[name]
    own, left = resumed(home, source, data)
    if name == "codex/interrupt_reasoning":  # The mock refuses it until riffd has removed the reasoning's id.
        own, _ = resumed(home, source, fixed(left))
    assert own.accepted, own.output
    differences = {}
    for target in SUBJECTS:
        turn, _ = resumed(home, target, converted(home, source, data, target))
        assert turn.accepted, (target, turn.output)
        assert len(re.findall("<riffd-note>", turn.sent)) == 1
        differences[target] = markers(turn.sent) ^ markers(own.sent)
    assert differences == {target: set() for target in SUBJECTS}


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", SUBJECTS)
def test_a_continued_copy_counts_only_its_own_responses(home, target):
    _, left = resumed(home, target, converted(home, "claude", bytes(repetitive()), target), ("TURN_1", "TURN_2"))
    path = SUBJECTS[target].place(home.path, left)
    assert home.riffd("waste", path, "--json").json["wasted_calls"] == 0
    report = home.riffd("duplicates", path, "--json").json
    assert (report["responses"], report["duplicated"]) == (2, 0)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", SUBJECTS)
def test_a_copy_takes_two_more_turns_and_stays_healthy(home, target):
    data = RECORDINGS["claude/2.1.328-read_edit_search"]
    turn, left = resumed(home, target, converted(home, "claude", data, target), ("TURN_1", "TURN_2"))
    assert turn.accepted, turn.output
    assert markers(turn.sent) >= {"TURN_1", "TURN_2", *markers(SUBJECTS["claude"].sent(data))}
    assert home.riffd("scan", SUBJECTS[target].place(home.path, left), "--json").json["issues"] == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("recording", ["fork", "revert", "compact_encrypted", "compact_mid_turn", "kill_tool"])
def test_every_target_sends_what_codex_sends_of_an_unusual_rollout(home, recording):
    """A fork and a revert span two files. In place of an encrypted summary, the copy has the history before it."""
    files = {name: data for name, data in sorted(rollouts().items()) if name.startswith(f"recorded/{recording}")}
    with SUBJECTS["codex"].client(home.path, SUBJECTS["codex"].versions[-1]) as client:
        for name, data in files.items():
            path = path_for(home.path, thread_id_of(data))
            (path := path.with_stem(Path(name).name) if len(files) > 1 else path).write_bytes(data)
        copies = {target: home.riffd("convert", path, "--to", target, "--json").json for target in SUBJECTS}
        own = client.say(home.path, "continue", thread_id_of(data), ("--cd", home.path, "--sandbox", "read-only"))
    assert own.accepted, own.output
    for target, copy in copies.items():
        turn, _ = resumed(home, target, Path(copy["path"]).read_bytes())
        assert turn.accepted, (target, turn.output)
        has_earlier_history = any(each["kind"] == "encrypted_summary" for each in copy["omitted"])
        assert has_earlier_history == recording.startswith("compact")
        assert (
            markers(turn.sent) > markers(own.sent) if has_earlier_history else markers(turn.sent) == markers(own.sent)
        )


def public_sessions():
    sources = {path: BytesSource(path.read_bytes()) for path in sorted(PUBLIC.rglob("*.jsonl"))}
    summaries = {path: SUBJECTS["claude"].inspector.read(each).summarise(each) for path, each in sources.items()}
    return [path for path, summary in summaries.items() if summary.messages and not summary.is_subagent]


@pytest.mark.exhaustive
@needs_public
@pytest.mark.parametrize("target", SUBJECTS)
def test_the_copy_of_every_public_session_is_accepted(home, target):
    sessions = public_sessions()
    assert len(sessions) > 20
    for path in sessions:
        turn, _ = resumed(home, target, converted(home, "claude", path.read_bytes(), target))
        assert turn.accepted, (path.name, turn.output)
        assert "<riffd-note>" in turn.sent, path.name


@pytest.fixture
def user_of(home):
    with ExitStack() as stack:
        yield lambda agent: User(stack, Path(os.path.realpath(home.path / "user")), agent, prompt=None)


def refusable(agent, random):
    """Returns a session, and a test for the one random block, field or size of it that the mock refuses."""
    name = f"field {random.getrandbits(32)}"
    match random.choice(["image", "reasoning", "name", "nesting", "control", "output", "input"]):
        case "image":
            image = refused.png(random.randrange(8, 200), random.randrange(8, 200))
            return refused.with_call(agent, images=[image]), lambda sent: image in sent
        case "reasoning":
            return refused.with_reasoning(agent), lambda sent: "THINK_2" in sent
        case "name":
            return refused.with_call(agent, arguments={"command": "ls", name: "x"}), lambda sent: name in sent
        case "nesting":
            return refused.with_call(agent, arguments={"nested": [[1]]}), lambda sent: re.search(r'": ?\[\[1', sent)
        case "control":
            return refused.with_call(agent, "OUT_2 \x01"), lambda sent: "u0001" in sent
        case "output":
            session = refused.with_call(agent, refused.long_text(size := random.randrange(25_000, 35_000)))
        case _:
            command = refused.long_text(size := random.randrange(10_000, 90_000))
            session = refused.with_call(agent, arguments={"command": command})
    return session, lambda sent: sent.count("word ") > size // 6


def stuck_session(user, random):
    """Draws sessions until the client is refused, since it leaves out or shortens some blocks by itself."""
    violation = (codex_rules if user.agent == "codex" else api_rules).Violation(
        "invalid_value", "Request not accepted."
    )
    while True:
        session, is_refused = refusable(user.agent, random)

        def limit(body, is_refused=is_refused):
            sent = body.get("messages") or body.get("input") or body.get("contents")
            return violation if is_refused(json.dumps(sent)) else None

        user.api.limit, path = limit, user.place(user.agent, data := refused.data_of(session))
        session_id = SUBJECTS[user.agent].agent.layout.session_id_of(str(path))
        if user.agent == "claude":
            turn = user.client.run("-p", "--resume", session_id, "continue", timeout=300)
            is_stuck, output = turn.exit_code != 0, turn.stdout
        else:
            turn = user.client.say(user.project, "continue", session_id)
            is_stuck, output = not turn.accepted, turn.output
        if is_stuck:
            assert violation.message in output
            return path, data
        for each in user.client.home.rglob(f"*{session_id}*.jsonl"):
            each.unlink()


@pytest.mark.exhaustive
@pytest.mark.parametrize("agent", SUBJECTS)
@pytest.mark.parametrize("seed", range(100 if FULL_SIZE else 6))
def test_resume_in_gets_past_a_refusal_that_no_rule_knows(user_of, agent, seed):
    path, data = stuck_session(user := user_of(agent), Random(seed))
    prompt = "AGAIN_1" if agent == "codex" else "-p AGAIN_1"
    with user.at_a_terminal(f"exec riffd resume '{path}' --in {agent} -- {prompt}") as terminal:
        terminal.wait_until(lambda: user.request_with("AGAIN_1"), 90)
    request = user.request_with("AGAIN_1")
    assert request.violations == []
    assert markers(json.dumps(request.body)) >= markers(SUBJECTS[agent].sent(data))


def other_agents_session(user):
    source = "pi" if user.agent == "claude" else "claude"
    return user.place(source, refused.data_of(refused.with_call(source)))


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", SUBJECTS)
def test_resume_in_shows_the_conversation_in_a_terminal(user_of, target):
    path = other_agents_session(user := user_of(target))
    with user.at_a_terminal(f"exec riffd resume '{path}' --in {target}") as terminal:
        terminal.wait_for("DONE_1", "USER_2")


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", SUBJECTS)
def test_the_targets_own_picker_lists_the_copy_under_its_title(user_of, target):
    path = other_agents_session(user := user_of(target))
    user.run(f"riffd convert '{path}' --to {target}")
    picker = {"claude": "--resume", "codex": "resume", "gemini": "--list-sessions", "pi": "--resume"}[target]
    with user.at_a_terminal(f"cd '{user.project}' && exec {target} {picker}") as terminal:
        terminal.wait_for("USER_1")
        assert "riffd-note" not in terminal.text
