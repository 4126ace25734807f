"""A pi or Codex session whose folder differs between machines is archived once, and travels as appends."""

import re
import secrets

import pytest

from riffd.base.source import digest
from tests.features.erase.searching import KEY, holders
from tests.features.sync.agents import Chat, files_of, project
from tests.features.sync.machines import run
from tests.features.sync.test_redacting import on_the_server

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("agent", ["pi", "codex"])]


def versions_of(machine):
    return [version for entry in machine.service.catalog.entries.values() for version in entry.versions]


def go_on(chat, machine, marker):
    (path,) = files_of(machine, chat.agent)
    chat.go_on(path, marker, machine.project)


def folders_in(machine, agent):
    (path,) = files_of(machine, agent)
    return set(re.findall(r'"cwd": ?"(.*?)"', path.read_text()))


def check_in_step(agent, marker, *machines):
    for machine in machines:
        assert marker in files_of(machine, agent)[0].read_text()
        assert folders_in(machine, agent) == {str(machine.project)}
        assert machine.problems == {}
        assert machine.alerts == []


async def test_each_change_of_machine_sends_only_the_new_turn(group, a, agent):
    b = await group.add("b" if agent == "codex" else "with-a-longer-name")
    (chat := Chat(agent)).say(secrets.token_hex(50_000)).save(a, a.project)
    await run(a, b)
    for turn, (one, other) in enumerate([(b, a), (a, b), (b, a)]):
        await one.start()
        before = one.link.bytes_sent
        go_on(chat, one, f"TURN_{turn}")
        await run(one, other)
        assert one.link.bytes_sent - before < 10_000
        check_in_step(agent, f"TURN_{turn}", a, b)
    assert [len(versions_of(machine)) for machine in (a, b)] == [1, 1]
    assert [machine.service.journal.changes for machine in (a, b)] == [{}, {}]


async def test_a_session_that_waited_for_its_project_is_archived_once(a, b, agent):
    (chat := Chat(agent)).say("ONE").save(a, a.project)
    await run(a)
    a.lose_project()
    b.lose_project()
    await run(b)
    assert files_of(b, agent) == []
    project(b, "app")
    project(a, "app")
    await run(b)
    assert len(versions_of(b)) == 1
    go_on(chat, b, "TWO")
    await run(b, a)
    check_in_step(agent, "TWO", a, b)
    assert (await b.ask("verify"))["problems"] == []


async def test_the_shared_bytes_can_be_sent_again_from_the_adapted_file(group, a, b, agent):
    (chat := Chat(agent)).say("ONE").save(a, a.project)
    await run(a, b)
    go_on(chat, b, "TWO")
    await run(b)
    await group.engine.run("DELETE sync_piece")
    await run(c := await group.add("c"), b, c, b, c)
    assert "TWO" in files_of(c, agent)[0].read_text()
    assert c.alerts == []


@pytest.mark.parametrize("on_origin", [True, False])
async def test_a_redaction_keeps_the_machines_in_step(group, a, b, agent, on_origin):
    (chat := Chat(agent)).say(KEY).save(a, a.project)
    await run(a, b)
    go_on(chat, b, KEY)
    await run(b, a)
    await (a if on_origin else b).ask("redact", secret=KEY)
    await run(a, b, a, b, a)
    for turn, (one, other) in enumerate([(b, a), (a, b)]):
        go_on(chat, one, f"TURN_{turn}")
        await run(one, other)
        check_in_step(agent, f"TURN_{turn}", a, b)
    await run(c := await group.add("c"))
    assert "TURN_1" in files_of(c, agent)[0].read_text()
    assert holders(a.home.path) + holders(b.home.path) + holders(c.home.path) == []
    assert KEY.encode() not in await on_the_server(a)


async def test_a_divergence_keeps_both_sides(a, b, agent):
    (chat := Chat(agent)).say("ONE").save(a, a.project)
    await run(a, b)
    go_on(chat.fork(), b, "SIDE_B")
    go_on(chat, a, "SIDE_A")
    await run(a, b, a)
    for machine in (a, b):
        texts = [path.read_text() for path in files_of(machine, agent)]
        assert sorted(("SIDE_A" in text, "SIDE_B" in text) for text in texts) == [(False, True), (True, False)]
        assert {folder for text in texts for folder in re.findall(r'"cwd": ?"(.*?)"', text)} == {str(machine.project)}


async def test_a_secret_in_the_other_machines_folder_name_is_redacted_from_the_sync_state(group, a, agent):
    a.project = project(a, KEY)
    Chat(agent).say("ONE").save(a, a.project)
    b = await group.machine("b", sync={"paths": {str(a.project): "~/app"}})
    await run(a, await group.join(b))
    await b.ask("redact", secret=KEY)
    (file,) = b.service.sync.member.state.files.values()
    assert file.adaptations
    assert KEY not in repr(file.adaptations)
    async with b.service.sync.member._sender._reader.open_archived(file, file.history.last) as shared:
        assert digest(shared) == file.history.last.sha256
