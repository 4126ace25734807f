"""What is recorded. Only one transcript is repaired at a time, so the audit trail has one order."""

import json
import os
import re
import subprocess
import uuid
from datetime import datetime
from pathlib import Path

from tests.compatibility.scene import PATIENCE_SECONDS
from tests.home import FIXTURES, wait_for

_HERE = Path(__file__).parent
# The demo's sessions as the first release wrote them, by the start of their ids.
BROKEN, KILLED, REWOUND, TORN = "8283bdf3", "96a35407", "b5bc8a73", "2da35ed0"
SAID_TWICE, DELETED, HEALTHY = "8c317f49", "d6e9a9fa", "0b278550"
PAGES = ["/", "/sessions", "/repairs", "/duplicates", "/waste", "/metrics", "/pulse"]


def place(scene, *sessions, dropped_lines=0):
    """Each arrives whole, and last changed at the time of its last record."""
    for session in sessions:
        [sample] = _HERE.glob(f"samples/*/{session}*")
        lines, draft = sample.read_bytes().splitlines(True)[: -dropped_lines or None], scene.home.path / "arriving"
        draft.write_bytes(b"".join(lines))
        last = datetime.fromisoformat(json.loads(lines[-1])["timestamp"])
        os.utime(draft, (int(last.timestamp()),) * 2)
        (scene.home.projects / sample.parent.name).mkdir(parents=True, exist_ok=True)
        draft.rename(scene.home.projects / sample.parent.name / sample.name)


def path_of(scene, session):
    [path] = scene.home.projects.glob(f"*/{session}*.jsonl")
    return path


def _read_help(text):
    sections = dict(re.findall(r"^(\S[^\n]*):\n((?:  .*\n)+)", text, re.MULTILINE))
    flags = {}
    for names, value in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)(?: (\S+))?", sections.pop("Options"), re.MULTILINE):
        choices = value.strip("[]").split("|") if "|" in value else []
        flags |= {name: {"takes_value": bool(value), "choices": choices} for name in names.split(", ")}
    return {"flags": flags, "commands": re.findall(r"^  (\w\S*)", "".join(sections.values()), re.MULTILINE)}


def interface(scene):
    """All that needs no data folder."""

    def walk(*command):
        for name in scene.run(*command, "--help", read=_read_help)["commands"]:
            walk(*command, name)

    walk()
    scene.run("--version")
    scene.run("nonsense")
    scene.run("run", "--json")
    scene.run("scan", RIFFD_MODE="nonsense")
    scene.run("scan", "absent.jsonl")
    scene.both("rules")
    scene.both("rules", "broken-chain")
    scene.run("rules", "nonsense")
    place(scene, BROKEN, KILLED, REWOUND, TORN, SAID_TWICE, DELETED, HEALTHY)
    (scene.home.path / "other.jsonl").write_text('{"level": "info"}\n')
    scene.both("scan")
    scene.both("scan", path_of(scene, HEALTHY))
    scene.both("scan", "other.jsonl")
    scene.json("scan", RIFFD_RULES__DISABLED='["broken-chain"]', RIFFD_EXCLUDE="*billing*")
    scene.both("waste", scene.home.projects)
    for record in (scene.json, scene.run):
        for command in ("service", "hook"):
            record(command, "install")
            record(command, "uninstall")
    probe = scene.execute([Path(scene.riffd).with_name("python"), "-I", _HERE / "stream_probe.py"])
    scene.note("riffd.stream", probe.json)


def demo(scene):
    scene.both("demo")
    scene.run("demo", "--port", "0")


def without_a_daemon(scene):
    place(scene, BROKEN, KILLED, SAID_TWICE, DELETED, HEALTHY)
    scene.json("run", "--once", "--mode", "observe")
    scene.both("explain", BROKEN)
    scene.both("fix", "--dry-run", BROKEN)
    [repair] = scene.json("fix", BROKEN)["repairs"]
    scene.json("undo", repair["id"])
    path_of(scene, DELETED).unlink()
    place(scene, TORN)
    scene.json("run", "--once")
    scene.both("status")
    scene.both("repairs")
    scene.both("sessions", "--versions")
    scene.both("search", "index")
    scene.both("waste")
    scene.both("duplicates")
    scene.metrics()
    scene.tables()
    scene.dashboard([*PAGES, f"/sessions/{path_of(scene, TORN).stem}", f"/repairs/{repair['id']}"])
    scene.export(DELETED)
    scene.json("restore", DELETED)
    scene.json("forget", HEALTHY)
    scene.json("rebuild")
    scene.both("verify")
    scene.run("hook", stdin="{}", read=lambda out: {"answer": out})


def with_a_daemon(scene):
    place(scene, KILLED, REWOUND, DELETED, HEALTHY)
    # Whole, its duplicates would tie with another session's, and a page would list the two in either order.
    place(scene, SAID_TWICE, dropped_lines=1)
    # A duplicate keeps its preview only if it was stored before its repair, which a daemon does not wait for.
    scene.ask("run", "--once", "--mode", "observe")
    with scene.daemon():
        scene.wait_until(sessions=5, repairs=1)
        for number, session in enumerate((BROKEN, TORN), 2):
            place(scene, session)
            scene.wait_until(sessions=4 + number, repairs=number)
        path_of(scene, DELETED).unlink()
        scene.wait_until(sessions_archive_only=1)
        _look_around(scene)
        _change_things(scene)
        _answer_hooks(scene)


def _look_around(scene):
    scene.tables()
    scene.both("status")
    scene.run("run", "--once")
    repair = scene.both("repairs")["repairs"][0]["id"]
    scene.both("repairs", repair)
    scene.json("repairs", "--session", BROKEN, "--limit", "1")
    for session in (KILLED, REWOUND, DELETED):
        scene.both("explain", session)
    scene.run("explain", "nonsense")
    scene.both("sessions")
    scene.json("sessions", "--archived", "--subagents", "--versions")
    scene.both("search", "--all", "pytest")
    scene.both("search", "xylophone")
    scene.both("waste")
    scene.both("duplicates")
    scene.json("duplicates", path_of(scene, SAID_TWICE))
    scene.both("query", "SELECT rule, count() FROM issue GROUP BY rule")
    scene.json("query", "-", stdin="RETURN 1; RETURN 2")
    scene.run("query", "SELECT * FROM")
    scene.export(TORN, "--version", "1")
    scene.export(TORN, "--from-database")
    scene.run("export", REWOUND, "--format", "markdown")
    scene.metrics()
    scene.dashboard(
        [
            *PAGES,
            *(f"/sessions?{query}" for query in ("q=index", "q=pytest&all=1", "state=repaired", "state=x", "page=x")),
            *(f"/sessions/{path_of(scene, session).stem}" for session in (TORN, REWOUND, SAID_TWICE)),
            *(f"/repairs/{repair}", "/static/logo.svg", "/sessions/nonsense", "/repairs/nonsense", "/nonsense"),
        ]
    )


def _change_things(scene):
    for record, session in ((scene.json, KILLED), (scene.run, SAID_TWICE)):
        record("fix", "--unsafe", "--duplicates", session)
        repair = scene.ask("repairs")["repairs"][0]["id"]
        record("undo", repair)
        record("undo", repair)
    scene.json("fix", "--unsafe", "--duplicates", SAID_TWICE)
    scene.json("restore", DELETED)
    scene.json("restore", DELETED)
    scene.run("restore", BROKEN, "--version", "2", "--force")
    scene.json("forget", "--yes", HEALTHY)
    scene.run("forget", "--yes", DELETED)
    scene.wait_until()
    scene.both("verify")
    scene.run("rebuild")
    scene.json("repairs")
    scene.json("fix", "--copy", "--branch", "1", REWOUND)


def _answer_hooks(scene):
    """A hook gives up after half a second, as it may on a busy machine, so a session reads until one is answered."""
    installed = ["/bin/sh", "-c", scene.ask("hook", "install")["command"]]
    (scene.home.path / "a.py").write_text("print(1)\n")

    def read_twice(command):
        session = str(uuid.uuid4())
        common = {"session_id": session, "transcript_path": str(scene.home.project / f"{session}.jsonl")}
        common |= {"cwd": str(scene.home.path), "tool_name": "Read", "tool_input": {"file_path": "a.py"}}
        answers = []
        for call in ("first", "second"):
            for event, more in (("PreToolUse", {}), ("PostToolUse", {"tool_response": "print(1)\n"})):
                payload = json.dumps({**common, "hook_event_name": event, "tool_use_id": call, **more})
                ran = scene.execute(command, payload)
                answers.append({"exit": ran.code, "answer": ran.json if ran.out else None})
        for output in (each["answer"]["hookSpecificOutput"] for each in answers if each["answer"]):
            output["additionalContext"] = json.loads(output["additionalContext"])
        return answers[2]["answer"] and not answers[3]["answer"] and answers

    for name, command in (("the installed hook", installed), ("riffd hook", [scene.riffd, "hook"])):
        answers = wait_for(lambda command=command: read_twice(command), PATIENCE_SECONDS)
        scene.note(f"{name}, around two reads of one file", {"calls": answers})


def released_data(scene):
    """Its transcripts were outside this home, so nothing here restores, fixes or undoes."""
    scene.home.data.parent.mkdir()
    scene.home.projects.mkdir(parents=True)
    packed = FIXTURES / "data" / "journal1-archive1-schema1.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xzf", packed, "-C", scene.home.data.parent], check=True)
    scene.both("sessions", "--versions")
    scene.both("verify")
    with scene.daemon():
        scene.tables()
        scene.both("status")
        repairs = [repair["id"] for repair in scene.both("repairs")["repairs"]]
        for repair in repairs:
            scene.json("repairs", repair)
        scene.both("explain", "undone")
        scene.both("search", "USER_1")
        scene.json("waste")
        scene.json("duplicates")
        scene.export("repaired", "--version", "1")
        scene.export("repaired", "--from-database")
        scene.export("deleted")
        scene.run("export", "forgotten")
        scene.metrics()
        scene.dashboard([*PAGES, "/sessions/repaired", f"/repairs/{repairs[0]}"])
        scene.json("forget", "--yes", "deleted")
        scene.json("rebuild")
        scene.json("verify")


SCENES = {scene.__name__: scene for scene in (interface, demo, without_a_daemon, with_a_daemon, released_data)}
