import os
import time

import pytest

from riffd.features.relocate.requests import PickerRow
from tests.acting import append
from tests.features.reads.test_telling import told
from tests.features.sync.machines import SESSION, run


async def test_resume_knows_that_a_session_is_open_on_another_machine(a, b):
    a.home.register_client(a.path())
    a.talk("1")
    await run(a, b)
    assert (await b.ask("session_location", session=SESSION, cwd="/"))["held"] == "a client on a has the session open"
    assert (await b.ask("session_location", session=SESSION, cwd="/", force=True))["held"] is None


@pytest.fixture
async def window(a, b):
    """The client on `a`, whose lid is closed while its session is open."""
    client = a.home.register_client(a.path())
    a.talk("1")
    await run(a, b)
    return client


async def findings_on(machine):
    return [each for each in (await machine.ask("status"))["findings"] if each["kind"] == "continued_elsewhere"]


async def test_resume_knows_when_a_sleeping_machine_was_last_seen(b, window):
    (peer,) = b.service.sync.member.state.peers.values()
    peer.seen_at -= 7200
    b.link.is_down = True
    await run(b)
    remote = (await b.ask("session_location", session=SESSION, cwd="/"))["elsewhere"]
    assert (remote["machine"], remote["is_silent"]) == ("a", True)
    assert remote["seconds_since_seen"] >= 7200
    b.talk("2")
    await run(b)
    assert (await b.ask("session_location", session=SESSION, cwd="/"))["elsewhere"] is None


async def test_the_old_window_is_told_once_and_status_lists_it_until_the_client_exits(a, b, window):
    assert await told(a.service, a.path()) == {}
    b.talk("2")
    await run(b, a)
    assert "has continued on b" in (await told(a.service, a.path()))["systemMessage"]
    assert await told(a.service, a.path()) == {}
    (finding,) = await findings_on(a)
    assert (finding["severity"], finding["command"]) == ("warning", f"riffd resume {SESSION[:8]}")
    assert "ASK_1." in finding["message"]
    window.kill()
    window.wait()
    await run(await a.start())
    assert a.path().read_bytes() == b.path().read_bytes()
    assert await findings_on(a) == []


async def test_lines_without_a_message_are_no_news_for_the_old_window(a, b, window):
    append(b.path(), b'{"type":"last-prompt","lastPrompt":"ASK_1."}\n')
    await run(b, a)
    assert await told(a.service, a.path()) == {}
    assert await findings_on(a) == []


async def test_after_a_divergence_both_sides_are_marked_and_the_latest_is_this_machines(a, b, window):
    a.talk("here")
    os.utime(a.path(), (time.time() - 60,) * 2)
    b.talk("there")
    await run(b, a, b)
    for machine, other in ((a, b), (b, a)):
        (copy,) = machine.copies
        listed = {
            each["id"]: (each["machine"], each["diverged_from"]) for each in (await machine.ask("sessions"))["sessions"]
        }
        assert listed == {SESSION: (machine.name, copy.stem), copy.stem: (other.name, SESSION)}
        rows = map(PickerRow._make, (await machine.ask("picker_list", cwd=str(machine.project)))["rows"])
        assert {row.id: (row.machine, row.state) for row in rows} == {
            SESSION: (machine.name, "open"),
            copy.stem: (other.name, "diverged"),
        }
        assert await machine.ask("latest", cwd=str(machine.project)) == str(machine.path())
        assert machine.status["titles"] == {SESSION: "ASK_1.", copy.stem: "ASK_1."}
    assert f"riffd resume {a.copies[0].stem[:8]}" in (await told(a.service, a.path()))["systemMessage"]
    assert "titles" not in (await a.ask("metrics"))["sync"]

    a.talk("in the copy", a.copies[0])
    await run(a)
    assert await a.ask("latest", cwd=str(a.project)) == str(a.copies[0])
    assert not any(each["diverged_from"] for each in (await a.ask("sessions"))["sessions"])


async def test_a_window_stays_open_when_its_daemon_restarts(a, b, window):
    await run(await a.start(), b)
    assert [each["open_on"] for each in (await b.ask("sessions"))["sessions"]] == ["a"]


async def test_a_session_has_its_last_writer_at_every_moment_of_a_pull(a, b, monkeypatch):
    catalog, writers = b.service.catalog, []
    set_summary = catalog.set_summary

    def note_writer(entry, summary):
        set_summary(entry, summary)
        if entry.summary.messages:
            writers.append(entry.other_machine)

    monkeypatch.setattr(catalog, "set_summary", note_writer)
    for marker in "12":
        a.talk(marker)
        await run(a, b)
    assert set(writers) == {"a"}
    b.talk("3")
    await run(b)
    assert writers[-1] is None


async def test_a_session_that_an_earlier_release_pulled_gets_its_machine(a, b):
    a.talk("1")
    await run(a, b)
    catalog = b.service.catalog
    catalog.note_written_on(entry := catalog.at(str(b.path())), None)
    catalog.save(entry)
    await run(await b.start())
    assert [each["machine"] for each in (await b.ask("sessions"))["sessions"]] == ["a"]


async def test_a_copy_of_another_machines_session_belongs_to_the_project_here(a, b, window):
    [copy] = (await b.ask("copy", targets=[SESSION], cwd="/"))["copies"]
    assert (await b.ask("session_location", session=copy["session"], cwd="/"))["project"] == str(b.project)
    await run(b, a)
    assert a.path(copy["session"]).exists()
