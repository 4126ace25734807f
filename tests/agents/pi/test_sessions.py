"""pi's sessions in a home: where they are found, and what the commands make of them."""

import json
import shlex
import shutil
from pathlib import Path
from random import Random

import psutil
import pytest

from riffd.agents import agent_of
from riffd.base.source import BytesSource
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.places import kind_of
from riffd.transcript.agent import FileKind
from riffd.transcript.records import Call
from riffd.transcript.summary import Summary
from tests.acting import about, append, repair_id, undo
from tests.agents.pi import model
from tests.agents.pi.builder import Log, call, decoded, encoded, text, turns
from tests.agents.pi.damage import markers
from tests.agents.pi.recordings import RECORDINGS, fixed, found, inspector
from tests.agents.pi.subject import SUBJECT
from tests.facade import perform
from tests.home import wait_for

NAME = "2026-03-01T09-00-00-000Z_0199c0de-0000-7000-8000-000000000001.jsonl"
PI = SUBJECT.agent


@pytest.fixture
def project(home):
    (home.path / "my-app").mkdir()
    return home.path / "my-app"


@pytest.fixture(params=["by project", "flat"])
def place(request, home, monkeypatch):
    """Writes a session where pi would, in either of its layouts."""
    if request.param == "flat":
        monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "~/flat")
        (home.path / "flat").mkdir()

    def write(log):
        path = SUBJECT.place(home.path, bytes(log), log.records[0]["cwd"])
        return path.rename(home.path / "flat" / path.name) if request.param == "flat" else path

    return write


def header_of(path):
    return decoded(Path(path).read_bytes())[0]


def sent(path):
    return markers(json.dumps(model.request(Path(path).read_bytes())))


@pytest.mark.parametrize(
    ("path", "agent", "kind"),
    [
        (f"/h/.pi/agent/sessions/--app--/{NAME}", "pi", FileKind.TRANSCRIPT),
        (f"/anywhere/{NAME}", "pi", FileKind.TRANSCRIPT),
        ("/h/.pi/agent/sessions/--app--/by-hand.jsonl", "pi", FileKind.TRANSCRIPT),
        ("/h/.pi/agent/sessions/--app--/memory/notes.md", "pi", None),
        ("/h/.claude/projects/--hidden--/0199c0de-0000-7000-8000-000000000001.jsonl", "claude", FileKind.TRANSCRIPT),
    ],
)
def test_a_file_is_pis_by_its_name_or_its_folder(path, agent, kind):
    assert agent_of(path).name == agent
    assert kind_of(path) is kind


def test_its_variables_and_its_setting_move_its_folders(home, monkeypatch):
    assert PI.layout.folders() == [home.path / ".pi/agent/sessions"]
    monkeypatch.setenv("PI_CODING_AGENT_DIR", "~/pi")
    (settings := home.path / "pi/settings.json").parent.mkdir()
    settings.write_text('\ufeff{\r\n  "sessionDir": "~/set"\r\n}')
    assert PI.layout.folders() == [home.path / "set", home.path / "pi/sessions"]
    settings.write_text('{"sessionDir": ".pi/sessions"}')
    assert PI.layout.folders() == [home.path / "pi/sessions"]
    settings.write_text('{"sessionDir": "~"}')
    assert PI.layout.folders() == [home.path / "pi/sessions"]
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "/flat")
    assert PI.layout.folders()[0] == Path("/flat")
    assert PI.layout.variables() == {
        "PI_CODING_AGENT_DIR": str(home.path / "pi"),
        "PI_CODING_AGENT_SESSION_DIR": "/flat",
    }


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (f"/h/sessions/--app--/{NAME}", [NAME[25:-6]]),
        (f"/my flat/{NAME}", [NAME[25:-6], "--session-dir", "/my flat"]),
        ("/h/sessions/--app--/$(by hand).jsonl", ["/h/sessions/--app--/$(by hand).jsonl"]),
    ],
)
def test_the_resume_command_finds_the_file_wherever_it_is(path, words):
    assert shlex.split(PI.layout.resume_command(path, None)) == ["pi", "--session", *words]


def test_a_lost_header_gets_its_folder_from_the_disk_or_a_sibling_and_never_from_a_guess(home, project):
    data = RECORDINGS["removed_while_live"].read_bytes()
    path = SUBJECT.place(home.path, data, project)
    assert decoded(fixed(data, path=path))[0]["id"] in path.name
    assert decoded(fixed(data, path=path))[0]["cwd"] == str(project)
    (home.path / "my/app").mkdir(parents=True)
    assert "cwd" not in decoded(fixed(data, path=path))[0]
    SUBJECT.place(home.path, bytes(turns(project=str(project))), project)
    assert decoded(fixed(data, path=path))[0]["cwd"] == str(project)


def test_a_pi_in_the_project_holds_its_sessions_unless_forced(home, project, place):
    path = str(place(turns(project=str(project))))
    elsewhere = str(place(turns(random=Random(1), project="/elsewhere")))
    shutil.copy(shutil.which("sleep"), home.path / "pi")
    process = home.spawn([home.path / "pi", "600"], cwd=project)
    wait_for(lambda: psutil.Process(process.pid).name() == "pi")
    clients = ClientLiveness(0, [])
    assert clients.why_live(path, Summary(project=str(project))).pid == process.pid
    assert clients.why_live(path, Summary()).pid == process.pid
    assert clients.why_live(path, Summary(project=str(project)), force=True) is None
    assert clients.why_live(elsewhere, Summary(project="/elsewhere")) is None


async def test_a_move_changes_the_header_alone_and_takes_a_fork_along(home, project, place, start_service):
    original = place(log := turns(project=str(project)))
    (fork := turns(random=Random(1), project=str(project))).records[0]["parentSession"] = str(original)
    place(fork)
    new = project.rename(home.path / "shop")
    moved = await perform(await start_service(), "move", {"old": str(project), "new": str(new)})
    paths = {each["session"]: each["to"] for each in moved["moved"]}
    assert decoded(Path(paths[log.id]).read_bytes()) == [{**log.records[0], "cwd": str(new)}, *log.records[1:]]
    assert header_of(paths[fork.id])["parentSession"] == paths[log.id]
    assert Path(paths[log.id]).parent.name in ("flat", PI.projects.project_folder_for(str(new)))


async def test_a_deleted_session_is_restored_where_it_was_or_into_another_project(home, project, place, start_service):
    path = place(log := turns(project=str(project)))
    await (service := await start_service()).catch_up()
    path.unlink()
    await about(service, "restore", log.id)
    assert path.read_bytes() == bytes(log)
    path.unlink()
    (other := home.path / "other").mkdir()
    restored = await about(service, "restore", log.id, to=str(other))
    assert header_of(restored["path"])["cwd"] == str(other)
    assert Path(restored["path"]).parent.name in ("flat", PI.projects.project_folder_for(str(other)))


async def test_the_latest_session_is_that_of_the_current_project(home, project, place, start_service):
    path = place(turns(project=str(project)))
    place(turns(random=Random(1), project=str(home.path / "gone"))).touch()
    assert await perform(await start_service(), "latest", {"cwd": str(project)}) == str(path)


async def test_an_excluded_project_is_neither_archived_nor_repaired(home, project, place, start_service):
    (log := turns(project=str(project / "sub"))).records[6]["parentId"] = "deadbeef"
    path, kept = place(log), place(turns(random=Random(1)))
    await (service := await start_service(exclude=[str(project)])).catch_up()
    assert [entry.path for entry in service.catalog.entries.values()] == [str(kept)]
    assert path.read_bytes() == bytes(log)


async def test_nothing_that_lies_beside_its_sessions_is_archived(home, place, start_service):
    path = place(turns())
    for name in ("auth.json", "memory/notes.md", "run/tool-results/output.txt"):
        (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / name).write_text("private")
    await (service := await start_service()).catch_up()
    assert [entry.path for entry in service.catalog.entries.values()] == [str(path)]


async def test_a_session_deleted_under_pi_gets_a_header_and_says_what_the_archive_holds(home, project, start_service):
    path = SUBJECT.place(home.path, bytes(log := turns(project=str(project))), project)
    await (service := await start_service()).catch_up()
    path.unlink()
    append(path, encoded(log.turn(3)))
    await service.catch_up()
    assert header_of(path)["id"] == log.id
    assert [issue["rule"] for issue in (await about(service, "explain", log.id))["issues"]] == ["shortened-transcript"]


async def test_turns_after_a_repair_outlive_its_undo(home, start_service):
    path = SUBJECT.place(home.path, data := RECORDINGS["last_line_without_id"].read_bytes())
    repair = await repair_id(service := await start_service(), path)
    (later := Log()).leaf = closing = decoded(path.read_bytes())[-1]["id"]
    append(path, encoded([*later.turn(3), later.compaction(closing)]))
    await undo(service, repair)
    assert path.read_bytes().startswith(data)
    assert sent(path) == ["SUMMARY_1", "USER_3", "SAY_3", "OUT_3", "DONE_3"]
    assert found(path.read_bytes()) == []


@pytest.mark.parametrize(("branch", "prompts"), [(1, ["USER_1", "USER_3"]), (2, ["USER_1", "USER_2"])])
async def test_each_clients_branch_can_be_copied_as_a_session(home, start_service, branch, prompts):
    path = SUBJECT.place(home.path, RECORDINGS["two_clients"].read_bytes())
    await perform(await start_service(), "copy", {"targets": [str(path)], "cwd": "/", "branch": branch})
    (copy,) = set(path.parent.iterdir()) - {path}
    assert header_of(copy)["id"] == PI.layout.session_id_of(str(copy)) != header_of(path)["id"]
    assert [marker for marker in sent(copy) if "USER" in marker] == prompts
    assert found(copy.read_bytes()) == []
    assert b'"name":"renamed"' in copy.read_bytes()


async def test_a_copy_can_end_before_a_request_that_the_api_refused(home, start_service):
    log = turns(1)
    log.prompt("USER_2"), log.response(stop="error", errorMessage='400 {"type":"error"}')
    path = SUBJECT.place(home.path, bytes(log))
    await perform(await start_service(), "copy", {"targets": [str(path)], "cwd": "/", "last_accepted": True})
    (copy,) = set(path.parent.iterdir()) - {path}
    assert sent(copy) == ["USER_1", "SAY_1", "OUT_1", "DONE_1"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("dangling_parent", {"loaded": 4, "lost": 8}),
        ("stale_rename", {"loaded": 4, "lost": 4}),
        ("branched", {"loaded": 8, "branch": 4}),
        ("compacted", {"loaded": 10, "compacted": 7}),
        ("stream_cut", {"loaded": 12, "unsent": 1}),
    ],
)
def test_the_outline_says_what_becomes_of_each_message(name, counts):
    outline = inspector().read(source := BytesSource(RECORDINGS[name].read_bytes())).outline(source)
    assert {str(p.standing): outline.count(p.standing) for p in outline.places} == counts


def test_a_salvaged_record_is_shown_where_it_was_written():
    source = BytesSource(fixed(RECORDINGS["glued"].read_bytes()))
    outline = inspector().read(source).outline(source)
    assert outline.places == outline.loaded


async def test_a_repeated_read_counts_unless_the_file_was_edited(home, start_service):
    log = turns(0)
    log.prompt("USER_1")
    steps = [("read", "a.py"), ("read", "@./a.py"), ("edit", "/home/dev/app/a.py"), ("read", "a.py")]
    for number, (tool, file) in enumerate(steps):
        log.response(call(f"toolu_{number}", tool, path=file)), log.result(f"toolu_{number}", f"print({number // 2})")
    SUBJECT.place(home.path, bytes(log))
    await (service := await start_service()).catch_up()
    (row,) = (await perform(service, "waste", {}))["by_file"]
    assert row["name"] == "/home/dev/app/a.py"
    assert row["calls"] == 1


@pytest.mark.parametrize(("tool", "edited"), [("edit", "/app/a.py"), ("write", "/app/a.py"), ("read", None)])
def test_an_edit_names_its_file(tool, edited):
    assert PI.tools.edited_by(Call("id", tool, {"path": "a.py"}, ""), "/app") == edited


def test_a_name_that_starts_with_an_at_sign_keeps_it():
    arguments = {"path": "@types/a.d.ts"}
    assert PI.tools.lookup_of(Call("id", "read", arguments, ""), "/app").path == "/app/@types/a.d.ts"
    assert PI.tools.edited_by(Call("id", "write", arguments, ""), "/app") == "/app/@types/a.d.ts"


async def test_a_response_that_is_stored_twice_is_a_duplicate_and_a_retry_is_not(home, start_service):
    log, answer = (
        turns(0),
        text(
            "The cache was never cleared, so the second request saw the rows of the first one. I now key it by tenant, "
            "and drop an entry as soon as its table changes. A new test makes two requests and compares what they get."
        ),
    )
    log.prompt("USER_1"), log.response(answer, stop="error"), log.response(answer, responseId="msg_a")
    path, service = SUBJECT.place(home.path, bytes(log)), await start_service()
    request = {"targets": [str(path)], "cwd": "/", "limit": 9}
    assert (await perform(service, "duplicates", request))["duplicates"] == []
    append(path, encoded([log.response(answer, responseId="msg_a")]))
    assert len((await perform(service, "duplicates", request))["duplicates"]) == 1
