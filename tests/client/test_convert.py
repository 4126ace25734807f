"""The real target client sends exactly the markers of a converted session that the source's own client sends."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from random import Random

import pytest

from tests.agents import refused
from tests.agents.gemini.sessions import dated
from tests.agents.subject import PROJECT, Turn
from tests.agents.subjects import SUBJECTS
from tests.client.test_session_page import User
from tests.features.convert.sessions import RECORDINGS, markers
from tests.home import FULL_SIZE
from tests.resume_kit import api_rules
from tests.resume_kit.codex import api_rules as codex_rules
from tests.resume_kit.pi.client import for_client
from tests.resume_kit.resume import CURRENT, resume
from tests.terminal import Terminal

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
    own, _ = resumed(home, source, data)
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
def test_a_copy_takes_two_more_turns_and_stays_healthy(home, target):
    data = RECORDINGS["claude/2.1.328-read_edit_search"]
    turn, left = resumed(home, target, converted(home, "claude", data, target), ("TURN_1", "TURN_2"))
    assert turn.accepted, turn.output
    assert markers(turn.sent) >= {"TURN_1", "TURN_2", *markers(SUBJECTS["claude"].sent(data))}
    assert home.riffd("scan", SUBJECTS[target].place(home.path, left), "--json").json["issues"] == []


def refusable(agent, random):
    """Returns a session, and a test for the one random block, field or size of it that the mock refuses."""
    name = f"field {random.getrandbits(32)}"
    match random.choice(["image", "name", "nesting", "control", "output", "input"]):
        case "image":
            image = refused.png(random.randrange(8, 200), random.randrange(8, 200))
            return refused.with_call(agent, images=[image]), lambda sent: image in sent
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


@pytest.mark.exhaustive
@pytest.mark.parametrize("agent", SUBJECTS)
@pytest.mark.parametrize("seed", range(100 if FULL_SIZE else 6))
def test_a_copy_gets_past_a_refusal_that_no_rule_knows(home, agent, seed):
    session, is_refused = refusable(agent, Random(seed))
    violation = (codex_rules if agent == "codex" else api_rules).Violation("invalid_value", "Request not accepted.")

    def limit(body):
        sent = body.get("messages") or body.get("input") or body.get("contents")
        return violation if is_refused(json.dumps(sent)) else None

    data = refused.data_of(session)
    turn, left = resumed(home, agent, data, limit=limit)
    if turn.accepted:
        pytest.skip("the client gets past this refusal by itself")
    turn, _ = resumed(home, agent, converted(home, agent, left, agent), limit=limit)
    assert turn.accepted, turn.output
    assert markers(turn.sent) >= markers(SUBJECTS[agent].sent(data))


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", SUBJECTS)
def test_resume_in_shows_the_conversation_in_a_terminal(home, target):
    source = "pi" if target == "claude" else "claude"
    with ExitStack() as stack:
        user = User(stack, Path(os.path.realpath(home.path / "user")), target)
        data = refused.data_of(refused.with_call(source)).replace(PROJECT.encode(), bytes(user.project))
        path = SUBJECTS[source].place(Path(user.shell["cwd"]), data, str(user.project))
        if target == "claude":
            approved = {"customApiKeyResponses": {"approved": ["dummy-key"], "rejected": []}}
            trusted = {"projects": {str(user.project): {"hasTrustDialogAccepted": True}}}
            state = {"hasCompletedOnboarding": True, "theme": "dark", **approved, **trusted}
            (user.path.parents[2] / ".claude.json").write_text(json.dumps(state))
        terminal = stack.enter_context(Terminal(120, 60))
        command = f"exec riffd resume '{path}' --in {target}"
        process = stack.enter_context(
            subprocess.Popen(command, **user.shell, **terminal.streams, stdout=terminal.device)
        )
        try:
            terminal.wait_until(lambda: "Use existing model" in terminal.text or "USER_2" in terminal.text)
            terminal.type("2" * ("Use existing model" in terminal.text))  # Codex advertises a newer model.
            terminal.wait_for("DONE_1", "USER_2")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
