"""The real Codex client is the judge: it fails or loses history before a repair, and sends everything after it."""

import re
from random import Random

import pytest

from riffd.editing.plan import all_fixes
from tests.acting import fix
from tests.agents.codex import faults
from tests.agents.codex.builder import rollouts, without_events
from tests.agents.codex.judging import DAMAGED, HEALTHY, fixed, issues_in, rules_in
from tests.agents.codex.subject import SUBJECT
from tests.resume_kit.codex.client import CodexClient, path_for, resume, thread_id_of
from tests.rule_fixtures import fixture_of

pytestmark = pytest.mark.client

WHOLE = [f"{kind}_{n}" for n in (1, 2, 3) for kind in ("USER", "SAY", "OUT", "DONE")]
OUT_OF_THE_MODELS_SIGHT = ("injected/no_events", "injected/ordinal_goes_back", "injected/torn_utf8_last_line")
SAMPLE = {f"injected/{name}" for name in ("id_wrong_prefix", "legacy_header_not_first", "torn_middle_line")}


def sampled(cases, sample):
    return [pytest.param(case, marks=[pytest.mark.exhaustive] * (case not in sample)) for case in cases]


def markers_in(text):
    return list(dict.fromkeys(re.findall(r"(?:USER|SAY|OUT|DONE)_\d+", text)))


def screen_of(home, data):
    with CodexClient(home) as client:
        path_for(home, session := thread_id_of(data)).write_bytes(data)
        with client.server(home) as server:
            return markers_in(server.screen(session))


@pytest.mark.parametrize("name", sampled(sorted(DAMAGED.keys() - OUT_OF_THE_MODELS_SIGHT), SAMPLE))
def test_a_damaged_rollout_fails_or_loses_history_and_is_whole_once_repaired(name):
    before, _ = resume(data := rollouts()[name])
    assert not before.accepted or markers_in(before.sent) != WHOLE
    after, left = resume(fixed(data))
    assert after.accepted, after.output
    assert markers_in(after.sent) == WHOLE
    assert issues_in(left) == ()


@pytest.mark.parametrize("name", sampled(sorted(DAMAGED), {"injected/ordinal_goes_back"}))
def test_the_screen_shows_every_turn_of_a_repaired_rollout(tmp_path, name):
    said = [marker for marker in screen_of(tmp_path, fixed(rollouts()[name])) if not marker.startswith("OUT")]
    assert said == [marker for marker in WHOLE if not marker.startswith("OUT")]


@pytest.mark.exhaustive
def test_the_screen_hides_a_turn_whose_ordinals_go_back(tmp_path):
    assert "USER_3" not in screen_of(tmp_path, rollouts()["injected/ordinal_goes_back"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["recorded/three_turns", "recorded/legacy"])
async def test_a_rollout_without_events_is_listed_and_shown_only_once_repaired(home, start_service, name):
    path = SUBJECT.place(home.path, without_events(rollouts()[name]))
    with CodexClient(home.path) as client:

        def look():
            with client.server(home.path) as server:
                return len(server.ask("thread/list")["data"]), markers_in(server.screen(path.stem[-36:]))

        assert look() == (0, [])
        await fix(await start_service(quiet_seconds=0), path)
        assert look() == (1, [marker for marker in WHOLE if not marker.startswith("OUT")])
        assert markers_in(client.say(home.path, "continue", path.stem[-36:]).sent) == WHOLE
    assert issues_in(path.read_bytes()) == ()


@pytest.mark.exhaustive
def test_a_new_home_resumes_a_rollout_with_half_a_character_at_its_end_only_once_repaired(tmp_path):
    def is_resumed(home, data):
        with CodexClient(home) as client:
            path_for(home, session := thread_id_of(data)).write_bytes(data)
            return client.say(home, "continue", session).accepted

    assert not is_resumed(tmp_path / "before", data := rollouts()["injected/torn_utf8_last_line"])
    assert is_resumed(tmp_path / "after", fixed(data))


@pytest.mark.parametrize(
    "name",
    sampled([n for n in HEALTHY if n.count("/") == 1 and "interrupt_reasoning" not in n], {"recorded/kill_tool"}),
)
def test_a_healthy_rollout_resumes_and_stays_healthy(name):
    turn, left = resume(rollouts()[name])
    assert turn.accepted, turn.output
    assert issues_in(left) == ()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "rule"),
    [("recorded/interrupt_reasoning", "codex-dangling-reasoning"), ("injected/id_too_long", "codex-invalid-item-id")],
)
def test_a_refusal_that_the_client_logged_is_put_down_to_its_cause_and_cured(name, rule):
    _, refused = resume(rollouts()[name])
    assert rules_in(refused) == [rule]
    assert issues_in(repaired := fixed(refused)) == ()
    assert resume(repaired)[0].accepted


@pytest.mark.exhaustive
def test_oversized_arguments_are_refused_until_they_are_emptied():
    assert not resume(data := fixture_of("codex", "codex-oversized-arguments"))[0].accepted
    assert resume(fixed(data, all_fixes))[0].accepted


@pytest.mark.parametrize("seed", sampled(range(60), range(1)))
def test_after_several_faults_at_once_it_sends_what_the_other_tests_take_it_to_send(seed):
    random = Random(seed)
    victim = SUBJECT.plant(SUBJECT.healthy(random), random.choices(list(faults.FAULTS), k=3), random)
    turn, _ = resume(repaired := fixed(victim.data, all_fixes))
    assert markers_in(turn.sent) == markers_in(SUBJECT.sent(repaired)), (victim.planted, turn.output)
    assert turn.accepted or "reasoning_without_follower" in turn.output, (victim.planted, turn.output)
