"""Whatever an agent saved as a session is archived, listed and searchable, even if riffd cannot check it."""

import pytest

from riffd.ingest import admission, follower
from tests.acting import append, exported, fix, query
from tests.agents.formats import SESSION, UNREADABLE, first_format, jsonl
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.facade import perform

each_format = pytest.mark.parametrize(("name", "data"), UNREADABLE.values(), ids=UNREADABLE)
FIRST_FORMAT_FILE = UNREADABLE["codex-first"][0]


def write(home, name, data):
    (path := home.path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@each_format
async def test_it_is_archived_listed_and_searchable_and_never_edited(home, start_service, name, data):
    path = write(home, name, data)
    await (service := await start_service()).catch_up()
    (listed,) = (await perform(service, "sessions", {}))["sessions"]
    assert listed["title"] == "Feed the wombat"
    assert listed["project"] == PROJECT
    assert str(path) in str(await perform(service, "search", {"query": "turnips", "everything": True}))
    await fix(service, path, unsafe=True)
    assert path.read_bytes() == data
    assert await query(service, "SELECT VALUE title FROM session") == ["Feed the wombat"]
    path.unlink()
    assert await exported(service, SESSION[:8]) == data
    await perform(service, "restore_many", {"sessions": [], "cwd": "/"})
    assert path.read_bytes() == data


@each_format
async def test_it_stays_healthy_as_it_grows_and_after_a_restart(home, start_service, name, data):
    path = write(home, name, data)
    await (await start_service()).catch_up()
    append(path, b"\n")
    await (service := await start_service()).catch_up()
    assert service.catalog.at(str(path)).issues == ()
    assert service.catalog.at(str(path)).summary.title == "Feed the wombat"
    assert await exported(service, path) == data + b"\n"


@each_format
async def test_one_of_an_excluded_project_stays_out(home, start_service, name, data):
    write(home, name, data)
    await (service := await start_service(exclude=[PROJECT])).catch_up()
    assert service.catalog.sessions() == []


async def test_an_upgrade_archives_what_an_earlier_release_left_out(home, start_service, monkeypatch):
    path = write(home, FIRST_FORMAT_FILE, first_format())
    with monkeypatch.context() as earlier:
        earlier.setattr(admission, "BUILD", "earlier")
        earlier.setattr(follower, "is_saved_session", lambda *_: False)
        await (service := await start_service()).catch_up()
        assert service.catalog.at(str(path)).versions == []
    await (service := await start_service()).catch_up()
    assert await exported(service, path) == first_format()


@pytest.mark.parametrize("case", ["codex-first", "codex-first with the older context", "codex-future"])
def test_a_rollout_without_a_known_header_tells_its_working_directory(home, case):
    assert SUBJECTS["codex"].agent.projects.project_at(str(write(home, *UNREADABLE[case]))) == PROJECT


async def test_the_first_format_is_read_as_a_conversation(home, start_service):
    path = write(home, FIRST_FORMAT_FILE, first_format())
    await (service := await start_service()).catch_up()
    assert service.catalog.at(str(path)).summary.messages == 5
    assert b"It ate the turnips" in await exported(service, path, markdown=True)
    assert "wombat" in str(await perform(service, "search", {"query": "wombat", "role": "user", "everything": True}))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (".claude/projects/-home-dev-app/training.jsonl", jsonl({"role": "user", "content": "a row of a data set"})),
        (UNREADABLE["claude-future"][0], jsonl({"metric": "latency", "value": 3}, {"metric": "load", "value": 1})),
        (".pi/agent/sessions/--home-dev-app--/notes.jsonl", jsonl({"role": "user", "content": "a note"})),
        (".codex/sessions/notes.jsonl", first_format()),
        (FIRST_FORMAT_FILE, b"plain text\nand more\n"),
        (UNREADABLE["gemini-future"][0], b"plain text\nand more\n"),
    ],
)
async def test_a_file_that_is_plainly_no_session_stays_out(home, start_service, name, data):
    write(home, name, data)
    await (service := await start_service()).catch_up()
    assert service.catalog.sessions() == []
