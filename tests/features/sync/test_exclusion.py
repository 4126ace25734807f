"""An excluded project is neither sent nor stored on a server, whenever it was archived."""

import pytest

from riffd.features.sync.relay import Relay
from riffd.surreal.rpc import UnavailableError
from tests.features.sync.machines import SESSION, Desk, run
from tests.features.sync.test_erasure_jobs import each_agent, storing_text, with_text
from tests.features.sync.test_redacting import on_the_server


@each_agent
async def test_a_project_that_is_excluded_after_it_was_archived_does_not_leave(group, tables, subject):
    a = await group.machine("a")
    with_text(subject, a, "PRIVATE")
    await run(a)

    await group.join(await a.start(exclude=[str(a.project)], **storing_text(tables)))
    await run(a, b := await group.add("b"))

    assert b.archived() == b""
    assert b"PRIVATE" not in await on_the_server(a)
    assert bytes(a.project) not in await on_the_server(a)
    assert str(a.project) not in "".join((await tables.text_by_host()).values())


@pytest.mark.parametrize("is_rekeyed", [False, True])
async def test_a_project_that_is_excluded_after_it_was_synced_is_offered_again_only_once_it_is_included(
    group, a, b, is_rekeyed
):
    a.talk("1")
    await run(a, b)
    a.talk("2")
    b.talk("3")
    await run(a, b, a)
    await run(await a.start(exclude=[str(a.project)]))
    assert a.status["diverged"] == []
    if is_rekeyed:
        group.key = (await a.ask("sync_rekey"))["key"]
        assert SESSION.encode() not in await on_the_server(a)
    else:
        await run(await b.start(exclude=[str(b.project)]))

    await run(c := await group.add("c"), a, c)
    assert c.archived() == b""
    assert c.status["waiting"] == []

    await run(await a.start(exclude=[]), c)
    assert b"ASK_2" in c.path().read_bytes()
    assert c.status["waiting"] == []


async def test_a_session_that_moved_into_an_excluded_project_is_not_sent_again(group, a):
    private = Desk(a.home, a.home.path / "private")
    a.talk("PRIVATE")
    await run(a)
    await a.ask("move", old=str(a.project), new=str(private.project))
    await run(await a.start(exclude=[str(private.project)]))
    await a.ask("sync_rekey")
    assert b"PRIVATE" not in await on_the_server(a)


async def test_an_upload_that_was_queued_before_the_exclusion_is_not_sent(a, monkeypatch):
    async def fail(*_):
        raise UnavailableError("the link is down")

    a.talk("PRIVATE")
    with monkeypatch.context() as patch:
        patch.setattr(Relay, "put", fail)
        await run(a)
    assert any(file.uploads for file in a.service.sync.member.state.files.values())

    await run(await a.start(exclude=[str(a.project)]))

    assert b"PRIVATE" not in await on_the_server(a)


@each_agent
@pytest.mark.parametrize("is_there", [True, False])
async def test_a_project_with_a_similar_name_is_taken(a, b, subject, is_there):
    a.project = a.home.path / "app-blog"
    for machine in (a, b)[: 1 + is_there]:
        (machine.home.path / "app-blog").mkdir()
    with_text(subject, a, "PUBLIC")
    await run(a, await b.start(exclude=[str(b.project)]))
    assert b"PUBLIC" in b.archived()
    assert (await b.ask("sessions"))["total"] == 1
