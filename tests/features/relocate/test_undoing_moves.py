"""The edits that a move makes in single sessions are undone with the move, and never alone."""

from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from riffd.editing.editor import Editor
from tests.acting import about, append, repair_id, undo
from tests.agents.codex.homes import CodexHome, inherited_by
from tests.agents.codex.test_databases import pack
from tests.agents.pi.builder import turns as pi_turns
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.builder import line_of
from tests.facade import perform
from tests.projects import move, session_in, with_a_backup

pytestmark = pytest.mark.slow

NEW = "/srv/a-shop"


@pytest.fixture(params=["claude", "codex", "pi"])
def path(request, home):
    """A session whose records a move changes."""
    if request.param == "claude":
        return session_in(home, PROJECT, with_a_backup())
    subject = SUBJECTS[request.param]
    return subject.place(home.path, subject.healthy(Random(1)))


@pytest.fixture(params=["current journal", "released journal"])
def journal_format(request, monkeypatch):
    """Released versions recorded the edits of a move's undo as repairs of their own."""
    if request.param == "released journal":
        describe = Editor._describe

        def describe_as_released(editor, entry, file, before, proposal, actor):
            return describe(
                editor, entry, file, before, replace(proposal, undoes=None) if proposal.moved else proposal, actor
            )

        monkeypatch.setattr(Editor, "_describe", describe_as_released)


async def entries(service):
    """Oldest first."""
    return (await perform(service, "repairs", {}))["repairs"][::-1]


async def move_and_undo(service):
    move_id = (await move(service, PROJECT, NEW))["id"]
    assert (await undo(service, move_id))["skipped"] == []
    return move_id


async def test_the_entries_of_an_undone_move_are_listed_as_undone(start_service, path, journal_format):
    await move_and_undo(await start_service())
    edit, _, reversal, _ = await entries(await start_service())
    assert edit["undone_by"] == reversal["id"]
    assert reversal["kind"] == "undo"
    assert reversal["undoes"] == edit["id"]


async def test_no_entry_of_an_undone_move_can_be_undone(start_service, path, journal_format):
    data = path.read_bytes()
    await move_and_undo(await start_service())
    for entry in reversed(await entries(service := await start_service())):
        assert (await undo(service, entry["id"]))["repairs"] == []
        assert path.read_bytes() == data


async def test_the_dashboard_offers_no_undo_for_an_undone_move(start_service, path, journal_format):
    await move_and_undo(service := await start_service())
    cards = (await perform(service, "repairs_page", {}))["repairs"]
    assert [(card["undo"], card["obstacle"]) for card in cards] == [(None, None)] * 4


async def test_a_session_has_no_repair_left_once_its_move_is_undone(start_service, path):
    await move_and_undo(service := await start_service())
    assert service.journal.repairs_in_effect(service.catalog.at(str(path)).key) == []


async def test_the_entry_of_a_move_in_effect_names_the_move_to_undo(start_service, path):
    result = await move(service := await start_service(), PROJECT, NEW)
    data = (moved := Path(result["moved"][0]["to"])).read_bytes()
    edit, _ = await entries(service)
    assert f"`riffd undo {result['id']}`" in str((await undo(service, edit["id"]))["skipped"])
    assert moved.read_bytes() == data
    card = (await perform(service, "repair_page", {"repair_id": edit["id"]}))["repair"]
    assert card["undo"] is None


async def test_the_entry_of_a_restore_into_another_project_is_not_undone_alone(start_service, path):
    await (service := await start_service()).catch_up()
    path.unlink()
    data = (restored := Path((await about(service, "restore", path, to=NEW))["path"])).read_bytes()
    (edit,) = await entries(service)
    assert f"`riffd move {NEW} {PROJECT}`" in str((await undo(service, edit["id"]))["skipped"])
    assert restored.read_bytes() == data


async def test_undoing_an_undone_move_again_leaves_a_later_move_alone(start_service, path, journal_format):
    first = await move_and_undo(service := await start_service())
    second = await move(service, PROJECT, NEW)
    assert "already undone" in str((await undo(service, first))["skipped"])
    assert NEW.encode() in Path(second["moved"][0]["to"]).read_bytes()


async def test_the_undo_of_a_move_that_changed_no_record_is_no_repair(home, start_service, journal_format):
    session_in(home, PROJECT)
    result = await move(service := await start_service(), PROJECT, NEW)
    backup = {"type": "file-history-delta", "backup": {"realParentDir": f"{NEW}/src"}}
    append(Path(result["moved"][0]["to"]), line_of(backup))
    await undo(service, result["id"])
    assert [entry["kind"] for entry in await entries(service)] == ["move", "undo", "undo"]


async def test_the_offsets_of_a_fork_are_undone_with_the_move(home, start_service, journal_format):
    codex = CodexHome(home.path)
    fork, service = codex.fork(parent := codex.session()), await start_service()
    move_id = (await move(service, PROJECT, "/srv/" + "long" * 50))["id"]
    (offset,) = (entry for entry in await entries(service) if entry["rules"] == ["base"])
    assert f"`riffd undo {move_id}`" in str((await undo(service, offset["id"]))["skipped"])
    await undo(service, move_id)
    for entry in reversed(await entries(service)):
        assert entry["undoes"] or entry["undone_by"]
        assert (await undo(service, entry["id"]))["repairs"] == []
    assert inherited_by(fork, parent) == parent.read_bytes()


async def test_a_repair_between_a_move_and_its_undo_can_still_be_undone(home, start_service, journal_format):
    path = SUBJECTS["pi"].place(home.path, damaged := SUBJECTS["pi"].damage(bytes(pi_turns(3))))
    result = await move(service := await start_service(), PROJECT, NEW)
    repair = await repair_id(service, result["moved"][0]["to"])
    await undo(service, result["id"])
    assert (await undo(service, repair))["skipped"] == []
    assert path.read_bytes() == damaged


async def test_a_session_that_was_deleted_before_its_move_is_restored_with_the_new_folder(start_service, path):
    await (service := await start_service()).catch_up()
    path.unlink()
    result = await move(service, PROJECT, NEW)
    restored = Path((await about(service, "restore", result["moved"][0]["to"]))["path"])
    assert NEW.encode() in restored.read_bytes()


async def test_a_session_that_was_deleted_before_the_undo_is_restored_with_the_old_folder(start_service, path):
    result = await move(service := await start_service(), PROJECT, NEW)
    Path(result["moved"][0]["to"]).unlink()
    await undo(service, result["id"])
    await about(service, "restore", path)
    assert NEW.encode() not in path.read_bytes()


async def test_a_move_is_undone_after_the_client_has_compressed_the_session(home, start_service):
    path = SUBJECTS["codex"].place(home.path, SUBJECTS["codex"].healthy(Random(1)))
    original, moved = path.read_bytes(), await move(await start_service(), PROJECT, NEW)
    pack(path)
    assert (await undo(await start_service(), moved["id"]))["exact"]
    assert path.read_bytes() == original
