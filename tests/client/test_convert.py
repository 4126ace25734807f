"""The real target client sends exactly the markers of a converted session that the source's own client sends."""

import re
from itertools import count
from pathlib import Path

import pytest

from tests.agents.gemini.sessions import dated
from tests.agents.subject import Turn
from tests.agents.subjects import SUBJECTS
from tests.features.convert.sessions import RECORDINGS, markers
from tests.resume_kit.pi.client import for_client
from tests.resume_kit.resume import CURRENT, resume

pytestmark = [pytest.mark.client, pytest.mark.timeout(900)]

IN_CI = {"codex/deep"}
_HOMES = count()


def resumed(home, agent, data, prompts=("continue",)):
    """Returns the last turn, and the transcript as the client left it."""
    subject = SUBJECTS[agent]
    if agent == "claude":
        for prompt in prompts:
            data = (outcome := resume(CURRENT, data, timeout=300, prompt=prompt)).transcript
        return Turn(outcome.accepted, outcome.text, outcome.output), data
    root = home.path / f"home-{next(_HOMES)}"
    (project := root / "app").mkdir(parents=True)
    data = for_client(data, project) if agent == "pi" else dated(data)
    with subject.client(root, subject.versions[-1]) as client:
        path = subject.place(root, data, project)
        for prompt in prompts:
            turn = client.say(project, prompt, subject.agent.layout.session_id_of(str(path)))
    return turn, path.read_bytes()


def converted(home, source, data, target):
    ran = home.riffd("convert", SUBJECTS[source].place(home.path, data), "--to", target, "--json")
    assert ran.code == 0, ran.err
    return Path(ran.json["path"]).read_bytes()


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
