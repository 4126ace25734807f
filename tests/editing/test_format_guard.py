"""An edit that no rule asks for changes no byte of a file in an unknown format."""

import pytest

from tests.acting import about, append, undo
from tests.agents.formats import jsonl, records_of, written_by
from tests.agents.gemini.sessions import SESSIONS
from tests.agents.gemini.test_files import dated
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.builder import turns
from tests.facade import perform
from tests.projects import folder_of, move, session_in, with_a_backup


@pytest.mark.parametrize(("novelty", "is_edited"), [({}, True), ({"formatVersion": 2}, False)])
async def test_a_restore_renews_the_date_only_in_a_known_format(home, start_service, novelty, is_edited):
    header, *rest = records_of(dated(SESSIONS["basic"], 40))
    path = SUBJECTS["gemini"].place(home.path, data := jsonl(header | novelty, *rest))
    await (await start_service()).catch_up()
    path.unlink()
    await (service := await start_service()).catch_up()
    await about(service, "restore", path)
    assert (path.read_bytes() != data) is is_edited


@pytest.mark.parametrize(("version", "is_edited"), [("2.1.358", True), ("3.0.0", False)])
async def test_a_move_relocates_the_records_only_in_a_known_format(home, start_service, version, is_edited):
    records = [record | {"cwd": PROJECT} for record in written_by(version, "claude", turns().records)]
    records.append({"type": "file-history-delta", "backup": {"realParentDir": PROJECT}})
    path = SUBJECTS["claude"].place(home.path, data := jsonl(*records))
    (new := home.path / "new").mkdir()
    await (service := await start_service(quiet_seconds=0)).catch_up()
    await perform(service, "move", {"old": PROJECT, "new": str(new)})
    [moved] = home.client.rglob(path.name)
    assert moved != path
    assert (moved.read_bytes() != data) is is_edited


async def test_the_undo_of_a_move_changes_no_record_once_the_format_is_unknown(home, start_service):
    path = session_in(home, PROJECT, with_a_backup())
    moved = await move(await start_service(), PROJECT, "/srv/shop")
    later = with_a_backup()(session="later", cwd="/srv/shop", version="3.0.0")
    append(continued := folder_of(home, "/srv/shop") / path.name, later)
    data = continued.read_bytes()
    assert "does not know their format" in (await undo(await start_service(), moved["id"]))["skipped"][0]["reason"]
    assert path.read_bytes() == data
