import errno
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard

from riffd.base.errors import RiffdError
from riffd.base.source import CHUNK_BYTES
from riffd.features.erase.staging import Stager
from tests.acting import about, append, exported, problems, query, repair_id, status, undo
from tests.agents.gemini import builder as gemini
from tests.agents.subjects import SUBJECTS
from tests.builder import SESSION, Transcript, call, result, text, thinking, turns
from tests.features.erase.searching import (
    COVERED,
    KEY,
    contents,
    covered,
    holders,
    leaky,
    redact,
    sha256,
    started,
    torn_in_a_leak,
)


async def test_nothing_in_the_home_holds_it_afterwards(home, start_service):
    path = home.write(leaky(), f"{SESSION}.jsonl")
    gone = home.write(leaky(Transcript("gone")))
    home.write(f"a\n{KEY}\n".encode(), f"{SESSION}/tool-results/t9.txt")
    home.write(KEY.encode(), "memory/MEMORY.md")
    home.write(leaky(), f".stversions/{SESSION}~20260101-000000.jsonl")
    (home.client / "history.jsonl").write_text(json.dumps({"display": KEY}) + "\n")
    (backups := home.client / "file-history" / SESSION).mkdir(parents=True)
    (backups / "0a@v1").write_text(f"TOKEN={KEY}")
    (backups / "0a@v1").chmod(0o400)
    service = await started(start_service)
    gone.unlink()
    home.write(leaky(turns(1)), path.name)
    await service.catch_up()
    await service.store.flush()
    await service.search.catch_up()
    assert any(name.startswith("data/riffd/store/") for name in holders(home.path))
    before = path.stat()

    done = await redact(service)

    assert holders(home.path) == []
    assert path.read_bytes() == covered(leaky(turns(1)))
    assert path.stat().st_mtime_ns == before.st_mtime_ns
    assert (backups / "0a@v1").stat().st_mode & 0o777 == 0o400
    assert {each["session"] for each in done["sessions"]} == {SESSION, gone.stem}
    assert await exported(service, path, version=1) == covered(leaky())
    assert f"my key is {COVERED}" in await query(service, "SELECT VALUE title FROM session")
    await about(service, "restore", gone.stem)
    assert gone.read_bytes() == covered(leaky(Transcript("gone")))
    assert await problems(service) == []
    assert await problems(await started(start_service)) == []


async def test_a_dry_run_shows_where_it_is_and_changes_nothing(home, start_service):
    path = home.write(leaky())
    service = await started(start_service)
    found = await redact(service, dry_run=True)
    assert found["occurrences"] == 3
    assert found["sessions"][0]["files"][0]["lines"] == [1, 2, 3]
    assert found["sessions"][0]["files"][0]["archived"] == ["1.zst"]
    assert KEY not in json.dumps(found)
    assert path.read_bytes() == bytes(leaky())
    assert not service.journal.redactions


async def test_repairs_can_still_be_undone_and_no_old_hash_is_kept(home, start_service):
    path = home.write(torn_in_a_leak())
    service = await started(start_service, mode="observe")
    issue = next(issue for issue in service.catalog.at(str(path)).issues if issue.rule == "unreadable-line")
    first = await repair_id(service, path)
    await undo(service, first)
    repair = await repair_id(service, path)
    await service.store.flush()
    repaired = path.read_bytes()
    old = [sha256(bytes(torn_in_a_leak())), sha256(repaired), issue.key, service.journal.chain.head]
    assert len(holders(home.data, *old)) > 4

    await redact(service)

    assert holders(home.path) == []
    assert holders(home.path, *old) == []
    assert await exported(service, path, from_database=True) == covered(repaired)
    service = await start_service(mode="observe")
    assert await problems(service) == []
    await undo(service, repair)
    assert path.read_bytes() == covered(torn_in_a_leak())
    entry = service.catalog.at(str(path))
    assert {issue.key for issue in entry.issues} <= service.journal.undone_issues([entry.key])


async def test_a_journal_copy_from_before_does_not_bring_the_old_hashes_back(home, start_service):
    path = home.write(torn_in_a_leak())
    service = await started(start_service)
    earlier = (home.data / "journal.jsonl").read_bytes()
    assert sha256(bytes(torn_in_a_leak())).encode() in earlier
    await redact(service)
    (home.data / "journal.jsonl").write_bytes(earlier)
    service = await start_service()
    assert holders(home.data, sha256(bytes(torn_in_a_leak()))) == []
    assert len(service.journal.of(service.catalog.at(str(path)).key)) == 1


async def test_it_is_found_across_the_edge_of_a_frame(home, start_service):
    transcript = Transcript()
    transcript.user(f"{'x' * CHUNK_BYTES} {KEY}")
    data = bytes(transcript).replace(b"x" * (bytes(transcript).find(KEY.encode()) - CHUNK_BYTES + 9), b"", 1)
    path = home.write(data)
    await redact(service := await started(start_service))
    assert await exported(service, path) == covered(data)
    assert holders(home.path) == []


async def test_a_live_session_waits_and_is_finished_when_its_client_has_gone(home, start_service):
    transcript = leaky()
    live, closed = home.write(transcript, f"{SESSION}.jsonl"), home.write(leaky(Transcript("closed")))
    output = home.write(KEY.encode(), f"{SESSION}/tool-results/t9.txt")
    client = home.register_client(live)
    service = await started(start_service)

    done = await redact(service)

    assert [each["session"] for each in done["sessions"] if each["waiting"]] == [SESSION]
    assert live.read_bytes() == bytes(transcript)
    assert output.read_text() == KEY
    assert KEY not in closed.read_text()
    assert str(live) in json.dumps(await status(service))
    assert not [name for name in holders(home.data) if name.startswith("redaction")]
    live.write_bytes(bytes(leaky(transcript)))
    client.kill()
    client.wait()
    service = await start_service()
    assert holders(home.path) == []
    assert not list(home.data.glob("redaction-*"))
    assert await problems(service) == []


async def test_excluded_and_forgotten_sessions_are_reached(home, start_service):
    forgotten = home.write(torn_in_a_leak())
    home.write(leaky(), f"../-private/{SESSION}.jsonl")
    service = await started(start_service, exclude=["-private"])
    await about(service, "forget", forgotten)
    await redact(service)
    assert holders(home.path) == []
    assert holders(home.path, sha256(bytes(torn_in_a_leak()))) == []
    assert service.catalog.entries == {}
    assert await problems(service) == []


async def test_settings_are_named_and_left(home, start_service):
    home.write(leaky())
    (settings := home.client / "settings.json").write_text(json.dumps({"env": {"TOKEN": KEY}}))
    done = await redact(await started(start_service))
    assert holders(home.path) == [".claude/settings.json"]
    assert [file["path"] for file in done["other_files"] if file["left"]] == [str(settings)]


async def test_what_is_linked_into_an_agents_folder_is_reached_or_named(home, start_service):
    home.write(leaky())
    (linked := home.path / "dotfiles" / "debug").mkdir(parents=True)
    for name in ("settings.json", "history.jsonl", "debug/1.txt"):
        (linked.parent / name).write_text(KEY)
    for each in linked.parent.iterdir():
        (home.client / each.name).symlink_to(each)
    done = await redact(await started(start_service))
    assert holders(linked.parent) == ["settings.json"]
    assert [file["path"] for file in done["other_files"] if file["left"]] == [str(linked.with_name("settings.json"))]


async def test_a_folder_that_cannot_be_read_is_named(home, start_service, monkeypatch):
    home.write(leaky())
    (locked := home.client / "debug").mkdir()
    service, scandir = await started(start_service), os.scandir

    def refuse(path):
        if path == str(locked):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)  # Permissions do not hold for root.
    [file] = (await redact(service, dry_run=True))["other_files"]
    assert file["left"] == f"it could not be searched: Permission denied: {locked}"


async def test_a_title_that_has_outlasted_its_text_goes(home, start_service):
    path = home.write(leaky())
    service = await started(start_service)
    path.unlink()
    (service.catalog.folder / service.catalog.at(str(path)).key / "1.zst").write_bytes(b"lost")
    await redact(service)
    assert holders(home.path) == []


async def test_codexs_databases_are_reached_where_its_settings_put_them(home, start_service):
    (home.path / ".codex" / "sessions").mkdir(parents=True)
    (elsewhere := home.path / "fast disk").mkdir()
    (home.path / ".codex" / "config.toml").write_text(f'sqlite_home = "{elsewhere}"')
    with closing(sqlite3.connect(elsewhere / "state_5.sqlite")) as database:
        database.execute(f"CREATE TABLE threads AS SELECT '{KEY}' AS title")
    await redact(await start_service())
    assert holders(home.path) == []


async def test_codexs_databases_are_reached_by_its_variable_when_its_home_is_a_link(home, start_service, monkeypatch):
    (home.path / "dotfiles" / "sessions").mkdir(parents=True)
    (home.path / ".codex").symlink_to("dotfiles")
    (elsewhere := home.path / "fast disk").mkdir()
    monkeypatch.setenv("CODEX_SQLITE_HOME", str(elsewhere))
    with closing(sqlite3.connect(elsewhere / "state_5.sqlite")) as database:
        database.execute(f"CREATE TABLE threads AS SELECT '{KEY}' AS title")
    await redact(await start_service())
    assert holders(home.path) == []


def moved_away(path):
    os.rename(path, path.replace("-home-dev-app", "-home-dev-moved"))
    raise FileNotFoundError


def disk_is_full(path):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("mishap", [moved_away, disk_is_full])
async def test_a_file_that_escapes_a_redaction_is_reached_afterwards(home, start_service, monkeypatch, mishap):
    home.write(leaky())
    (home.projects / "-home-dev-moved").mkdir()
    service = await started(start_service)
    with monkeypatch.context() as patch:
        patch.setattr("riffd.editing.masking.mask", lambda _, path, *__: mishap(path))
        done = await redact(service)
    assert done["sessions"][0]["files"][0]["waiting"]
    await started(start_service)
    assert holders(home.path) == []


async def test_an_agents_database_is_reached_through_sqlite(home, start_service):
    home.write(turns())
    with closing(sqlite3.connect(home.client / "state_5.sqlite", isolation_level=None)) as database:
        database.executescript(
            'PRAGMA journal_mode=WAL; CREATE TABLE "a b" (title, n); CREATE INDEX i ON "a b" (title)'
        )
        database.executemany('INSERT INTO "a b" VALUES (?, ?)', [("x" * n + KEY, n) for n in range(4000, 4200, 10)])
        await redact(await started(start_service))
        assert holders(home.path) == []
        assert database.execute('SELECT title FROM "a b" WHERE n = 4000').fetchone() == ("x" * 4000 + COVERED,)
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


async def test_damaged_and_set_aside_copies_are_reached(home, start_service):
    path = home.write(transcript := leaky())
    service = await started(start_service)
    append(path, bytes(leaky(transcript))[path.stat().st_size :])
    await service.catch_up()
    path.unlink()
    version = service.catalog.folder / service.catalog.at(str(path)).key / "1.zst"
    shutil.copy(version, version.with_suffix(".damaged-1f"))
    with version.open("r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 8, 6)
    await redact(service)
    assert COVERED.encode() in contents(version)
    assert holders(home.path) == []


async def test_it_says_what_signed_thinking_costs(home, start_service):
    transcript = turns(1)
    for thought in ("before", f"the key is {KEY}", "after"):
        transcript.user("go on")
        transcript.assistant(thinking(thought), text("ok"))
    path = home.write(transcript)
    service = await started(start_service)
    [session] = (await redact(service))["sessions"]
    assert session["thinking_removed"] == 1
    assert session["thinking_after"] == 1
    assert service.catalog.at(str(path)).issues == ()


@pytest.mark.parametrize(
    "secret",
    [
        "parentUuid",
        turns(1).last["uuid"],
        'type":"user',
        "claude-opus-5-5",
        "/home/dev/app",
        "toolu_01MadeUpId77",
        "2026-03-01T09",
    ],
)
async def test_a_part_of_the_transcripts_structure_is_refused(home, start_service, secret):
    transcript = turns(1)
    transcript.assistant(call("toolu_01MadeUpId77"))
    path = home.write(transcript)
    with pytest.raises(RiffdError, match="structure") as refusal:
        await redact(await start_service(), secret)
    assert secret not in str(refusal.value)
    assert path.read_bytes() == bytes(transcript)


async def test_it_is_no_structure_as_the_key_of_an_answer(home, start_service):
    transcript = turns(1)
    transcript.assistant(call("q", "AskUserQuestion"))
    transcript.user(result("q"), toolUseResult={"answers": {f"Use {KEY}?": "yes", KEY: "no"}})
    path = home.write(transcript)
    await redact(await start_service())
    assert path.read_bytes() == covered(transcript)


async def test_an_indented_documents_ids_are_refused_and_its_text_is_not(home, start_service):
    session = gemini.turns(1)
    prompt = session.prompt(KEY)
    path = SUBJECTS["gemini"].place(home.path, session.document)
    service = await started(start_service, mode="observe")
    for structure in (session.header["sessionId"], prompt["id"]):
        with pytest.raises(RiffdError, match="structure"):
            await redact(service, structure)
    await redact(service)
    assert path.read_bytes() == covered(session.document)


async def test_a_common_phrase_is_refused_and_a_key_never_is(home, start_service):
    transcript = Transcript()
    transcript.user(f"let me check the file ANTHROPIC_API_KEY={KEY} " * 201)
    path = home.write(transcript)
    service = await start_service()
    for common in ("let me check the file", "ANTHROPIC_API_KEY"):
        with pytest.raises(RiffdError, match="too common"):
            await redact(service, common)
    await redact(service)
    assert path.read_bytes() == covered(transcript)


async def test_a_compressed_file_is_packed_again_and_an_odd_name_holds_nothing_up(home, start_service):
    packed = home.write(zstandard.compress(bytes(leaky())), "old.jsonl.zst")
    home.write(KEY.encode(), "plain.sqlite")
    odd = home.write(leaky(), os.fsdecode(b"\xff.jsonl"))
    await redact(await start_service())
    assert contents(packed) == covered(leaky())
    assert holders(home.path) == []
    assert odd.read_bytes() == covered(leaky())
    assert not list(home.data.glob("redaction-*"))


async def test_a_damaged_order_is_reported(home, start_service):
    home.register_client(home.write(leaky()))
    await redact(await start_service())
    [order] = home.data.glob("redaction-*")
    order.write_bytes(order.read_bytes().replace(b"true", b"false"))
    [problem] = await problems(await start_service())
    assert "run `riffd redact` again" in problem


async def test_a_session_that_is_opened_during_the_redaction_waits(home, start_service, monkeypatch):
    path, stage = home.write(leaky()), Stager.stage
    service = await started(start_service)
    monkeypatch.setattr(Stager, "stage", lambda *arguments: (home.register_client(path), stage(*arguments))[1])
    assert "has the session open" in (await redact(service))["sessions"][0]["waiting"]
    assert path.read_bytes() == bytes(leaky())
