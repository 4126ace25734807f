"""A server gets no conversation text unless the user asks for that, and loses none unless the user asks for that."""

from random import Random

import pytest

from riffd.storage.load_settings import load_settings
from tests.acting import append, problems, query, status
from tests.agents.subjects import SUBJECTS
from tests.builder import broken_chain, line_of
from tests.facade import perform

TEXT = "SELECT VALUE text ?? title ?? (IF data { 'chunk' }) FROM message, long_message, session, chunk"


async def texts(start_service, database, **more):
    await (service := await start_service(database={**database, **more})).catch_up()
    return service, sorted(filter(None, await query(service, TEXT)))


def test_the_default_depends_on_the_database():
    assert load_settings().database.store_text is True
    assert load_settings(database={"url": "ws://server"}).database.store_text is False
    assert load_settings(database={"url": "ws://server", "store_text": True}).database.store_text is True


async def test_a_server_gets_no_text_by_default(home, start_service, server):
    for subject in SUBJECTS.values():
        subject.place(home.path, subject.healthy(Random(0)))
    home.write(broken_chain())
    service, stored = await texts(start_service, server.settings)
    assert stored == []
    assert await query(service, "count(SELECT * FROM session)") == len(SUBJECTS) + 1
    assert (await status(service))["database"]["warnings"] == []


@pytest.mark.parametrize("choice", ["keep", "rebuild", "turn off"])
async def test_text_from_before_stays_until_the_user_chooses(home, start_service, server, choice):
    path = home.write(transcript := broken_chain())
    _, before = await texts(start_service, server.settings, store_text=True)
    assert "chunk" in before
    append(path, line_of(transcript.user("NEW_TEXT")))

    service, stored = await texts(start_service, server.settings)

    assert stored == before
    assert await problems(service) == []
    [warning] = (await status(await start_service(database=server.settings)))["database"]["warnings"]
    assert "`store_text = true`" in warning
    assert "`riffd rebuild`" in warning

    if choice == "rebuild":
        await perform(await start_service(database=server.settings), "rebuild", {})
    chosen = {} if choice == "rebuild" else {"store_text": choice == "keep"}
    service, stored = await texts(start_service, server.settings, **chosen)

    assert stored == (sorted([*before, "NEW_TEXT"]) if choice == "keep" else [])
    assert (await status(service))["database"]["warnings"] == []
