"""The Markdown export follows the conversation, and says where its earlier turns are."""

from riffd.transcript.markdown import parents_first
from riffd.transcript.records import Record
from tests.acting import exported
from tests.agents.codex.homes import CodexHome
from tests.agents.pi import builder as pi
from tests.agents.subjects import SUBJECTS


async def test_records_that_a_repair_appended_are_exported_in_their_place(home, start_service):
    lines = bytes(pi.turns(3)).splitlines(keepends=True)
    path = SUBJECTS["pi"].place(home.path, b"".join(lines))
    await (service := await start_service()).catch_up()
    healthy = await exported(service, path, markdown=True)
    path.write_bytes(damaged := b"".join([*lines[:4], lines[4].rstrip(), *lines[5:]]))
    await (service := await start_service(quiet_seconds=0)).catch_up()
    assert path.read_bytes() != damaged
    assert await exported(service, path, markdown=True) == healthy


def test_a_ring_of_parents_loses_no_record():
    records = [Record(uuid, parent, "user", ()) for uuid, parent in ("ac", "ba", "cb", "dd")]
    assert [record.uuid for record in parents_first(lambda: records)] == list("bcad")


async def test_the_export_of_a_fork_names_the_transcript_with_its_inherited_turns(home, start_service):
    codex = CodexHome(home.path)
    fork = codex.fork(parent := codex.session())
    await (service := await start_service()).catch_up()
    assert (await exported(service, fork, markdown=True)).startswith(f"> This session continues `{parent}`".encode())
    assert b"This session continues" not in await exported(service, parent, markdown=True)
