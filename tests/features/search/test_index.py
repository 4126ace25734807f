import asyncio
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import anyio
import psutil
import pytest
import zstandard

from riffd.base.errors import RiffdError
from riffd.base.settings import ArchiveSettings
from riffd.features.search import finding, index, tables
from riffd.features.search.indexing import Indexer
from riffd.features.search.tables import IndexTables
from riffd.ingest.backlog import Backlog
from riffd.storage.events import EntryChanged
from riffd.views import runner
from tests.agents.subjects import SUBJECTS
from tests.builder import SESSION, broken_chain, line_of, turns
from tests.facade import perform
from tests.features.search.asking import caught_up, chat, found, hits, ids, opened, search

SECRET = "zq7xk4vw9jq2"


def traces(home):
    """Of the secret in the index's files: as a word, which may share its start with the one before, or in a frame."""
    count = 0
    for data in (path.read_bytes() for path in (home.data / "search").iterdir()):
        count += data.count(SECRET[3:].encode())
        for rest in data.split(zstandard.FRAME_HEADER)[1:]:
            with suppress(zstandard.ZstdError):
                count += SECRET.encode() in zstandard.decompress(zstandard.FRAME_HEADER + rest)
    return count


async def with_a_secret(home, start_service):
    for _ in range(20):
        home.write(turns(5))
    path = home.write(chat("hello", "pad " * 100 + SECRET, cwd="/work/private"), f"../-work-private/{SESSION}.jsonl")
    home.write(SECRET.encode(), f"../-work-private/{SESSION}/tool-results/t1.txt")
    service = await caught_up(start_service)
    assert len(await hits(service, SECRET)) == 2
    assert traces(home)
    return service, path.resolve()


async def passages(service):
    return await service.search.use(lambda tables: sum(file.serial for file in tables.files.values()))


async def test_a_single_run_makes_no_index_and_keeps_one_that_is_there(home, start_service):
    home.write(chat("first"))
    service = await caught_up(start_service)
    assert not (home.data / "search").exists()
    await found(service, "first")
    before = await passages(service)

    home.write(chat("second"))
    await service.catch_up()

    assert await passages(service) > before
    assert {path.stat().st_mode & 0o777 for path in (home.data / "search").iterdir()} == {0o600}


async def test_forget_leaves_no_trace(home, start_service):
    service, _ = await with_a_secret(home, start_service)
    await perform(service, "forget", {"session": SESSION, "cwd": "/"})
    assert traces(home) == 0
    assert await found(service, SECRET) == []
    assert len(await found(service, "USER_1")) == 20


async def test_a_forget_that_was_killed_half_way_is_finished_at_the_next_start(home, start_service, monkeypatch):
    service, path = await with_a_secret(home, start_service)
    monkeypatch.setattr(service.search, "erase", lambda keys, reason: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await perform(service, "forget", {"session": str(path), "cwd": "/"})
    with monkeypatch.context() as patch:
        patch.setattr(IndexTables, "vacuum_into_and_close", lambda tables, path: 1 / 0)
        await service.search.feed.flush()
    assert traces(home)

    service = await caught_up(start_service)

    assert traces(home) == 0
    assert service.problems.current == {}


async def test_erase_gives_up_the_whole_index_if_it_cannot_write(home, start_service, monkeypatch):
    service, path = await with_a_secret(home, start_service)
    monkeypatch.setattr(IndexTables, "vacuum_into_and_close", lambda tables, path: 1 / 0)
    await service.search.feed.erase([service.catalog.at(str(path)).key])
    assert not (home.data / "search").exists()
    assert len(await hits(service, SECRET)) == 2


async def test_an_excluded_project_leaves_the_index_and_comes_back(home, start_service):
    await with_a_secret(home, start_service)

    service = await start_service(exclude=["/work/private"])
    answer = await search(service, SECRET)

    assert answer["sessions"] == []
    assert answer["notes"] == ["Not searched: 1 session in excluded projects."]
    assert await ids(service, SESSION) == []
    assert traces(home) == 0
    with pytest.raises(RiffdError, match="is in an excluded project"):
        await perform(service, "read_lines", {"key": SESSION})
    assert await ids(await start_service(), SECRET) == [SESSION]


async def test_a_pruned_version_takes_only_its_own_text_along(home, start_service):
    path = home.write(chat("hello", "shared", "first"))
    service = await caught_up(start_service)
    for transcript in (chat("hello", "shared", "second"), chat("hello", "third")):
        home.write(transcript, path.name)
        await service.catch_up()
    assert [hit["version"] for hit in await hits(service, "shared")] == [2]

    service.catalog.drop_version(entry := service.catalog.at(str(path)), entry.version(2))
    service = await start_service()

    assert await hits(service, "second") == []
    assert [hit["version"] for hit in await hits(service, "shared")] == [1]


async def test_a_repair_adds_no_passage_twice(home, start_service):
    home.write(broken_chain())
    service = await caught_up(start_service, mode="observe")
    await found(service, "USER_1")
    before = await passages(service)

    service = await caught_up(start_service)

    assert [hit["version"] for hit in await hits(service, "USER_3")] == [2]
    assert await passages(service) == before


async def test_any_split_of_a_growing_file_gives_the_same_hits(home, start_service, monkeypatch):
    monkeypatch.setattr(index, "_SLICE_BYTES", 5000)
    transcript = turns(8)
    transcript.records.append({"type": "custom-title", "customTitle": "Renamed", "sessionId": SESSION})
    transcript.records.insert(0, {"type": "summary", "summary": "A user with no time of its own"})
    files = {f"{SESSION}.jsonl": bytes(transcript), f"{SESSION}/tool-results/t1.txt": b"a b\n" * 99 + b"USER_9 end"}
    service = await start_service(mode="observe")
    for share in [*sorted(random.Random(0).sample(range(1, 100), 12)), 100]:
        for name, data in files.items():
            home.write(data[: len(data) * share // 100], name, age=60 * (200 - share))
        await service.backlog.read_everything()
        await service.search.catch_up()

    async def everything():
        return [await found(service, query, session=SESSION) for query in ("user", "done", "type", "b", "renamed")]

    grown = await everything()
    await perform(service, "rebuild", {})
    assert not (home.data / "search").exists()
    assert await everything() == grown
    assert grown[0][0]["hits"] == 10


@pytest.mark.parametrize("fault", ["overwritten", "holed", "deleted", "another release's"])
async def test_an_index_that_cannot_be_used_is_made_again(home, start_service, monkeypatch, fault):
    home.write(turns(30), "kept.jsonl")
    service = await caught_up(start_service)
    await found(service, "USER_1")
    path = home.data / "search" / "index.db"
    if fault == "deleted":
        path.unlink()
    else:
        service = await start_service()
    if fault == "another release's":
        monkeypatch.setattr(tables, "__version__", "0")
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("DROP TABLE body")
    elif fault != "deleted":
        kept = 3 * 4096 * (fault == "holed")
        path.write_bytes(path.read_bytes()[:kept].ljust(path.stat().st_size, b"x"))

    answer = await search(service, "USER_30")

    assert answer["total"] == 1
    assert answer["notes"] == []


async def test_the_background_waits_its_turn_and_then_follows_appends(home, start_service, monkeypatch):
    monkeypatch.setattr(runner, "BACKGROUND_GATHER_SECONDS", 0.01)
    path = home.write(transcript := chat("hello"))
    service = await caught_up(start_service)

    async def until_indexed(count):
        with anyio.fail_after(60):
            while not service.search.exists() or await passages(service) < count:
                await anyio.sleep(0.01)

    with monkeypatch.context() as busy:
        busy.setattr(Backlog, "notable_bytes", 1 << 30)
        task = asyncio.create_task(service.search.feed.run())
        await anyio.sleep(0.1)
        assert not service.search.exists()
    await until_indexed(1)
    before = await passages(service)
    with path.open("ab") as file:
        file.write(line_of(transcript.user("later")))
    await service.backlog.read_everything()

    await until_indexed(before + 1)
    task.cancel()
    assert await passages(service) == before + 1


async def test_a_search_of_an_unfinished_index_says_so(home, start_service, monkeypatch):
    monkeypatch.setattr(index, "_SLICE_BYTES", 5000)
    monkeypatch.setattr(finding, "_WAIT_SECONDS", 0)
    for number in range(5):
        home.write(chat("hello"), f"{number}.jsonl", age=100 + number)
    service = await caught_up(start_service)
    service.pose_as_daemon()

    answer = await search(service, "hello")

    assert answer["sessions"][0]["id"] == "0"
    assert answer["notes"] == ["Not indexed yet, and so not searched: 4 sessions. `--all` waits for them."]
    assert len(await found(service, "hello", everything=True)) == 5


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_every_agents_prompts_are_found_under_its_name(home, start_service, subject):
    path = subject.place(home.path, data := subject.healthy(random.Random(0)))
    service = await caught_up(start_service)
    records = ((n, subject.agent.records.read_record(line)) for n, line in enumerate(data.splitlines(), 1))
    line, prompt = next((n, record.typed_text) for n, record in records if record and record.typed_text)

    [session] = await found(service, f'"{prompt}"', agent=subject.name, role="user", project="/home/dev/app")

    assert session["path"] == str(path)
    assert session["snippets"][0]["line"] == line
    assert await opened(service, session["snippets"][0], prompt) == prompt
    for other in SUBJECTS.keys() - {subject.name}:
        assert await found(service, prompt, agent=other) == []
    assert await found(await start_service(exclude=["/home/dev/app"]), prompt) == []


async def test_the_background_gives_way_to_a_session_that_is_written(home, start_service, monkeypatch):
    monkeypatch.setattr(runner, "BACKGROUND_GATHER_SECONDS", 0)
    for _ in range(3):
        home.write(chat("hello"))
    service, committed = await caught_up(start_service), anyio.Event()
    update, commit, indexed = service.search.update, service.search.commit, []

    async def update_while_written(entry):
        indexed.append(entry.key)
        service.bus.publish(EntryChanged(entry.key))
        return await update(entry)

    async def commit_and_tell():
        await commit()
        committed.set()

    monkeypatch.setattr(service.search, "update", update_while_written)
    monkeypatch.setattr(service.search, "commit", commit_and_tell)
    task = asyncio.create_task(service.search.feed.run())
    await committed.wait()
    task.cancel()
    assert len(indexed) == 1


async def with_a_child(start_service, monkeypatch):
    """Any backlog is then indexed by a child process, a few files at a time."""
    monkeypatch.setattr(index, "_CHILD_FROM_BYTES", 1)
    monkeypatch.setattr(index, "_SLICE_BYTES", 5000)
    service = await caught_up(start_service)
    service.pose_as_daemon()
    await service.search.feed.catch_up(seconds=0)
    [child] = indexers()
    return service, child


def indexers():
    return [each for each in psutil.Process().children() if "riffd.features.search.indexer_process" in each.cmdline()]


@pytest.mark.parametrize("is_killed", [False, True])
async def test_a_child_process_builds_the_same_index(home, start_service, monkeypatch, is_killed):
    for subject in SUBJECTS.values():
        for seed in range(3):
            subject.place(home.path, subject.healthy(random.Random(seed)))
    home.write(turns(200))
    alone = await caught_up(start_service)
    expected = [await found(alone, query) for query in ("user", "done", "USER_200")]
    count = await passages(alone)
    await perform(alone, "rebuild", {})

    service, child = await with_a_child(start_service, monkeypatch)
    assert child.nice() > psutil.Process().nice() or child.nice() == 19
    if is_killed:
        child.kill()
    else:
        monkeypatch.setattr(Indexer, "index", lambda *arguments: 1 / 0)
    await service.search.catch_up()

    assert [await found(service, query) for query in ("user", "done", "USER_200")] == expected
    assert await passages(service) == count
    assert indexers() == []


async def test_forget_leaves_no_trace_of_what_a_child_process_has_indexed(home, start_service, monkeypatch):
    for _ in range(20):
        home.write(turns(5))
    home.write(chat("hello", SECRET), f"{SESSION}.jsonl", age=3600)
    service, _ = await with_a_child(start_service, monkeypatch)
    assert traces(home)

    await perform(service, "forget", {"session": SESSION, "cwd": "/"})

    assert traces(home) == 0
    assert await found(service, SECRET, everything=True) == []
    assert len(await found(service, "USER_1")) == 20


async def test_a_child_process_indexes_during_an_initial_load(home, start_service, monkeypatch):
    monkeypatch.setattr(runner, "BACKGROUND_GATHER_SECONDS", 0.01)
    for _ in range(20):
        home.write(turns(5))
    service, child = await with_a_child(start_service, monkeypatch)
    monkeypatch.setattr(Backlog, "notable_bytes", 1 << 30)
    monkeypatch.setattr(Backlog, "is_protecting", lambda backlog: True)

    task = asyncio.create_task(service.search.feed.run())
    with anyio.fail_after(60):
        while child.is_running():
            await anyio.sleep(0.01)
    task.cancel()

    assert service.search.feed.keys_behind() == []


async def test_a_large_damaged_copy_does_not_start_one_child_process_after_another(home, start_service, monkeypatch):
    lost = home.write(turns(50))
    home.write(chat("hello"))
    service = await caught_up(start_service)
    lost.unlink()
    service.catalog.path_of(entry := service.catalog.at(str(lost)), entry.current).write_bytes(b"damaged")
    monkeypatch.setattr(index, "_CHILD_FROM_BYTES", 20_000)
    monkeypatch.setattr(index, "_SLICE_BYTES", 5000)
    service.pose_as_daemon()

    with anyio.fail_after(20):
        answer = await search(service, "hello", everything=True)

    assert answer["total"] == 1
    assert answer["notes"][0].startswith("1 file could not be searched in full")
    assert not service.search.runs_in_another_process()


@pytest.mark.parametrize("is_index_updated", [False, True])
async def test_a_redaction_removes_what_a_prune_has_left_in_the_index(home, start_service, is_index_updated):
    service, path = await with_a_secret(home, start_service)
    shutil.rmtree(path.parent)
    await service.catch_up()
    await service.pruner.prune(ArchiveSettings(max_days=1e-9, prune_only_copies=True))
    if is_index_updated:
        await service.search.catch_up()
    assert traces(home)

    await perform(service, "redact", {"secret": SECRET})

    assert traces(home) == 0
    assert len(await found(service, "USER_1")) == 20
