"""The bus carries what the detectors find, whatever the database does."""

import anyio
import pytest

from riffd.storage.events import DuplicateFound, Event, IssueOpened, IssueResolved, ReadRepeated, RepairApplied
from tests.builder import broken_chain, call, result
from tests.transcript.passages.texts import prose


def eventful():
    transcript = broken_chain()
    transcript.user("USER_4")
    for call_id in ("first", "again"):
        transcript.assistant(call(call_id, file_path="/app/a.py"))
        transcript.user(result(call_id, "CONTENT"))
    transcript.assistant(prose(1))
    transcript.assistant(prose(1))
    return transcript


@pytest.mark.parametrize("age", [0, 86400], ids=["live", "old"])
async def test_each_event_reaches_a_subscriber_once_with_the_database_down(home, start_service, server, log, age):
    server.kill()
    service = await start_service(database=server.settings)
    events = service.bus.subscribe(Event)
    home.write(eventful(), age=age)
    assert not await service.store.flush()
    await service.catch_up()
    kinds = [type(event) for event in events.take()[0]]
    wanted = [IssueOpened, IssueResolved, RepairApplied, DuplicateFound, ReadRepeated]
    assert [kinds.count(kind) for kind in wanted] == [1] * len(wanted)
    await anyio.to_thread.run_sync(server.start)
    assert await service.store.flush()
    assert events.take() == ([], False)
    assert sum(line.startswith("WARNING duplicate") for line in log) == 1
