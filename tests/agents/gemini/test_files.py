"""Which files are whose, and what it takes to get past the client's sweep."""

import json
import shutil
import sys
from random import Random

import pytest

from riffd.agents import agent_of
from riffd.base import system
from riffd.storage.places import kind_of
from riffd.transcript.agent import FileKind
from riffd.transcript.summary import NO_SUMMARY
from tests.acting import about, exported, fix, undo
from tests.agents.gemini.builder import Session, turns
from tests.agents.gemini.sessions import SESSIONS, dated, days_since_update
from tests.agents.gemini.subject import SUBJECT
from tests.facade import perform
from tests.features.search.asking import caught_up, hits

AGENT, ID = SUBJECT.agent, Session().id


@pytest.fixture
def place(home):
    (home.path / "app").mkdir()
    return lambda data, name=None: SUBJECT.place(home.path, data, home.path / "app", name)


def start_client(home, folder, *arguments):
    (program := home.path / "gemini").symlink_to(sys.executable)
    return home.spawn([program, "-c", "import time; time.sleep(99)", *arguments], cwd=home.path / folder)


def names_beside(path):
    return sorted(each.name for each in path.parent.iterdir())


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("chats/session-2026-01-01T00-00-290a418e.jsonl", FileKind.TRANSCRIPT),
        ("chats/session-2026-01-01T00-00-1-290a418e.json", FileKind.TRANSCRIPT),
        (f"chats/{ID}/{ID}.jsonl", FileKind.TRANSCRIPT),
        (f"tool-outputs/session-{ID}/shell_1.txt", FileKind.SIDE_FILE),
        (f"{ID}/plans/plan.md", FileKind.SIDE_FILE),
        ("chats/session-2026-01-01T00-00-290a418e.json.bak", FileKind.SIDE_FILE),
        (f"logs/session-{ID}.jsonl", None),
        ("memory/notes.md", None),
        ("logs.json", None),
        ("shell_history", None),
    ],
)
def test_only_a_sessions_files_are_archived(name, kind):
    assert agent_of(path := f"/home/dev/.gemini/tmp/app/{name}") is AGENT
    assert kind_of(path) is kind


@pytest.mark.parametrize("name", [f"{ID}.jsonl", "session-notes.jsonl", f"{ID}/subagents/agent-1.jsonl"])
def test_it_takes_no_file_of_claude_code(name):
    assert agent_of(f"/home/dev/.claude/projects/-home-dev--gemini-tmp-chats/{name}").name == "claude"


async def test_it_follows_its_variable_through_a_symlink(home, start_service, monkeypatch):
    SUBJECT.place(home.path / "disk", turns().data)
    (home.path / "other").mkdir()
    (home.path / "other" / ".gemini").symlink_to((home.path / "disk" / ".gemini").rename(home.path / "dotfiles"))
    monkeypatch.setenv("GEMINI_CLI_HOME", str(home.path / "other"))
    listed = (await perform(await caught_up(start_service), "sessions", {}))["sessions"]
    assert [(each["id"], each["project"]) for each in listed] == [(ID, "/home/dev/app")]


@pytest.mark.parametrize("is_logged", [True, False])
async def test_a_lost_header_gets_the_id_of_the_prompt_log_or_one_that_fits_the_name(place, start_service, is_logged):
    path = place(b"".join(turns().lines[1:]), f"session-2026-01-01T00-00-{ID[:8]}.jsonl")
    (path.parents[1] / "logs.json").write_text(json.dumps([{"sessionId": ID}] * is_logged))
    await fix(await start_service(), path)
    given = json.loads(path.read_bytes().splitlines()[-1])["sessionId"]
    assert given.startswith(ID[:8])
    assert (given == ID) is is_logged


@pytest.mark.parametrize(
    ("twin", "name"),
    [(Session().data, "00-05-{}.jsonl"), (b"", "00-05-{}.jsonl"), (turns(2).document, "00-00-{}.json")],
    ids=["no prompt", "no bytes", "old format"],
)
async def test_a_doomed_twin_is_set_aside_until_that_is_undone(place, start_service, twin, name):
    path, twin_path = place(data := turns().data), place(twin, "session-2026-01-01T" + name.format(ID[:8]))
    (repair,) = (await fix(service := await caught_up(start_service, mode="observe"), ID))["repairs"]
    assert names_beside(path) == sorted([path.name, f"{twin_path.name}.bak"])
    assert path.read_bytes() == data
    assert (await about(service, "explain", ID))["issues"] == []
    await undo(service, repair["id"])
    assert twin_path.read_bytes() == twin


async def test_the_twin_that_a_client_makes_as_it_resumes_is_no_issue_and_no_session(home, place, start_service):
    path = place(turns().data)
    place(Session().data, path.name.replace("T00-00", "T00-00-1"))
    start_client(home, "app", "--resume", ID)
    service = await caught_up(start_service)
    assert [entry.issues for entry in service.catalog.sessions()] == [()]


async def test_a_start_without_a_prompt_is_archived_only_once_it_has_one(place, start_service):
    place((session := Session()).data)
    assert (await caught_up(start_service)).catalog.sessions() == []
    path = place(session.turn(1).data)
    assert await exported(await caught_up(start_service), path) == session.data


async def test_a_twin_with_a_message_of_its_own_is_left_alone(place, start_service):
    path = place(turns(1).data)
    place(turns(2).document)
    assert (await fix(await start_service(), path))["repairs"] == []


def test_the_daemon_sets_aside_a_twin_that_appears_beside_an_idle_session(home, place):
    path, daemon = place(turns().data), home.daemon()
    daemon.wait_until(sessions=1)
    twin = place(Session().data, path.name.replace("T00-00", "T00-05"))
    daemon.wait_until(repairs=1)
    assert names_beside(path) == [path.name, f"{twin.name}.bak"]


@pytest.mark.parametrize("is_old_format", [True, False])
async def test_a_session_is_listed_and_restored_once_after_it_went_with_its_twin(place, start_service, is_old_format):
    path = place(turns().data)
    twin = place(turns().document) if is_old_format else place(Session().data, path.name.replace("T00-00", "T00-05"))
    service = await caught_up(start_service, mode="observe")
    assert [each["path"] for each in (await perform(service, "sessions", {}))["sessions"]] == [str(path)]
    assert len(await hits(service, "USER_2")) == 1
    path.unlink()
    twin.unlink()
    await perform(await caught_up(start_service), "restore_many", {"sessions": [], "cwd": "/"})
    assert names_beside(path) == [path.name]


async def test_a_session_that_went_with_its_twin_is_restored_without_it(place, start_service):
    path = place(data := turns().data)
    twin = place(Session().data, path.name.replace("T00-00", "T00-05"))
    await caught_up(start_service, mode="observe")
    path.unlink()
    twin.unlink()
    await about(await caught_up(start_service), "restore", ID)
    assert names_beside(path) == [path.name]
    assert path.read_bytes() == data


@pytest.mark.parametrize("name", ["basic", "legacy"])
async def test_a_restored_session_is_dated_so_that_the_sweep_leaves_it(place, start_service, name):
    path = place(dated(SESSIONS[name], 40))
    await caught_up(start_service)
    path.unlink()
    restored = await about(service := await caught_up(start_service), "restore", "290a418e-98b8")
    assert days_since_update(path) < 29.5
    assert restored["resume"].endswith("gemini --resume 290a418e-98b8-47e0-aa4e-dd0de0e7c2af")
    assert (await about(service, "explain", path))["issues"] == []


@pytest.mark.parametrize(
    ("retention", "days_old", "is_renewed"),
    [("{}", 20, False), ("{}", 29.5, True), ('{"maxAge": "1w"} // short', 8, True), ('{"enabled": false}', 400, False)],
)
async def test_a_restore_changes_a_date_only_for_the_sweep_that_is_set(
    place, start_service, retention, days_old, is_renewed
):
    path = place(data := dated(SESSIONS["basic"], days_old))
    (path.parents[3] / "settings.json").write_text(f'{{"general": {{"sessionRetention": {retention}\n}}}}')
    await caught_up(start_service)
    path.unlink()
    await about(await caught_up(start_service), "restore", path)
    assert (path.read_bytes() != data) is is_renewed


@pytest.mark.parametrize(
    ("shorter", "rules"),
    [(turns(1).document, []), (turns().document[:4000], ["shortened-transcript"])],
    ids=["rewound", "torn"],
)
async def test_a_document_is_reported_as_shortened_only_after_a_tear(place, start_service, shorter, rules):
    place(turns().document)
    await caught_up(start_service)
    path = place(shorter)
    await fix(await start_service(), path)
    assert [issue.rule for issue in (await caught_up(start_service)).catalog.at(str(path)).issues] == rules


async def test_a_restore_brings_back_subagents_tool_outputs_and_the_projects_marker(home, place, start_service):
    folder = place(turns().data).parents[1]
    sides = [folder / "chats" / ID / f"{Session().new_id()}.jsonl", folder / "tool-outputs" / f"session-{ID}" / "1.txt"]
    for side, data in zip(sides, (SESSIONS["basic"].replace(b'"main"', b'"subagent"'), b"OUT_1"), strict=True):
        side.parent.mkdir(parents=True)
        side.write_bytes(data)
    await caught_up(start_service)
    shutil.rmtree(folder)
    await about(await caught_up(start_service), "restore", ID)
    assert [side.exists() for side in sides] == [True, True]
    assert (folder / ".project_root").read_text() == str(home.path / "app")


async def test_a_move_takes_a_session_unchanged_to_the_folder_that_the_client_would_choose(home, place, start_service):
    new, folder = "My Shop!", "my-shop"
    path, service = place(data := turns().data), await caught_up(start_service)
    move = await perform(service, "move", {"old": str(home.path / "app"), "new": str(home.path / new), "cwd": "/"})
    assert (moved := path.parents[2] / folder / "chats" / path.name).read_bytes() == data
    assert (moved.parents[1] / ".project_root").read_text() == str(home.path / new)
    await undo(service, move["id"])
    assert path.read_bytes() == data


async def test_two_projects_of_one_name_that_move_together_get_a_folder_each(home, start_service):
    for seed, slug in enumerate(("app", "app-1")):
        folder = SUBJECT.place(home.path, turns(random=Random(seed)).data, slug).parents[1]
        (folder / ".project_root").write_text(f"/old/{seed}/app")
    move = await perform(await caught_up(start_service), "move", {"old": "/old", "new": "/new", "cwd": "/"})
    assert sorted(AGENT.projects.project_at(each["to"]) for each in move["moved"]) == ["/new/0/app", "/new/1/app"]


async def test_a_session_that_was_copied_in_by_hand_is_resumed_in_the_project_of_its_folder(home, place, start_service):
    place(turns(project="/elsewhere/app").data)
    assert (await about(await start_service(), "session_location", ID))["project"] == str(home.path / "app")


async def test_a_whole_id_finds_a_session_that_riffd_has_not_read(place, start_service):
    place(turns().data)
    assert (await about(await start_service(), "explain", ID))["session"] == ID


async def test_an_excluded_project_is_not_archived_though_it_is_new(home, place, start_service):
    service = await caught_up(start_service, exclude=[str(home.path / "app")])
    place(turns().data)
    await service.catch_up()
    assert (await perform(service, "sessions", {}))["sessions"] == []


@pytest.mark.parametrize(
    ("folder", "is_written_since", "is_live"), [("app", True, True), ("app", False, False), (".", True, False)]
)
def test_a_client_holds_the_sessions_of_its_project_that_changed_since_its_start(
    home, place, monkeypatch, folder, is_written_since, is_live
):
    path = place(turns().data)
    monkeypatch.setattr(system, "_CLOCK_SECONDS", 60 if is_written_since else -60)
    process = start_client(home, folder)
    live = AGENT.client.client_finder([])(str(path), NO_SUMMARY, force=False, fresh=True)
    assert (live and live.pid) == (process.pid if is_live else None)
