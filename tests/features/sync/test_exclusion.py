"""An excluded project is neither sent nor stored on a server, whenever it was archived."""

import pytest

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
    assert str(a.project) not in "".join((await tables.text_by_host()).values())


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
