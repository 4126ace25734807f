"""The client's settings and files outside its usual folder of sessions."""

import json
import time

import pytest

from riffd.agents.gemini import layout, sweep
from riffd.base.source import BytesSource
from tests import mac
from tests.acting import about
from tests.agents.gemini.sessions import SESSIONS
from tests.agents.gemini.test_files import dated, days_since_update
from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import KEY, holders, redact


def set_retention(folder, **retention):
    (folder / ".gemini").mkdir(parents=True, exist_ok=True)
    (folder / ".gemini/settings.json").write_text(json.dumps({"general": {"sessionRetention": retention}}))


async def delete_and_restore(path, start_service):
    await (await start_service()).catch_up()
    path.unlink()
    await (service := await start_service()).catch_up()
    await about(service, "restore", path)


async def test_under_a_limit_on_their_number_a_restored_session_is_among_the_newest(home, start_service):
    path = SUBJECTS["gemini"].place(home.path, dated(SESSIONS["basic"], 10))
    set_retention(home.path, maxCount=5)
    await delete_and_restore(path, start_service)
    assert days_since_update(path) < 0.01


def test_under_a_limit_on_their_number_a_synced_session_keeps_its_date(home):
    set_retention(home.path, maxCount=5)
    source, mtime = BytesSource(dated(SESSIONS["basic"], 10)), time.time() - 10 * 86400
    assert sweep.retention_seconds(layout.projects_folder()) == 30 * 86400
    assert sweep.refresh_expiry(source, mtime, layout.projects_folder()) == []


async def test_a_restore_allows_for_the_projects_own_settings(home, start_service):
    path = SUBJECTS["gemini"].place(home.path, dated(SESSIONS["basic"], 10))
    (path.parents[1] / ".project_root").write_text(str(project := home.path / "acme"))
    set_retention(project, maxAge="1w")
    await delete_and_restore(path, start_service)
    assert days_since_update(path) < 7


async def test_on_a_mac_a_session_from_the_sandbox_is_archived_and_restored(home, start_service, monkeypatch):
    mac.pretend(monkeypatch)
    path = SUBJECTS["gemini"].place(home.path / ".cache", dated(SESSIONS["basic"], 10))
    set_retention(home.path, maxAge="1w")
    await delete_and_restore(path, start_service)
    assert days_since_update(path) < 7


@pytest.mark.parametrize("name", ["logs.json", "checkpoint-tag.json", "checkpoints/edit.json"])
async def test_redact_reaches_the_prompt_log_and_saved_chats(home, start_service, name):
    path = SUBJECTS["gemini"].place(home.path, SESSIONS["basic"]).parents[1] / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps([{"message": KEY}]))
    await redact(await start_service())
    assert holders(home.path) == []
