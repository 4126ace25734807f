"""What the release 041d2cb added: three more agents, moving, redacting, events, MCP, SurrealQL functions and sync."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.compatibility.scene import PATIENCE_SECONDS
from tests.compatibility.scenes import BROKEN, DELETED, HEALTHY, PAGES, path_of, place
from tests.surreal.serving import Front

_HERE = Path(__file__).parent
_CODEX, _GEMINI, _PI = "c0de0000", "9e310000", "31410000"
_ID_END = "-c209-4cac-a29f-6fbed82c07cd"
_PROJECT = "/home/dev/app"
_TRANSCRIPTS = {
    "codex": f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{_CODEX}{_ID_END}.jsonl",
    "gemini": f".gemini/tmp/app/chats/session-2026-01-05T00-00-{_GEMINI}.jsonl",
    "pi": f".pi/agent/sessions/--home-dev-app--/2026-03-01T09-00-00-000Z_{_PI}{_ID_END}.jsonl",
}
_SECRET = "sk-made-up-9Rw3Jm7Xc1Hd5Nv8Bz2Lq6Pf0"
_MARCH_2026 = 1772400000
_FUNCTIONS = ("conversation", "audit", "session", "copies", "forks")


def _write(path, text, modified_at=_MARCH_2026):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (modified_at, modified_at))


def _place_other_agents(scene):
    """Each session has one issue with a safe fix, and holds the secret."""
    _write(scene.home.path / ".gemini/tmp/app/.project_root", _PROJECT)
    for number, (agent, name) in enumerate(_TRANSCRIPTS.items()):
        text = (_HERE / "other_agents" / f"{agent}.jsonl").read_text().replace('USER_1"', f'USER_1 {_SECRET}"')
        _write(scene.home.path / name, text, _MARCH_2026 + number)


def _events(scene, *arguments):
    """Sorted, since riffd reads several files at a time. How often `entry_changed` comes depends on timing."""

    def read(out):
        events = {}
        for event in map(json.loads, out.splitlines()):
            rule = event.get("issue", {}).get("rule", "")
            events.setdefault(f"{event['event']} {event['agent']} {event['session']} {rule}".strip(), event)
        return {"events": dict(sorted(events.items()))}

    scene.run("events", *arguments, read=read)


def _without_comments(definitions):
    return {name: re.sub(r""" COMMENT (['"])(\\.|(?!\1).)*\1""", "", text) for name, text in definitions.items()}


def _schema(scene):
    """The types of the fields and the signatures of the functions. A function's body is free to change."""
    database = scene.ask("query", "INFO FOR DB")
    tables = scene.ask("query", f"RETURN {{{', '.join(f'{t}: (INFO FOR TABLE {t})' for t in database['tables'])}}}")
    functions = database["functions"].items()
    signatures = {name: text.partition(" {")[0] for name, text in functions if not name.startswith("internal::")}
    fields = {f"{table}.{name}": text for table, info in tables.items() for name, text in info["fields"].items()}
    parts = {"definitions": database["tables"], "fields": fields, "functions": signatures}
    scene.note("schema", {part: _without_comments(definitions) for part, definitions in parts.items()})
    calls = ", ".join(f"{name}: fn::{name}('{BROKEN}')" for name in _FUNCTIONS)
    scene.note("functions", {"results": scene.ask("query", f"RETURN {{{calls}}}")})


def _mcp(scene):
    process = scene.home.spawn(
        [scene.riffd, "mcp", "--all-projects"], {"TZ": "UTC"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    def request(method, **params):
        send(id=1, method=method, params=params)
        return json.loads(process.stdout.readline())["result"]

    client = {"name": "recorder", "version": "1"}
    greeting = request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    send(method="notifications/initialized")
    tools = {tool["name"]: tool for tool in request("tools/list")["tools"]}
    scene.note("MCP tools/list", {"server": greeting["serverInfo"]["name"], "tools": tools})
    for name, arguments in (
        ("list_sessions", {}),
        ("search_sessions", {"query": "USER_1", "agent": "pi"}),
        ("read_session", {"session": _CODEX}),
        ("explain_session", {"session": _GEMINI}),
        ("read_session", {"session": "nonsense"}),
    ):
        result = request("tools/call", name=name, arguments=arguments)
        text, is_error = result["content"][0]["text"], result.get("isError", False)
        facts = {"is_error": is_error} if is_error else {"is_error": False, "json": json.loads(text)}
        scene.note(f"MCP {name} {json.dumps(arguments)}", facts, text if is_error else "")
    process.stdin.close()
    scene.note("riffd mcp, at the end of its input", {"exit": process.wait(PATIENCE_SECONDS)})


def four_agents(scene):
    place(scene, BROKEN, DELETED, HEALTHY)
    _place_other_agents(scene)
    scene.json("scan")
    scene.json("run", "--once", "--mode", "observe")
    scene.json("query", "SELECT * FROM fn::needs_attention() ORDER BY rule")
    with scene.daemon("--mode", "observe", is_at_rest=False):
        for session in (BROKEN, _CODEX, _GEMINI, _PI):
            scene.json("fix", session)
        scene.wait_until(sessions=6, repairs=4)
        _look_at_four_agents(scene)
        _redact(scene)
        scene.json("forget", "--yes", HEALTHY)
        scene.json("forget", "--lift", HEALTHY)
        scene.run("forget", "--lift", HEALTHY)
        _restore(scene)
        _move(scene)
        scene.json("verify")


def _look_at_four_agents(scene):
    scene.tables()
    _schema(scene)
    scene.both("status")
    _events(scene)
    scene.run("events", "--since", "nonsense")
    scene.json("sessions", "--agent", "codex", "--versions")
    scene.json("explain", _PI)
    key = scene.json("search", "USER_1")["sessions"][0]["key"]
    scene.names[key] = "<key of the first hit>"
    scene.json("search", '"USER_1"', "--agent", "gemini", "--role", "user", "--project", _PROJECT)
    scene.json("search", "USER_1", "--session", _CODEX, "--since", "2025-01-01", "--until", "2026-02-01")
    scene.metrics()
    _mcp(scene)
    sessions = (f"/sessions/{session}{_ID_END}" for session in (_CODEX, _GEMINI, _PI))
    lines = (f"/sessions/{key}/lines?version=1&line=3&q=USER_1", "/sessions/nonsense/lines")
    scene.dashboard([*PAGES, "/sessions?q=USER_1&agent=pi&role=user", "/sessions?q=a&role=x", *sessions, *lines])


def _redact(scene):
    scene.json("redact", "--dry-run", stdin=_SECRET)
    scene.json("redact", "--yes", stdin=_SECRET)
    scene.run("redact", "--yes", stdin="short")
    scene.export(_PI)


def _restore(scene):
    others = [scene.home.path / name for name in _TRANSCRIPTS.values()]
    for path in (path_of(scene, DELETED), path_of(scene, BROKEN), *others):
        path.unlink()
    scene.wait_until(sessions_archive_only=5)
    scene.json("restore", "--all", "--dry-run")
    scene.json("restore", _CODEX)
    scene.json("restore", "--project", _PROJECT)
    scene.json("restore", "--all")
    scene.wait_until(sessions_archive_only=0)


def _move(scene):
    (new := scene.home.path / "moved").mkdir()
    scene.json("move", "--dry-run", _PROJECT, new)
    scene.json("move", _PROJECT, new)
    move = scene.json("move", "/home/dev/storefront", new)["id"]
    scene.wait_until()
    scene.json("undo", move)
    scene.json("move", "/home/dev/nonsense", new)
    scene.json("query", "SELECT * FROM move ORDER BY at")


def _resume(scene, *arguments):
    """With nothing on PATH, riffd prepares the session and cannot start a client."""
    scene.run("resume", *arguments, PATH=scene.home.path / "no-programs")


def sync_group(scene):
    server = Front(scene.home)
    scene.names[server.url] = "<server>"
    laptop, desktop = scene.add_machine("laptop"), scene.add_machine("desktop")
    for machine in (laptop, desktop):
        settings = "".join(f'{name} = "{value}"\n' for name, value in server.settings.items())
        machine.home.configure(f"[database]\n{settings}")
        machine.home.projects.mkdir(parents=True)
        (machine.home.path / "app").mkdir()
    project = str(laptop.home.path / "app")
    [sample] = _HERE.glob(f"samples/*/{HEALTHY}*")
    text = sample.read_text().replace("/home/dev/storefront", project)
    _write(laptop.home.projects / re.sub(r"[^A-Za-z0-9]", "-", project) / sample.name, text)

    laptop.json("sync", "status")
    key = laptop.json("sync", "init")["key"]
    scene.names[key] = "<key>"
    laptop.note("the key is shown again", {"is_same": laptop.json("sync", "key")["key"] == key})
    desktop.json("sync", "join", stdin=key[:-2])
    desktop.json("sync", "join", stdin=key)
    for machine in (laptop, desktop):
        machine.json("run", "--once")
    desktop.json("sync", "status")
    desktop.run("metrics", read=lambda out: {"names": sorted(re.findall(r"# TYPE (riffd_sync.*)", out))})
    _events(desktop)
    path_of(desktop, HEALTHY).unlink()
    _resume(desktop, HEALTHY)
    desktop.note("resume restored the session", {"exists": path_of(desktop, HEALTHY).exists()})
    _resume(desktop, "nonsense")
    key = laptop.json("sync", "rekey", "--yes")["key"]
    scene.names[key] = "<new key>"
    desktop.json("sync", "join", stdin=key)
    laptop.json("forget", "--yes", HEALTHY)
    desktop.json("sync", "leave")
    desktop.json("sessions")
    place(laptop, DELETED)
    _resume(laptop, DELETED)  # Its project does not exist.


SCENES = {scene.__name__: scene for scene in (four_agents, sync_group)}
