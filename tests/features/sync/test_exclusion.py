"""An excluded project is neither sent nor stored on a server, whenever it was archived."""

import pytest

from riffd.features.sync.relay import Relay
from riffd.surreal.rpc import UnavailableError
from tests.features.sync.machines import run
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
