import random

from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.editing.editor import Editor, Proposal, replay
from riffd.editing.plan import all_fixes, plan_repair
from riffd.editing.undo import propose_undo
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DamageLog
from riffd.storage.journal import Journal
from riffd.transcript.agent import FileKind
from tests.acting import append, fix, query, repair_id, undo
from tests.builder import broken_chain, killed_in_a_call, line_of, turns
from tests.damage import FAULTS, healthy_conversation, plant
from tests.judging import INSPECTOR, loaded, records_in, rules_in, texts_in

KINDS = "(SELECT kind, at FROM repair ORDER BY at).kind"


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32), names=st.lists(st.sampled_from(sorted(FAULTS)), min_size=1, max_size=3))
def test_undo_restores_the_bytes_the_mode_and_the_mtime(tmp_path_factory, seed, names):
    folder, rng = tmp_path_factory.mktemp("undo"), random.Random(seed)
    path, damaged = folder / "session.jsonl", bytes(plant(healthy_conversation(rng), names, rng))
    path.write_bytes(damaged)
    path.chmod(0o640)
    mtime = path.stat().st_mtime_ns
    (folder / "archive").mkdir()
    archive = Catalog(folder, DamageLog(folder))
    editor = Editor(archive, Journal(folder / "journal"), folder)
    entry = editor.catalog.add(str(path), FileKind.TRANSCRIPT)

    def propose(file):
        plan = plan_repair(file, INSPECTOR, all_fixes)
        return Proposal(plan.result, plan.fixed) if plan.fixed else None

    if repair := editor.change(entry, propose, "test", lambda: None):
        with replay(editor.catalog, repair) as result:
            assert result.read(0, result.size) == path.read_bytes() != damaged
        assert path.stat().st_mode == 0o100640
        assert path.stat().st_mtime_ns == mtime
        editor.change(
            entry, lambda file: propose_undo(editor.catalog, editor.journal, repair, file), "test", lambda: None
        )
    assert path.read_bytes() == damaged
    assert path.stat().st_mode == 0o100640
    assert path.stat().st_mtime_ns == mtime


def continue_from_the_end(path):
    later = turns(0, session="later").turn(7, parent=records_in(path.read_bytes())[-1]["uuid"])
    append(path, later)
    return later


async def test_later_turns_are_kept_and_no_longer_hang_from_a_made_up_record(home, start_service):
    service, path = await start_service(), home.write(bytes(killed_in_a_call()) + b'{"torn')
    original = path.read_bytes()
    repair = await repair_id(service, path)
    continue_from_the_end(path)
    assert (await undo(service, repair))["exact"] is False
    assert path.read_bytes().startswith(original + b"\n")
    assert {"USER_1", "USER_7", "DONE_7"} <= set(texts_in(loaded(path.read_bytes())))
    assert "broken-chain" not in rules_in(path.read_bytes())


async def test_undo_refuses_a_transcript_that_was_rewritten(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    repair = await repair_id(service, path)
    path.write_bytes(bytes(turns(1)))
    assert "rewritten" in (await undo(service, repair))["skipped"][0]["reason"]
    assert path.read_bytes() == bytes(turns(1))


async def test_a_repair_is_undone_once_and_not_past_a_rewrite(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    first = await repair_id(service, path)
    path.write_bytes(path.read_bytes().replace(b"}\n{", b"}{", 1))
    glued, second = path.read_bytes(), await repair_id(service, path)
    await undo(service, second)
    assert path.read_bytes() == glued
    assert "already undone" in (await undo(service, second))["skipped"][0]["reason"]
    assert "rewritten" in (await undo(service, first))["skipped"][0]["reason"]


async def test_undo_refuses_a_live_session(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    repair = await repair_id(service, path)
    home.register_client(path)
    assert "has the session open" in (await undo(service, repair))["skipped"][0]["reason"]
    assert path.read_bytes() == bytes(turns())


async def test_undo_follows_a_transcript_that_has_moved(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    repair = await repair_id(service, path)
    (home.projects / "worktree").mkdir()
    moved = path.rename(home.projects / "worktree" / path.name)
    await service.catch_up()
    await undo(service, repair)
    assert moved.read_bytes() == bytes(broken_chain())


async def test_the_daemon_does_not_apply_an_undone_repair_again_and_fix_does(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    await undo(service, await repair_id(service, path))
    append(path, line_of({"type": "mode"}) + b"\0\0\n")
    service = await start_service()
    append(path, b"\0\n")
    await service.catch_up()
    assert rules_in(path.read_bytes()) == ["broken-chain"]
    assert await query(service, KINDS) == ["repair", "undo", "repair"]
    await fix(service, path)
    assert rules_in(path.read_bytes()) == []


async def test_repair_and_undo_work_with_the_database_down(home, start_service):
    service, path = await start_service(database={"url": "ws://127.0.0.1:1"}), home.write(broken_chain())
    await undo(service, await repair_id(service, path))
    assert path.read_bytes() == bytes(broken_chain())
    assert not await service.store.flush()
    assert await query(await start_service(), KINDS) == ["repair", "undo"]
