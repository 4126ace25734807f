"""Codex's lock and databases: touched only where the file cannot cure the session, on record, and undoably."""

import shutil

import pytest
import zstandard

from riffd.agents.codex import Codex
from riffd.editing import writing
from tests.acting import about, exported, fix, undo
from tests.agents.codex.homes import header_of, rules_found
from tests.agents.codex.subject import SUBJECT

STALE = ["codex-stale-database"]
PROVIDERS = 'model_provider = "new"\n[model_providers.new]\n'


def damage(path):
    path.write_bytes(SUBJECT.damage(path.read_bytes()))
    return path


def pack(path):
    (packed := path.with_suffix(".jsonl.zst")).write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    return packed


async def test_a_session_is_live_while_its_lock_is_held_whatever_force_says(codex, service):
    path = damage(codex.session())
    with codex.held(path):
        (skipped,) = (await fix(service, path, force=True))["skipped"]
    assert skipped["live"]
    assert len((await fix(service, path))["repairs"]) == 1, "the file of a lock that nobody holds counts for nothing"


async def test_no_client_gets_the_lock_during_the_write(codex, service, monkeypatch):
    path, commit, refusals = damage(codex.session()), writing.commit, []

    def commit_with_a_client_starting(*arguments):
        with pytest.raises(BlockingIOError) as refusal, codex.held(path):
            pass
        refusals.append(refusal)
        commit(*arguments)

    monkeypatch.setattr(writing, "commit", commit_with_a_client_starting)
    await fix(service, path)
    assert len(refusals) == 1
    assert [each.name for each in (codex.folder / "thread-writer-locks").iterdir()] == [".coordination.lock"]


def test_the_lock_is_found_when_the_sessions_are_linked_in_from_elsewhere(codex, tmp_path):
    path = codex.session()
    shutil.move(sessions := codex.folder / "sessions", tmp_path / "big disk")
    sessions.symlink_to(tmp_path / "big disk")
    with codex.held(path):
        assert Codex().client.client_finder([])(str(path.resolve()), None, force=False, fresh=True) is not None


async def test_a_padded_repair_leaves_both_databases_alone(codex, service):
    codex.open_once(path := damage(codex.session()))
    before = [each.read_bytes() for each in sorted(codex.folder.glob("*.sqlite"))]
    assert len((await fix(service, path))["repairs"]) == 1
    assert [each.read_bytes() for each in sorted(codex.folder.glob("*.sqlite"))] == before


@pytest.mark.parametrize("column", ["rollout_path", "history_mode", "model_provider"])
async def test_a_stale_row_is_corrected_and_the_undo_puts_it_back(codex, service, column):
    (codex.folder / "config.toml").write_text("[model_providers.mock]")
    codex.open_once(path := codex.session())
    right, data = codex.row(path), path.read_bytes()
    wrong = {"rollout_path": f"/old/home/{path.name}", "history_mode": "legacy", "model_provider": "gone"}[column]
    codex.open_once(path, **{column: wrong})
    (repair,) = (await fix(service, path))["repairs"]
    assert repair["rules"] == STALE
    assert codex.row(path) == right
    assert path.read_bytes() == data
    assert service.catalog.at(str(path)).issues == ()
    await undo(service, repair["id"])
    assert codex.row(path) == right | {column: wrong}


def test_a_database_that_is_none_raises_no_issue(codex):
    (codex.folder / "state_5.sqlite").write_bytes(b"no database" * 100)
    assert rules_found(codex.session()) == []


def test_a_row_that_names_another_copy_which_exists_is_right(codex, tmp_path):
    path = codex.session()
    codex.open_once(path, rollout_path=shutil.copy(path, tmp_path))
    assert rules_found(path) == []


async def test_a_database_that_cannot_be_written_leaves_the_file_as_it_was(codex, service):
    codex.open_once(path := damage(codex.session()), history_mode="legacy")
    with codex.database() as state:
        state.execute("CREATE TRIGGER no BEFORE UPDATE ON threads BEGIN SELECT RAISE(FAIL, 'refused'); END")
    data = path.read_bytes()
    assert "cannot be updated: refused" in (await fix(service, path))["skipped"][0]["reason"]
    assert path.read_bytes() == data


async def test_a_crash_between_the_row_and_the_file_puts_the_row_back(codex, service, start_service, monkeypatch):
    codex.open_once(path := damage(codex.session()), history_mode="legacy")
    monkeypatch.setattr(writing, "commit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await fix(service, path)
    assert codex.row(path)["history_mode"] == "paginated"
    await start_service(quiet_seconds=0)
    assert codex.row(path)["history_mode"] == "legacy"


async def test_only_the_screen_of_a_file_that_has_shrunk_is_cleared(codex, service):
    path, other = codex.session(), codex.session()
    for each in (path, other):
        codex.open_once(each)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-2]))
    assert (await fix(service, path))["repairs"][0]["rules"] == STALE
    assert codex.screens() == [header_of(other)["id"]]


async def test_a_provider_that_is_gone_is_replaced_only_on_request(codex, service):
    codex.open_once(path := codex.session())
    assert rules_found(path) == [], "without settings, nothing tells which providers there are"
    (codex.folder / "config.toml").write_text(PROVIDERS)
    assert (await fix(service, path))["repairs"] == []
    await fix(service, path, unsafe=True)
    assert header_of(path)["model_provider"] == "new"
    assert codex.row(path)["model_provider"] == "new"


def test_a_provider_of_a_profile_is_not_gone(codex):
    (codex.folder / "config.toml").write_text(PROVIDERS)
    (codex.folder / "work.config.toml").write_text("\ufeff[model_providers.mock]\r\n")
    assert rules_found(codex.session()) == []


async def test_a_session_stays_one_when_it_is_compressed_and_comes_back_plain(codex, service):
    data, session = (path := codex.session()).read_bytes(), header_of(path)["id"]
    await service.catch_up()
    packed = pack(path)
    await service.catch_up()
    assert [(entry.path, len(entry.versions)) for entry in service.catalog.sessions()] == [(str(packed), 1)]
    assert await exported(service, session) == data
    packed.unlink()
    await about(service, "restore", session)
    assert path.read_bytes() == data


async def test_a_compressed_rollout_is_unpacked_for_its_repair(codex, service):
    packed = pack(damage(path := codex.session()))
    assert (await fix(service, packed))["remaining"] == []
    assert list(path.parent.iterdir()) == [path]
    assert rules_found(path) == []


async def test_a_compressed_file_that_is_damaged_is_named_and_kept(codex, service):
    (packed := pack(codex.session())).write_bytes(b"not zstd at all")
    assert "cannot be unpacked" in (await fix(service, packed))["skipped"][0]["reason"]
    assert packed.read_bytes() == b"not zstd at all"
