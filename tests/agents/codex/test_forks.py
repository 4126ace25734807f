"""Rollouts that go on from others, through repairs, moves, restores and sync."""

import shutil
from contextlib import suppress
from copy import deepcopy

import pytest

from riffd.base.errors import RiffdError
from riffd.editing import incoming
from tests.acting import about, append, fix, undo
from tests.agents.codex.builder import line_of
from tests.agents.codex.homes import CodexHome, header_of, inherited_by, rules_found
from tests.agents.subject import PROJECT
from tests.facade import perform
from tests.features.sync.machines import Engine, Group, run

LONG = "/home/dev/" + "long" * 50


class Killed(BaseException):
    pass


def needing_room(codex):
    """A rollout whose repair has to make a line longer."""
    rollout = codex.rollout().turn(1)
    return codex.write(
        rollout.add("response_item", {"type": "message", "role": "user", "content": "USER_9"}).turn(2).spend(200)
    )


def go_on(path):
    ordinal = path.read_bytes().count(b"\n") + header_of(path).get("history_base", {}).get("end_ordinal_exclusive", 0)
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": f"LATER_{ordinal}"}]}
    time = f"2026-02-01T00:00:{ordinal % 60:02}.000Z"
    append(path, line := line_of({"timestamp": time, "ordinal": ordinal, "type": "response_item", "payload": message}))
    return line


async def move(service, old, new):
    return await perform(service, "move", {"old": old, "new": new})


async def test_a_fork_keeps_its_share_through_a_repair_of_its_parent_and_the_undo(codex, service):
    fork = codex.fork(parent := needing_room(codex))
    share, later = inherited_by(fork, parent), go_on(parent)
    (repair,) = (await fix(service, parent))["repairs"]
    assert len(inherited_by(fork, parent)) > len(share)
    assert inherited_by(fork, parent) + later == parent.read_bytes()
    await undo(service, repair["id"])
    assert inherited_by(fork, parent) == share


async def test_a_fork_is_corrected_at_the_next_start_after_a_crash(codex, service, start_service, monkeypatch):
    fork = codex.fork(parent := needing_room(codex))
    monkeypatch.setattr("riffd.editing.changes.propose_dependent_edit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await fix(service, parent)
    assert inherited_by(fork, parent) != parent.read_bytes()
    await (await start_service(quiet_seconds=0)).catch_up()
    assert inherited_by(fork, parent) == parent.read_bytes()


async def test_a_parent_waits_while_a_fork_that_would_have_to_change_is_live(codex, service):
    fork = codex.fork(parent := needing_room(codex))
    data = parent.read_bytes()
    with codex.held(fork):
        (skipped,) = (await fix(service, parent))["skipped"]
    assert fork.name in skipped["reason"]
    assert parent.read_bytes() == data


async def test_a_version_without_the_turns_of_a_fork_does_not_replace_its_parent(codex, service):
    parent = codex.write(rollout := codex.rollout().turn(1))
    await service.catch_up()
    rollout.records[0]["payload"]["originator"] = "rewritten"
    codex.fork(codex.write(rollout.turn(2)))
    with pytest.raises(RiffdError, match="would lose turns that its fork"):
        await about(service, "restore", parent, version=1, force=True)


@pytest.mark.parametrize("originator", [b"", b"a much longer name"], ids=["shorter", "longer"])
async def test_an_offset_is_found_again_after_another_program_changed_the_parent(codex, service, originator):
    fork = codex.fork(parent := codex.session())
    await service.catch_up()
    parent.write_bytes(parent.read_bytes().replace(b"codex-tui", originator))
    await service.catch_up()
    assert [change.rules for change in service.journal.changes.values()] == [["codex-fork-offset"]]
    assert inherited_by(fork, parent) == parent.read_bytes()


async def test_an_offset_is_not_corrected_unasked_where_the_provider_reports_fixed_numbers(codex, service):
    fork = codex.fork(parent := codex.session(), tokens=200)
    parent.write_bytes(parent.read_bytes().replace(b"codex-tui", b""))
    assert (await fix(service, fork))["repairs"] == []
    await fix(service, fork, unsafe=True)
    assert inherited_by(fork, parent) == parent.read_bytes()


async def test_a_fork_goes_on_from_a_cut_parent_only_on_request(codex, service):
    fork = codex.fork(parent := codex.session())
    parent.write_bytes(kept := b"".join(parent.read_bytes().splitlines(keepends=True)[:-5]))
    assert (await fix(service, fork))["repairs"] == []
    await fix(service, fork, unsafe=True)
    assert header_of(fork)["history_base"]["end_byte_offset"] == len(kept)
    assert rules_found(fork) == []


async def test_a_lost_ancestor_is_reported_on_its_forks_until_one_of_them_is_restored(codex, service):
    fork = codex.fork(codex.fork(first := codex.session()))
    await service.catch_up()
    first.unlink()
    await service.catch_up()
    assert [issue.rule for issue in service.catalog.at(str(fork)).issues] == ["codex-missing-parent"]
    assert (await about(service, "restore", fork))["restored"] == [str(first)]
    await service.catch_up()
    assert service.catalog.at(str(fork)).issues == ()


def test_a_parent_is_found_among_the_archived_sessions(codex):
    fork = codex.fork(parent := codex.session())
    (archived := codex.folder / "archived_sessions").mkdir()
    parent.rename(archived / parent.name)
    assert rules_found(fork) == []


def test_a_copy_of_a_fork_that_lies_alone_has_no_issue(codex, tmp_path):
    assert rules_found(shutil.copy(codex.fork(codex.session()), tmp_path)) == []


async def test_the_id_of_a_reverted_session_means_its_latest_file(codex, service):
    revert = codex.revert(first := codex.session())
    codex.open_once(first)
    await service.catch_up()
    assert codex.row(first)["rollout_path"] == str(revert)
    shutil.rmtree(first.parent)
    restored = await about(service, "restore", first.stem[-36:])
    assert restored["restored"] == [str(revert), str(first)]


def test_a_revert_that_the_session_has_not_followed_is_left_out(codex):
    revert = codex.revert(first := codex.session())
    go_on(first)
    codex.open_once(first)
    assert rules_found(revert) == []


@pytest.mark.parametrize("new", ["/home/a", LONG], ids=["shorter", "longer"])
async def test_a_move_changes_file_and_row_and_keeps_every_fork_whole(codex, service, new):
    last = codex.fork(fork := codex.fork(parent := codex.session()))
    codex.open_once(parent)
    data = parent.read_bytes()
    moved = await move(service, PROJECT, new)
    assert [header_of(path)["cwd"] for path in (parent, fork, last)] == [new] * 3
    assert codex.row(parent)["cwd"] == new
    assert inherited_by(fork, parent) == parent.read_bytes()
    assert inherited_by(last, fork) == fork.read_bytes()
    assert (await undo(service, moved["id"]))["skipped"] == []
    assert parent.read_bytes() == data
    assert codex.row(parent)["cwd"] == PROJECT
    assert inherited_by(last, fork) == fork.read_bytes()


async def test_a_move_that_a_live_fork_held_up_can_be_repeated(codex, service):
    fork = codex.fork(parent := codex.session())
    with codex.held(fork):
        assert len((await move(service, PROJECT, LONG))["skipped"]) == 2
    assert len((await move(service, PROJECT, LONG))["moved"]) == 2
    assert header_of(parent)["cwd"] == LONG


async def test_a_deleted_session_is_restored_into_another_project(codex, service, tmp_path):
    path = codex.session()
    await service.catch_up()
    path.unlink()
    await about(service, "restore", path, to=str(tmp_path))
    assert header_of(path)["cwd"] == str(tmp_path)


async def test_an_excluded_project_is_not_archived(codex, start_service):
    codex.session()
    await (service := await start_service(exclude=[PROJECT])).catch_up()
    assert service.catalog.sessions() == []


async def test_a_repair_does_not_reach_into_a_fork_that_is_excluded(codex, start_service):
    parent, codex.project = needing_room(codex), "/home/dev/private"
    before = (fork := codex.fork(parent)).read_bytes()
    await (await start_service(mode="observe")).catch_up()
    await (await start_service(exclude=[codex.project])).catch_up()
    assert fork.read_bytes() == before
    assert inherited_by(fork, parent) == parent.read_bytes()


@pytest.fixture
async def machines(tmp_path):
    group = Group(tmp_path, await Engine().start())
    for name in ("aaa", "b"):
        (tmp_path / f"user-{name}/.codex/sessions").mkdir(parents=True)
    yield await group.add("aaa"), await group.add("b")
    await group.aclose()


def on(machine, path):
    return machine.home.path / ".codex" / str(path).partition("/.codex/")[2]


async def test_a_synced_fork_brings_a_parent_whose_project_is_not_there(machines):
    a, b = machines
    codex = CodexHome(a.home.path, "/only/on/a")
    parent = codex.session()
    await run(a, b)
    assert not on(b, parent).exists()
    codex.project = str(a.project)
    fork = codex.fork(parent)
    await run(a, b)
    assert inherited_by(on(b, fork), on(b, parent)) == parent.read_bytes()


async def test_a_session_names_each_machines_own_folder_and_goes_back_and_forth_as_one(machines):
    a, b = machines
    codex = CodexHome(a.home.path, a.project)
    fork = codex.fork(parent := codex.session())
    await run(a, b)
    assert header_of(on(b, parent))["cwd"] == str(b.project)
    line = go_on(parent)
    await run(a, b)
    assert on(b, parent).read_bytes().endswith(line)
    assert b.service.journal.changes == {}, "an append is taken as an append"
    line = go_on(on(b, parent))
    await run(b, a, b)
    assert parent.read_bytes().endswith(line)
    assert header_of(parent)["cwd"] == str(a.project)
    assert rules_found(fork) == []
    assert a.alerts + b.alerts == []


async def test_the_repair_of_a_parent_travels_with_that_of_its_fork(machines):
    a, b = machines
    codex = CodexHome(a.home.path, a.project)
    await a.start(mode="observe")
    fork = codex.fork(parent := needing_room(codex))
    await run(a, b)
    await run(await a.start(mode="auto"), b, a, b)
    assert [rules_found(on(machine, path)) for machine in machines for path in (parent, fork)] == [[]] * 4
    assert inherited_by(on(b, fork), on(b, parent)) == on(b, parent).read_bytes()
    assert a.alerts + b.alerts == []


async def test_a_fork_is_not_joined_to_the_turns_that_its_parent_took_on_another_machine(machines):
    a, b = machines
    here = CodexHome(a.home.path, a.project)
    parent = here.write(rollout := here.rollout().turn(1).spend(100))
    await run(a, b)
    start = len(rollout.records)
    for path, own in ((parent, deepcopy(rollout).turn(2).spend(200)), (on(b, parent), rollout.turn(444).spend(210))):
        append(path, b"".join(map(line_of, own.records[start:])))
    fork = here.fork(parent)
    await run(a, b, a, b)
    assert (await fix(b.service, on(b, fork)))["repairs"] == []
    assert [issue.risk for issue in b.service.catalog.at(str(on(b, fork))).issues] == ["other_turns"]
    assert inherited_by(fork, parent) == parent.read_bytes()


async def test_a_session_that_was_only_opened_on_one_machine_has_not_diverged(machines):
    a, b = machines
    path = CodexHome(a.home.path, a.project).session()
    await run(a, b)
    settings = {"type": "thread_settings_applied", "thread_settings": {}}
    append(
        on(b, path),
        line_of({"timestamp": "2026-03-01T00:00:00Z", "ordinal": 99, "type": "event_msg", "payload": settings}),
    )
    line = go_on(path)
    await run(b, a, b)
    assert a.alerts + b.alerts == []
    assert on(b, path).read_bytes().endswith(line)


@pytest.mark.parametrize("step", ["create", "append"])
async def test_a_crash_just_after_a_localised_write_makes_no_second_session(machines, monkeypatch, step):
    a, b = machines
    path, write = CodexHome(a.home.path, a.project).session(), getattr(incoming, step)
    await run(a, *([b] if step == "append" else []))
    go_on(path)
    await run(a)

    def write_and_die(*arguments):
        write(*arguments)
        raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(incoming, step, write_and_die)
        await run(b)
    line = go_on(path)
    await run(a, await b.start(), a)
    assert a.alerts + b.alerts == []
    assert on(b, path).read_bytes().endswith(line)
