"""Sessions as a client with another format would write them, for every agent."""

import json
import re
import uuid

from tests.agents.subject import PROJECT
from tests.rule_fixtures import fixture_of

SESSION = "5973b6c0-94b8-487b-a530-2aeb6098ae0e"
RULES = {
    "claude": "broken-chain",
    "codex": "codex-invalid-item-id",
    "gemini": "gemini-null-part",
    "pi": "pi-broken-chain",
}
_OWN_ID = re.compile(rb'"(?:sessionId|id)": ?"([0-9a-f-]{36})"')


def jsonl(*records):
    return b"".join(json.dumps(record, separators=(",", ":")).encode() + b"\n" for record in records)


def records_of(data):
    """A torn line is left out."""
    return [json.loads(line) for line in data.splitlines() if line.endswith(b"}")]


def damaged(agent):
    """The records of a session with one fault that has a safe fix."""
    return records_of(fixture_of(agent, RULES[agent]))


def with_new_id(data):
    return data.replace(_OWN_ID.search(data)[1], str(uuid.uuid4()).encode())


def written_by(version, agent, records):
    for record in records:
        if agent == "claude" and "uuid" in record:
            record["version"] = version
        elif record.get("type") == "session_meta":
            record["payload"]["cli_version"] = version
    return records


def _with_header(agent, *, without=None, **fields):
    records = damaged(agent)
    header = records[0]["payload"] if agent == "codex" else records[0]
    header.update(fields)
    header.pop(without, None)
    return records


def _claude_linked_by(make_link):
    """The parent that one message lacks is given in a new way."""
    records = damaged("claude")
    known = {None, *(record.get("uuid") for record in records)}
    index = next(n for n, record in enumerate(records) if record.get("parentUuid") not in known)
    link = make_link(records[index], records[index - 1]["uuid"])
    return [*records[:index], *filter(None, [link]), *records[index:]]


def _pi_linked_by(link):
    records = damaged("pi")
    known = {None, *(record["id"] for record in records)}
    missing = next(record["parentId"] for record in records if record.get("parentId") not in known)
    return [*records[:3], link(missing, records[2]["id"]), *records[3:]]


def _codex_with(version, record):
    records = written_by(version, "codex", damaged("codex"))
    return [*records[:2], {"timestamp": records[1]["timestamp"], **record}, *records[2:]]


def _gemini_with(record):
    records = damaged("gemini")
    return [*records, record(next(each["id"] for each in records if each.get("type") == "gemini"))]


NEW_FORMATS = {
    "claude-major release": written_by("3.0.0", "claude", damaged("claude")),
    "claude-link record": _claude_linked_by(lambda child, to: {"type": "link", "id": child["parentUuid"], "to": to}),
    "claude-link node": _claude_linked_by(lambda child, to: {"type": "link", "uuid": child["parentUuid"], "to": to}),
    "claude-link field": _claude_linked_by(lambda child, to: child.update(parentUuid=None, follows=[to])),
    "claude-new record in a new series": [*written_by("2.2.0", "claude", damaged("claude")), {"type": "novel"}],
    "codex-major release": written_by("9.0.0", "codex", damaged("codex")),
    "codex-history mode": _with_header("codex", history_mode="segmented"),
    "codex-history base": _with_header("codex", history_base={"segment": 3}),
    "codex-format field": _with_header("codex", schema_version=2),
    "codex-renamed header": [damaged("codex")[0] | {"type": "thread_meta"}, *damaged("codex")[1:]],
    "codex-new record in a new series": _codex_with("0.178.0", {"type": "history_edit", "payload": {}}),
    "codex-new item in a new series": _codex_with("0.178.0", {"type": "response_item", "payload": {"type": "novel"}}),
    "gemini-renamed header field": _with_header("gemini", without="projectHash", projectId="app"),
    "gemini-renamed id": _with_header("gemini", without="sessionId", conversation=SESSION),
    "gemini-added header field": _with_header("gemini", formatVersion=2),
    "gemini-new operation": _gemini_with(lambda target: {"$replace": {"target": target}}),
    "gemini-new kind of patch": _gemini_with(lambda target: {"$patch": {"hideIds": [target]}}),
    "pi-version as text": [_with_header("pi", version="4.0")[0], *records_of(fixture_of("pi", "pi-missing-usage"))[1:]],
    "pi-renamed header": _with_header("pi", type="thread"),
    "pi-link entry": _pi_linked_by(lambda missing, to: {"type": "link", "from": missing, "to": to}),
    "pi-merge entry": _pi_linked_by(lambda missing, to: {"type": "merge", "id": "0a", "parentId": to, "of": [missing]}),
    "pi-new role": _pi_linked_by(
        lambda _, to: {"type": "message", "id": "0a", "parentId": to, "message": {"role": "agent", "content": []}}
    ),
}
"""Each key starts with the agent's name."""

_CONTEXT = f"<environment_context>\n  <cwd>{PROJECT}</cwd>\n</environment_context>"
_OLDER_CONTEXT = f"<environment_context>\nCurrent working directory: {PROJECT}\nApproval policy: never\n"


def _bare_items(context):
    def message(role, kind, text):
        return {"type": "message", "id": None, "role": role, "content": [{"type": kind, "text": text}]}

    return [
        message("user", "input_text", context),
        {"record_type": "state"},
        message("user", "input_text", "Feed the wombat"),
        {"type": "function_call", "name": "shell", "arguments": '{"command":["ls"]}', "call_id": "call_1"},
        {"type": "function_call_output", "call_id": "call_1", "output": "README.md"},
        message("assistant", "output_text", "It ate the turnips"),
    ]


def first_format(context=_CONTEXT):
    header = {"id": SESSION, "timestamp": "2025-08-20T13:20:47.060Z", "instructions": None}
    return jsonl(header, {"record_type": "state"}, *_bare_items(context))


_TURNS = [
    {"kind": "turn", "speaker": "human", "body": "Feed the wombat"},
    {"kind": "turn", "speaker": "model", "body": "It ate the turnips"},
]
_FUTURE = jsonl({"kind": "start", "thread": SESSION, "cwd": PROJECT}, *_TURNS)
_CODEX_FILE = f".codex/sessions/2025/08/20/rollout-2025-08-20T13-20-47-{SESSION}.jsonl"
_GEMINI_FILE = f".gemini/tmp/app/chats/session-2026-01-01T00-00-{SESSION[:8]}.jsonl"
_PI_FILE = f".pi/agent/sessions/--home-dev-app--/2026-03-01T09-00-00-000Z_{SESSION}.jsonl"
UNREADABLE = {
    "claude-future": (f".claude/projects/-home-dev-app/{SESSION}.jsonl", _FUTURE),
    "codex-first": (_CODEX_FILE, first_format()),
    "codex-first with the older context": (_CODEX_FILE, first_format(_OLDER_CONTEXT)),
    "codex-document": (
        f".codex/sessions/rollout-2025-04-20-{SESSION}.json",
        json.dumps({"session": {"id": SESSION, "cwd": PROJECT}, "items": _bare_items(_CONTEXT)}, indent=2).encode(),
    ),
    "codex-future": (_CODEX_FILE, _FUTURE),
    "gemini-future": (_GEMINI_FILE, _FUTURE),
    "gemini-future messages": (
        _GEMINI_FILE,
        jsonl({"sessionId": SESSION, "projectHash": "0", "cwd": PROJECT}, *_TURNS),
    ),
    "pi-future": (_PI_FILE, _FUTURE),
    "pi-future messages": (_PI_FILE, jsonl({"type": "session", "version": 4, "id": SESSION, "cwd": PROJECT}, *_TURNS)),
}
"""The path below the home and the bytes of sessions that no checker can judge."""
