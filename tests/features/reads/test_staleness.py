import json
import time
import uuid

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riffd.base.errors import RiffdError
from riffd.features.reads import learning
from riffd.features.reads.staleness import STEPS, Observation, bands_of, learned_seconds
from riffd.storage.load_settings import load_settings
from riffd.transcript.lookups import DENIAL, REUSE
from tests.builder import call, result
from tests.facade import perform
from tests.features.reads.hooked_client import HookedClient, in_process
from tests.features.reads.sessions import Session

AUTO = {"stale_seconds": "auto"}


def repeats(seconds, count=20, *, changed=0, told=0, asked_again=0):
    made = [Observation(uuid.uuid4().hex, seconds, n < changed, n >= count - told, None) for n in range(count)]
    return made + [Observation(uuid.uuid4().hex, 5, None, False, each.call) for each in made[::-1][:asked_again]]


@pytest.mark.parametrize(
    ("evidence", "seconds"),
    [
        pytest.param([], 120, id="none"),
        pytest.param(repeats(200, 19), 120, id="too few"),
        pytest.param(repeats(200, 10) * 2, 120, id="a fork's copies"),
        pytest.param(repeats(240, changed=5), 240, id="a quarter changed"),
        pytest.param(repeats(240, changed=6), 120, id="more changed"),
        pytest.param(repeats(200) + repeats(900), 240, id="a band without evidence stops it"),
        pytest.param([each for age in (*STEPS, 9000) for each in repeats(age)], 1920, id="the upper bound"),
        pytest.param([each for age in (1, *STEPS) for each in repeats(age, changed=20)], 30, id="the lower bound"),
        pytest.param(repeats(100, changed=6) + repeats(50) + repeats(200), 60, id="down goes first"),
        pytest.param(repeats(100, 200, told=20, asked_again=6), 60, id="asked again"),
        pytest.param(repeats(100, told=2, asked_again=2), 120, id="too few were told"),
        pytest.param(repeats(100, 40, changed=6, told=20, asked_again=3), 60, id="both add up"),
    ],
)
def test_the_learned_value(evidence, seconds):
    assert learned_seconds(bands_of(evidence)) == seconds


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 30), st.integers(0, 30)), max_size=8))
def test_more_changes_never_raise_the_value(groups):
    def learned(more):
        evidence = (repeats(age, count, changed=changed + more) for age, count, changed in groups)
        return learned_seconds(bands_of(each for group in evidence for each in group))

    assert learned(3) <= learned(0)


def signal(session, call_id):
    attachment = {"type": "hook_additional_context", "content": [REUSE], "toolUseID": call_id}
    session.node("attachment", attachment=attachment)


def test_only_a_change_that_the_agent_did_not_make_is_evidence():
    session = Session().use().use().use(output="theirs").use("Edit").use(output="mine")
    session.compact()
    assert [repeat.has_changed for repeat in session.use(output="mine").repeats()] == [False, True, None, None]


@pytest.mark.parametrize(("at", "output", "insists"), [(40, "same", True), (41, "same", False), (20, "new", False)])
def test_the_same_call_soon_after_a_block_insists(at, output, insists):
    session = Session().use(output="same", at=0).use(output=DENIAL, is_error=True, at=10).use(output=output, at=at)
    blocked, again = session.repeats()
    assert again.insists_on == (blocked.attempt.id if insists else None)


@pytest.mark.parametrize("when", ["before", "after", "never"])
def test_a_signal_is_found_on_either_side_of_the_result(when):
    session = Session().use(output="same", at=0)
    session.assistant(call("told", file_path="a.txt"), at=10)
    if when == "before":
        signal(session, "told")
    session.user(result("told", "same"))
    signal(session, "told" if when == "after" else "another")
    assert session.use(output="same", at=20).repeats()[-1].insists_on == (None if when == "never" else "told")


def rereading(seconds, *, blocked=False, folder="."):
    session = Session(session=str(uuid.uuid4()))
    for number in range(20):
        start, name = 1000 * number, {"file_path": f"{folder}/{number}.txt"}
        session.use(at=start, **name)
        if blocked:
            session.use(output=DENIAL, is_error=True, at=start + seconds, **name)
        session.use(at=start + seconds + 5, **name)
    return session


async def test_a_learned_value_judges_new_sessions_after_a_restart_and_old_ones_after_a_rebuild(home, start_service):
    home.write(rereading(200))
    learned = await perform(await start_service(reads=AUTO), "waste", {})
    assert learned["staleness"]["seconds"] == 240
    assert learned["wasted_calls"] == 0
    home.write(rereading(200, folder="other"))
    service = await start_service(reads=AUTO)
    assert (await perform(service, "waste", {}))["wasted_calls"] == 20
    await perform(service, "rebuild", {})
    assert (await perform(service, "waste", {}))["wasted_calls"] == 40


async def test_a_fixed_value_ignores_what_was_learned(home, start_service):
    home.write(rereading(200))
    await perform(await start_service(reads=AUTO), "waste", {})
    assert (await perform(await start_service(), "waste", {}))["staleness"]["seconds"] == 120


async def test_a_forgotten_session_is_no_evidence(home, start_service):
    path, service = home.write(rereading(200)), await start_service(reads=AUTO)
    await perform(service, "waste", {})
    await perform(service, "forget", {"session": str(path), "cwd": "/"})
    assert (await perform(service, "waste", {}))["staleness"]["seconds"] == 120


async def test_another_machines_rows_are_no_evidence(home, start_service):
    home.write(rereading(200))
    await perform(service := await start_service(reads=AUTO), "waste", {})
    await service.staleness.learn(service.database, "another")
    assert float(service.staleness) == 120


@pytest.mark.parametrize("saved", [b"", b"[{}]", b"\xff", b'[{"\xff": 1}]', b"null"])
async def test_damaged_evidence_gives_the_usual_value(home, start_service, saved):
    home.data.mkdir(parents=True)
    (home.data / "staleness.json").write_bytes(saved)
    assert float((await start_service(reads=AUTO)).staleness) == 120


async def test_the_daemon_learns_by_itself_and_the_hook_of_an_open_session_follows(home, start_service, monkeypatch):
    service = await start_service(reads=AUTO)
    client = HookedClient(in_process(service), home.path / "app", home.project)
    (client.folder / "a.txt").write_text("text")
    await client.read("a.txt")
    home.write(rereading(90, blocked=True))
    await service.freshness.wait(reading_first=True)
    monkeypatch.setattr(learning, "_LEARNING_SECONDS", 0)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(service.staleness.run, service.database, service.data.origin, service.bus)
        with anyio.fail_after(60):
            while float(service.staleness) != 60:
                await anyio.sleep(0.02)
        tasks.cancel_scope.cancel()
    assert (await client.read("a.txt")).verdict == "waste"
    later = time.time() + 90
    monkeypatch.setattr("riffd.features.reads.responder.time.time", lambda: later)
    assert (await client.read("a.txt")).verdict is None


def test_waste_shows_the_value_and_its_evidence_also_for_a_path(home):
    home.configure('[reads]\nstale_seconds = "auto"\n')
    path = home.write(rereading(90, blocked=True))
    assert "stale after 120 s, until there is enough evidence." in home.riffd("waste", path).out
    assert "stale after 60 s, by the repeats below." in home.riffd("waste").out
    assert "60 to 120 s 20 0 20 20 100%" in " ".join(home.riffd("waste", path).out.split())


@pytest.mark.parametrize(("typed", "value"), [("auto", "auto"), (" Auto", "auto"), ("90", 90)])
def test_the_setting_as_people_type_it(monkeypatch, typed, value):
    monkeypatch.setenv("RIFFD_READS__STALE_SECONDS", typed)
    assert load_settings().reads.stale_seconds == value


@pytest.mark.parametrize("value", ["soon", -1, "nan"])
def test_a_bad_setting_names_both_choices(home, value):
    home.configure(f"[reads]\nstale_seconds = {json.dumps(value)}\n")
    with pytest.raises(RiffdError, match=r'reads.stale_seconds .* number of seconds from 0 up, or "auto"'):
        load_settings()
