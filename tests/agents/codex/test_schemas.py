"""A later Codex may migrate its databases. riffd goes on if what it uses is still there, and otherwise says so."""

import shutil

import pytest

from tests.acting import fix, status, undo
from tests.agents.codex.homes import header_of, rules_found
from tests.agents.codex.subject import SUBJECT
from tests.projects import move

STATE, HISTORY = "state_5", "thread_history_1"
BREAKING = {
    "threads.cwd": (STATE, "ALTER TABLE threads RENAME COLUMN cwd TO workspace"),
    "threads.history_mode": (STATE, "ALTER TABLE threads DROP COLUMN history_mode"),
    "table threads": (STATE, "ALTER TABLE threads RENAME TO sessions"),
    "table thread_items": (HISTORY, "DROP TABLE thread_items"),
    "thread_turns.thread_id": (HISTORY, "ALTER TABLE thread_turns RENAME COLUMN thread_id TO session_id"),
}


def migrate(codex, name, statement="CREATE TABLE bookmarks (id)"):
    with codex.database(name) as database:
        database.execute(statement)
        database.execute("INSERT INTO _sqlx_migrations VALUES (1000)")


async def test_a_stale_row_is_corrected_after_a_harmless_migration(codex, service):
    codex.open_once(path := codex.session(), history_mode="legacy")
    migrate(codex, STATE, "ALTER TABLE threads ADD COLUMN colour")
    assert [repair["rules"] for repair in (await fix(service, path))["repairs"]] == [["codex-stale-database"]]
    assert codex.row(path)["history_mode"] == "paginated"


async def test_a_stale_screen_is_cleared_after_a_harmless_migration(codex, service):
    codex.open_once(path := codex.session())
    migrate(codex, HISTORY)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-2]))
    await fix(service, path)
    assert codex.screens() == []


async def test_a_move_updates_the_row_after_a_harmless_migration(codex, service):
    codex.open_once(path := codex.session())
    migrate(codex, STATE)
    await move(service, codex.project, "/srv/shop")
    assert codex.row(path)["cwd"] == "/srv/shop"


@pytest.mark.parametrize("missing", BREAKING)
async def test_fix_names_what_a_migration_has_removed_and_changes_nothing(codex, service, missing):
    codex.open_once(path := codex.session())
    path.write_bytes(data := SUBJECT.damage(path.read_bytes()))
    migrate(codex, *BREAKING[missing])
    (skipped,) = (await fix(service, path))["skipped"]
    assert missing in skipped["reason"]
    assert f"{BREAKING[missing][0]}.sqlite" in skipped["reason"]
    assert path.read_bytes() == data


async def test_status_names_the_difference_and_flags_no_healthy_session(codex, service):
    codex.open_once(codex.session())
    migrate(codex, *BREAKING["threads.cwd"])
    await service.catch_up()
    report = await status(service)
    assert "threads.cwd" in str(report["errors"])
    assert report["issues_open"] == 0


async def test_a_database_with_a_higher_number_in_its_name_is_named_and_the_old_one_is_not_written(codex, service):
    codex.open_once(path := codex.session(), history_mode="legacy")
    shutil.copy(codex.folder / "state_5.sqlite", codex.folder / "state_10.sqlite")
    assert "state_10.sqlite" in str((await fix(service, path))["skipped"])
    assert codex.row(path)["history_mode"] == "legacy"


@pytest.mark.parametrize("missing", ["threads.cwd", "table thread_items"])
async def test_a_move_leaves_a_session_whose_database_cannot_follow(codex, service, missing):
    codex.open_once(path := codex.session())
    migrate(codex, *BREAKING[missing])
    result = await move(service, codex.project, "/srv/" + "long" * 50)
    assert result["moved"] == []
    assert missing in result["skipped"][0]["reason"]
    assert header_of(path)["cwd"] == codex.project


async def test_an_undo_that_cannot_restore_the_row_is_refused(codex, service):
    codex.open_once(path := codex.session(), history_mode="legacy")
    (repair,) = (await fix(service, path))["repairs"]
    migrate(codex, *BREAKING["threads.cwd"])
    assert "threads.cwd" in str((await undo(service, repair["id"]))["skipped"])


async def test_with_the_database_rule_off_the_rollout_alone_is_repaired(codex, start_service):
    codex.open_once(path := codex.session())
    path.write_bytes(SUBJECT.damage(path.read_bytes()))
    migrate(codex, *BREAKING["threads.cwd"])
    service = await start_service(rules={"disabled": ["codex-stale-database"]})
    assert (await fix(service, path))["repairs"][0]["rules"] == ["codex-invalid-item-id"]


def test_a_database_that_codex_has_not_finished_creating_is_not_reported(codex):
    with codex.database() as state:
        state.execute("DROP TABLE threads")
    assert rules_found(codex.session()) == []
