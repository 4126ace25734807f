"""A forget or a redaction erases what it names on every machine, nothing else, and survives every upheaval."""

import json
import os
import time
from random import Random

import pytest

from riffd.base.errors import RiffdError
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.features.erase.aging import dated
from tests.features.erase.searching import COVERED, KEY, holders
from tests.features.sync.machines import SESSION, run
from tests.features.sync.test_redacting import on_the_server

pytestmark = pytest.mark.slow

OTHER = f"{SESSION[:-1]}2"
PHRASE = "the blue staging cluster"
each_agent = pytest.mark.parametrize(
    "subject", [pytest.param(s, id=name, marks=[pytest.mark.slow] * (name != "claude")) for name, s in SUBJECTS.items()]
)


def with_text(subject, machine, text, seed=0):
    """A healthy session of that agent in the machine's project, whose first prompt holds the text."""
    data = subject.healthy(Random(seed)).replace(PROJECT.encode(), bytes(machine.project))
    marker = next(each for each in (b"USER_0", b"USER_1") if each in data)
    return subject.place(machine.home.path, data.replace(marker, text.encode()), str(machine.project))


async def forget(machine, session=SESSION):
    return await machine.ask("forget", session=str(session), cwd="/")


async def lift(machine, session=SESSION):
    return await machine.ask("lift", session=str(session), cwd="/")


async def remaining(machine):
    return [place for job in (await machine.ask("status"))["erasures"] for place in job["remaining"]]


async def rejoin(group, machine):
    await machine.ask("sync_leave")
    return await group.join(machine)


async def rekey(group, machine):
    group.key = (await machine.ask("sync_rekey"))["key"]


def storing_text(tables):
    return {"database": {**tables.SETTINGS, "store_text": True}}


@each_agent
@pytest.mark.parametrize("upheaval", ["lost state", "leave and join", "lost state on the other machine"])
async def test_a_lifted_forget_is_never_applied_again(group, a, b, subject, upheaval):
    path = with_text(subject, a, "ONLY_COPY")
    await run(a, b)
    await forget(a, path)
    await run(b, a)
    survivor = b if "other" in upheaval else a
    (own,) = [each for each in survivor.home.path.rglob(path.name) if "riffd" not in each.parts]
    await lift(survivor, own)
    await run(survivor)
    own.unlink()
    await run(survivor)

    await (rejoin(group, a) if upheaval == "leave and join" else survivor.lose_sync_state())
    await run(a, b, a, b)

    assert b"ONLY_COPY" in survivor.archived()
    assert (b if survivor is a else a).archived() == b""


async def test_a_forget_spares_the_only_copy_of_later_turns_and_asks(a, b):
    a.talk("1")
    await run(a, b)
    await forget(a)
    b.link.is_down = True
    b.talk("later")
    os.utime(b.path(), (time.time() + 1,) * 2)
    await run(b)
    b.path().unlink()
    await run(b)
    b.link.is_down = False
    await run(b, a)

    assert b"ASK_later" in b.archived()
    assert a.archived() == b""
    assert f"`riffd forget --lift {b.path()}` keeps it" in " ".join(b.status["warnings"])
    assert [place["host"] for place in await remaining(a)] == ["b"]

    await forget(b)
    await run(b, a, b)

    assert b.archived() == b""
    assert await remaining(a) == []
    assert b.problems == {}


async def test_a_machine_that_joins_after_a_lift_gets_the_session(group, a, b):
    a.talk("1")
    await run(a, b)
    await forget(a)
    await run(b, a)
    await lift(a)
    a.talk("2")
    await run(a, late := await group.add("late"))
    assert late.path().read_bytes() == a.path().read_bytes()


@pytest.mark.parametrize("upheaval", ["lost state", "leave and join", "rekey"])
async def test_a_forget_that_was_not_sent_yet_is_not_cancelled(group, a, b, upheaval):
    a.talk("PRIVATE")
    await run(a, b)
    a.link.is_down = True
    assert [place["place"] for place in (await forget(a))["remaining"]] == ["relay", "machine"]
    if upheaval == "leave and join":
        await a.ask("sync_leave")
    a.link.is_down = False
    await (a.lose_sync_state() if upheaval == "lost state" else a.start())
    if upheaval == "rekey":
        await rekey(group, a)
    await group.join(b if upheaval == "rekey" else a)
    await run(a, b, a)

    assert b.archived() == b""
    assert b"PRIVATE" not in await on_the_server(a)
    assert await remaining(a) == []


@each_agent
async def test_a_forget_that_arrives_takes_the_projects_path_along(a, b, subject):
    path = with_text(subject, a, "PRIVATE")
    await run(a, b, b)
    assert str(b.project) in (b.home.data / "projects.json").read_text()
    await forget(a, path)
    await run(b)
    assert json.loads((b.home.data / "projects.json").read_text()) == {}


@each_agent
async def test_a_text_that_is_common_on_another_machine_goes_only_from_the_named_files(a, b, subject):
    with_text(subject, a, PHRASE)
    await run(a, b)
    before = (common := with_text(subject, b, f"{PHRASE} " * 500, seed=1)).read_bytes()
    await a.ask("redact", secret=PHRASE)
    await run(b)

    assert common.read_bytes() == before
    assert [name for name in holders(b.home.path, PHRASE) if "riffd" not in name] == [
        str(common.relative_to(b.home.path))
    ]
    await run(a, b, a)
    for machine in (a, b):
        assert "too common" in " ".join(place["reason"] for place in await remaining(machine))
        assert machine.status["to_take"] == 0


async def test_a_text_that_is_common_in_the_named_file_stays_there_and_nothing_is_lost(a, b):
    a.talk(PHRASE)
    await run(a, b)
    b.talk(f"{PHRASE} " * 250)
    before = b.path().read_bytes()
    await a.ask("redact", secret=PHRASE)
    await run(b, a, b, a)

    assert b.path().read_bytes() == before
    assert PHRASE not in a.path().read_text()
    assert [len(machine.copies) for machine in (a, b)] == [1, 1]
    assert a.problems == b.problems == {}


@each_agent
@pytest.mark.parametrize("upheaval", ["rekey", "rekey and lost state", "the first machine leaves"])
async def test_a_redaction_stays_pending_until_every_machine_has_it(group, a, b, c, subject, upheaval):
    with_text(subject, a, KEY)
    await run(a, b, c, a)
    await a.ask("redact", secret=KEY)
    await run(c, a)
    if upheaval == "the first machine leaves":
        await a.ask("sync_leave")
    else:
        await rekey(group, a)
        await run(await a.lose_sync_state() if "lost" in upheaval else a, await group.join(c), a)
    assert [place["host"] for place in await remaining(a)] == ["b"]

    await run(await group.join(b), a, c, b, a, c)

    assert [holders(machine.home.path) for machine in (a, b, c)] == [[], [], []]
    assert KEY.encode() not in await on_the_server(b)
    assert await remaining(c) == []
    assert list(c.home.data.glob("redaction-*")) == []


async def test_what_a_lost_machine_sent_last_is_redacted_and_kept(a, b):
    a.talk(KEY)
    await run(a, b)
    b.talk("last words")
    await run(b)
    await a.ask("redact", secret=KEY)
    await run(a)
    assert "SAY_last words" in a.path().read_text()
    assert KEY.encode() not in await on_the_server(a)


@each_agent
@pytest.mark.parametrize("job", ["forget", "redact"])
async def test_the_rows_of_a_machine_that_has_left_go_too(group, tables, subject, job):
    a, b = [await group.add(name, **storing_text(tables)) for name in "ab"]
    path = with_text(subject, a, KEY)
    with_text(subject, a, "UNRELATED", seed=1)
    await run(a, b)
    await b.ask("sync_leave")
    assert KEY in (await tables.text_by_host())["b"]

    done = await (forget(a, path) if job == "forget" else a.ask("redact", secret=KEY))

    texts = await tables.text_by_host()
    assert KEY not in texts["a"] + texts["b"]
    assert "UNRELATED" in texts["b"]
    assert [place["host"] for place in done["remaining"]] == ["b"]
    assert "has left the group" in done["remaining"][0]["reason"]


@each_agent
@pytest.mark.parametrize("has_sync", [True, False])
@pytest.mark.parametrize("job", ["forget", "redact"])
async def test_a_home_from_a_backup_does_not_store_what_was_erased(group, tables, tmp_path, subject, job, has_sync):
    a = await (group.add if has_sync else group.machine)("a", **storing_text(tables))
    path = with_text(subject, a, KEY)
    await run(a)
    backup = await a.back_up(tmp_path / "backup")

    async def erase():
        await (forget(a, path) if job == "forget" else a.ask("redact", secret=KEY))

    await erase()
    await run(a)
    await a.restore_backup(backup)
    await a.service.store.flush()  # The daemon's tables do not wait for sync.
    assert KEY not in (await tables.text_by_host())["a"]
    assert f"`riffd {job}" in " ".join((await a.ask("status"))["database"]["warnings"])
    await run(a)
    assert KEY not in (await tables.text_by_host())["a"]

    await erase()
    await run(a, a)

    text = (await tables.text_by_host())["a"]
    assert KEY not in text
    assert (COVERED in text) == (job == "redact")
    assert (await a.ask("status"))["database"]["warnings"] == []
    assert a.problems == {}


async def test_a_backup_from_before_the_secret_needs_nothing(a, b, tmp_path):
    a.talk("clean")
    await run(a, b)
    backup = await b.back_up(tmp_path / "backup")
    a.talk(KEY)
    await run(a, b)
    await a.ask("redact", secret=KEY)
    await run(b, a, b)

    await run(await b.restore_backup(backup), a, b)

    assert b.path().read_bytes() == a.path().read_bytes()
    assert b.problems == {}


async def test_a_restored_machine_is_told_that_unarchived_files_may_hold_the_secret(a, b, tmp_path):
    b.write(b.home.client / "history.jsonl", KEY)
    await run(a, b, a)
    backup = await b.back_up(tmp_path / "backup")
    await a.ask("redact", secret=KEY)
    await run(b, a, b)

    await run(await b.restore_backup(backup))
    assert ["prompt histories" in place["reason"] for place in await remaining(b)] == [True]

    await b.ask("redact", secret=KEY)
    await run(b, a, b)
    assert await remaining(a) == await remaining(b) == []


async def test_redacting_another_secret_does_not_release_a_backup(a, b, tmp_path):
    a.talk(f"{KEY} pw-4Hx9-made-up")
    await run(a, b)
    backup = await b.back_up(tmp_path / "backup")
    await a.ask("redact", secret=KEY)
    await run(b, a, b)
    await run(await b.restore_backup(backup))

    await b.ask("redact", secret="pw-4Hx9-made-up")
    await run(b, a, b, a)

    assert holders(a.home.path) == []
    assert "run `riffd redact`" in " ".join(b.status["warnings"])


async def test_a_machine_that_joins_with_its_own_copy_does_not_bring_the_secret_back(group, a):
    a.talk(KEY)
    b = await group.machine("b")
    b.write(b.path(), a.path().read_bytes())
    await run(a)
    await a.ask("redact", secret=KEY)
    await run(a, await group.join(b), a, b, a)
    assert holders(a.home.path) == []
    assert "run `riffd redact`" in " ".join(b.status["warnings"])


@each_agent
@pytest.mark.parametrize("job", ["forget", "redact"])
async def test_a_server_from_a_backup_is_cleared_again(group, tables, subject, job):
    a, b = [await group.add(name, **storing_text(tables)) for name in "ab"]
    path = with_text(subject, a, KEY)
    await run(a, b)
    backups = [(server, await server.snapshot()) for server in (group.engine, tables)]
    await (forget(a, path) if job == "forget" else a.ask("redact", secret=KEY))
    await run(b, a, b)
    for server, snapshot in backups:
        await server.go_back_to(snapshot)

    await run(await a.start(), await b.start(), a, late := await group.add("late"), a, late)

    assert KEY.encode() not in await on_the_server(a)
    assert KEY not in "".join((await tables.text_by_host()).values())
    assert (COVERED.encode() in late.archived()) == (job == "redact")
    assert late.status["to_take"] == 0
    assert late.problems == {}


async def test_a_session_that_grew_in_steps_is_whole_after_the_server_is_restored(group, a, b):
    for marker in (KEY, "2", "3"):
        a.talk(marker)
        await run(a, b)
    snapshot = await group.engine.snapshot()
    await a.ask("redact", secret=KEY)
    await run(b, a, b)
    await group.engine.go_back_to(snapshot)

    await run(a, b, late := await group.add("late"), a, b, late)

    assert late.path().read_bytes() == a.path().read_bytes()
    assert late.problems == {}


async def test_the_user_can_keep_a_session_whose_forget_was_deferred(a, b):
    a.talk("1")
    await run(a, b)
    await forget(a)
    b.talk("later")
    os.utime(b.path(), (time.time() + 1,) * 2)
    await b.service.backlog.read_everything()
    b.path().unlink()
    await run(b)

    await lift(b)
    await run(b, a)

    assert b"ASK_later" in b.archived()
    assert b.problems == {}
    assert ["chose to keep" in place["reason"] for place in await remaining(a)] == [True]
    with pytest.raises(RiffdError, match="names no forgotten session"):
        await lift(b)


async def test_forgetting_a_project_reaches_the_other_machine(a, b):
    for name in ("first", "second"):
        a.talk(name, a.path(name))
    await run(a, b)
    assert len((await b.ask("sessions"))["sessions"]) == 2
    assert len((await a.ask("forget_many", project=str(a.project)))["sessions"]) == 2
    await run(a, b, a)
    assert (await b.ask("sessions"))["sessions"] == []
    assert (await a.ask("status"))["erasures"] == []


async def test_a_change_that_arrives_by_sync_is_no_repair_in_what_people_read(a, b):
    a.talk("1")
    await run(a, b)
    a.path().write_bytes(b"\n" + a.path().read_bytes())
    await run(a, b)
    report = await b.ask("status")
    assert report["repairs"] == 1
    assert report["repaired"] == {"count": 0, "undone": 0, "messages_back": 0, "latest": []}
    assert (await b.ask("overview_page"))["feed"] == []
    assert (await b.ask("sessions_page"))["states"]["repaired"] == 0
    assert [each["label"] for each in (await b.ask("repairs_page"))["repairs"]] == ["Synced change"]


@pytest.mark.parametrize("was_sent", [True, False])
async def test_forgetting_by_age_spares_a_session_that_was_continued_elsewhere(a, b, was_sent):
    a.talk("1")
    a.path().write_bytes(old := dated(a.path().read_bytes(), 400))
    await run(a, b)
    b.talk("NEW")
    b.path().write_bytes(old + dated(b.path().read_bytes().removeprefix(old), 0.01))
    await (run(b) if was_sent else b.service.backlog.read_everything())
    b.path().unlink()
    assert len((await a.ask("forget_many", before="1y"))["sessions"]) == int(not was_sent)
    await run(a, b, a)
    assert b"ASK_NEW" in b.archived()
    assert was_sent or "it has newer messages here" in " ".join(b.problems.values())
