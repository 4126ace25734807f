import os
import shutil
import subprocess
import time

import pytest

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource, digest
from tests.acting import about, append, problems, query, repair_id, status, undo
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, line_of, turns
from tests.facade import perform

STUB = line_of({"type": "mode"})


def with_side_files(home, transcript):
    path = home.write(transcript)
    home.write(subagent().turn(1), f"{path.stem}/subagents/agent-a1.jsonl")
    home.write(b"{}", f"{path.stem}/subagents/agent-a1.meta.json")
    home.write(b"SECRET_OUTPUT \xff", f"{path.stem}/tool-results/b1.txt")
    home.write(turns(1, session=path.stem, isSidechain=True), "agent-old.jsonl")
    return path


def files_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.skipif(not shutil.which("zstd"), reason="the zstd command is not installed")
async def test_plain_zstd_reads_a_copy_that_grew_and_an_append_costs_its_own_size(home, start_service):
    service, path = await start_service(), home.write(turns(300), age=0)
    await service.catch_up()
    (stored,) = home.data.glob("archive/*/*.zst")
    before, read_before = stored.read_bytes(), service.statistics.bytes_read
    append(path, STUB)
    await service.catch_up()
    assert stored.read_bytes().startswith(before)
    assert stored.stat().st_size - len(before) < 50
    assert service.statistics.bytes_read - read_before == len(STUB)
    assert subprocess.run(["zstd", "-dc", stored], capture_output=True, check=True).stdout == path.read_bytes()


async def test_a_large_version_is_read_at_any_offset(home, start_service):
    data = os.urandom(1 << 20) * 9
    path = home.write(data, "s/tool-results/big.bin")
    await (service := await start_service()).catch_up()
    entry = service.catalog.at(str(path))
    assert entry.current.sha256 == digest(BytesSource(data))
    assert len(entry.current.seek_points) == 2
    with service.catalog.open(entry, entry.current) as stored:
        for offset in (len(data) - 5, 0, (4 << 20) - 3, (8 << 20) + 1, 77):
            assert stored.read(offset, 10) == data[offset : offset + 10]


async def test_a_deleted_session_comes_back_with_its_side_files_only_when_asked(home, start_service):
    service, path = await start_service(), with_side_files(home, turns())
    originals = files_below(home.projects)
    await service.catch_up()
    shutil.rmtree(home.project)
    await service.catch_up()
    assert not home.project.exists()
    assert [each["archive_only"] for each in (await perform(service, "sessions", {}))["sessions"]] == [True]
    restored = await about(service, "restore", path.stem[:6])
    assert files_below(home.projects) == originals
    assert all(time.time() - file.stat().st_mtime < 600 for file in originals)
    assert restored["resume"] == f"cd /home/dev/app && claude --resume {path.stem}"
    assert await problems(service) == []


@pytest.mark.parametrize("emptied", [STUB, b""])
async def test_an_emptied_session_is_reported_and_replaced_only_by_force(home, start_service, emptied):
    service, path = await start_service(), home.write(turns())
    await service.catch_up()
    path.write_bytes(emptied)
    await service.catch_up()
    assert await query(service, "SELECT VALUE rule FROM issue") == ["emptied-transcript"]
    with pytest.raises(RiffdError, match="--force"):
        await about(service, "restore", path)
    assert path.read_bytes() == emptied
    await about(service, "restore", path, force=True)
    assert path.read_bytes() == bytes(turns())
    assert (await status(service))["issues_open"] == 0
    assert await problems(service) == []
    await undo(service, next(iter(service.journal.changes)))
    assert path.read_bytes() == emptied


async def test_a_named_version_is_exported_and_restored(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    await service.catch_up()
    await about(service, "export", path, output=str(home.path / "old"), version=1)
    await about(service, "export", path, output=str(home.path / "new.md"), markdown=True)
    assert (home.path / "old").read_bytes() == bytes(broken_chain())
    assert "**Result**\n\n```\nOUT_t2\n```\n\nDONE_2\n\n## User" in (home.path / "new.md").read_text()
    with pytest.raises(RiffdError, match="overwrites nothing"):
        await about(service, "export", path, output=str(home.path / "old"))
    with pytest.raises(RiffdError, match="it has 1, 2"):
        await about(service, "restore", path, version=9)


async def test_a_live_session_is_not_replaced_even_by_force(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    await service.catch_up()
    home.register_client(path)
    with pytest.raises(RiffdError, match="has the session open"):
        await about(service, "restore", path, version=1, force=True)


async def test_forget_leaves_no_trace_of_the_content_and_the_audit_chain_valid(home, start_service):
    marker = os.urandom(20).hex().encode()
    service = await start_service()
    path = with_side_files(home, bytes(broken_chain()).replace(b"USER_1", marker))
    other = home.write(turns())
    await service.catch_up()
    await service.store.flush()
    assert any(marker in data for data in files_below(home.data / "store").values())
    assert len((await about(service, "forget", path))["files"]) == 5
    append(path, STUB)
    home.write(subagent().turn(2), f"{path.stem}/subagents/agent-a2.jsonl")
    await (service := await start_service()).catch_up()
    assert await query(service, "[(SELECT VALUE path FROM session), count(SELECT 1 FROM repair)]") == [[str(other)], 1]
    assert not any(marker in data for data in files_below(home.data).values())
    assert len(os.listdir(home.data / "archive")) == 1
    assert await problems(service) == []
    assert "forgotten" in (await undo(service, next(iter(service.journal.changes))))["skipped"][0]["reason"]


@pytest.mark.parametrize(("only_copies", "kept"), [(False, 1), (True, 0)])
@pytest.mark.parametrize("limit", [{"max_megabytes": 1e-6}, {"max_days": 1e-9}])
async def test_a_limit_spares_undo_data_and_only_copies(home, start_service, limit, only_copies, kept):
    service = await start_service()
    repaired, rewritten, deleted = home.write(broken_chain()), home.write(turns(1)), home.write(turns(1))
    await service.catch_up()
    rewritten.write_bytes(bytes(turns(0).turn(9)))
    deleted.unlink()
    await (service := await start_service(archive={**limit, "prune_only_copies": only_copies})).catch_up()
    entries = (service.catalog.at(str(path)) for path in (repaired, rewritten, deleted))
    assert [len(entry.versions) if entry else 0 for entry in entries] == [2, 1, kept]
    assert await problems(service) == []


@pytest.mark.parametrize(
    ("pattern", "tamper", "expected"),
    [
        ("archive/*/2.zst", lambda data: data[:40] + b"XX" + data[42:], "checksum"),
        ("archive/*/1.zst", lambda data: data[:-30], "undo data"),
        ("archive/*/patch-*.zst", lambda data: b"", "undo data"),
        ("archive/*/index*.json", lambda data: data[:9], "index.json"),
        ("journal.jsonl", lambda data: data.replace(b'"cli"', b'"you"'), "hash chain"),
        ("journal.jsonl", lambda data: b"", "journal.jsonl had lost 2 of its 2 entries"),
        ("journal*.jsonl", lambda data: b"", "not in the journal"),
    ],
    ids=["version", "original", "patch", "index", "journal entry", "journal emptied", "both journals emptied"],
)
async def test_verify_names_what_was_tampered_with(home, start_service, pattern, tamper, expected):
    await repair_id(service := await start_service(), home.write(broken_chain()))
    assert await problems(service) == []
    for file in home.data.glob(pattern):
        file.write_bytes(tamper(file.read_bytes()))
    assert expected in "\n".join(await problems(await start_service()))


async def test_a_limit_spares_a_conversation_that_a_shorter_one_has_replaced(home, start_service):
    service, path = await start_service(archive={"max_days": 1e-9}), home.write(turns(20))
    await service.catch_up()
    path.write_bytes(bytes(turns(0).turn(99)))
    await service.catch_up()
    assert (await about(service, "restore", path))["fuller_version"] == 1
    await about(service, "restore", path, version=1, force=True)
    assert path.read_bytes() == bytes(turns(20))


async def test_a_transcript_wiped_with_nul_bytes_is_reported_and_left_for_restore(home, start_service):
    service, path = await start_service(), home.write(turns())
    await service.catch_up()
    path.write_bytes(bytes(5000))
    await service.catch_up()
    assert await query(service, "SELECT VALUE rule FROM issue") == ["emptied-transcript"]
    assert path.read_bytes() == bytes(5000)
    assert (await status(service))["sessions_archive_only"] == 1


async def test_an_index_that_a_power_cut_emptied_loses_no_undo(home, start_service):
    repair = await repair_id(await start_service(), path := home.write(broken_chain()))
    (index := next(home.data.glob("archive/*/index.json"))).write_bytes(b"")
    await undo(service := await start_service(), repair)
    assert path.read_bytes() == bytes(broken_chain())
    assert await problems(service) == [f"{index} was damaged, and is made again from its spare and the copies"]
    assert await problems(service) == []


async def test_forget_removes_a_copy_whose_index_is_damaged(home, start_service):
    path = home.write(turns())
    await (await start_service()).catch_up()
    next(home.data.glob("archive/*/index.json")).write_bytes(b"")
    await about(await start_service(), "forget", path)
    assert os.listdir(home.data / "archive") == []


def move_to_a_worktree(home, path):
    moved = home.project.rename(home.projects / "-worktree")
    return moved / path.name


async def test_forget_finds_a_side_file_that_was_deleted_before_its_session_moved(home, start_service):
    service, path = await start_service(), home.write(turns())
    side = home.write(b"SECRET", f"{path.stem}/tool-results/b1.txt")
    await service.catch_up()
    side.unlink()
    moved = move_to_a_worktree(home, path)
    await service.catch_up()
    await about(service, "forget", moved)
    assert os.listdir(home.data / "archive") == []


async def test_a_new_session_where_a_forgotten_one_began_keeps_its_undo_data(home, start_service):
    service, path = await start_service(), home.write(turns())
    await service.catch_up()
    moved = move_to_a_worktree(home, path)
    await service.catch_up()
    await about(service, "forget", moved)
    moved.unlink()
    await about(service, "lift", moved)
    repair = await repair_id(service, home.write(broken_chain(), path.name))
    await undo(await start_service(), repair)
    assert path.read_bytes() == bytes(broken_chain())


async def test_an_equal_side_file_on_a_reused_inode_is_no_move(home, start_service):
    service, first, second = await start_service(), home.write(turns()), home.write(turns())
    side = home.write(b"{}", f"{first.stem}/subagents/agent-a1.meta.json")
    await service.catch_up()
    os.renames(side, home.project / second.stem / "subagents/agent-b2.meta.json")
    await service.catch_up()
    assert (await about(service, "restore", first))["restored"] == [str(side)]
