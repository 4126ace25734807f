"""Stuck sessions of every agent: files rebuilt from public reports, and builders for the other shapes."""

import base64
import json
import re
import struct
import tarfile
from dataclasses import dataclass

from tests import builder as claude
from tests.agents.codex import builder as codex
from tests.agents.gemini import builder as gemini
from tests.agents.pi import builder as pi
from tests.agents.subjects import SUBJECTS
from tests.home import FIXTURES
from tests.resume_kit.api_rules import STALE_CIPHERTEXT

with tarfile.open(FIXTURES / "refused.tar.xz") as _archive:
    FILES = {each.name: _archive.extractfile(each).read() for each in _archive if each.isfile()}

NOT_AN_IMAGE = base64.b64encode(b"<html>not found</html>").decode()
_MARKER = re.compile(r"(?:USER|SAY|OUT|DONE)_\d+")


@dataclass(frozen=True)
class Report:
    rule: str
    fix: str
    markers: int
    """How many a resume must send after the repair."""


REPORTS = {
    "claude/stale_advisor_result": Report("stale-server-result", "safe", 12),
    "claude/thinking_with_extra_key": Report("unknown-field", "safe", 4),
    "codex/output_without_call_id": Report("codex-output-without-call", "safe", 13),
    "codex/too_many_image_bytes": Report("codex-refused-media", "unsafe", 11),
    "pi/wide_image_among_many": Report("pi-refused-media", "unsafe", 12),
    "pi/call_without_id_or_name": Report("pi-invalid-tool-name", "safe", 12),
    "pi/empty_summary": Report("pi-failed-summary", "unsafe", 16),
    "gemini/invalid_image_in_result": Report("gemini-refused-media", "unsafe", 11),
}


def reported(name):
    return SUBJECTS[name.partition("/")[0]], FILES[f"{name}.jsonl"]


def markers(text):
    return set(_MARKER.findall(text))


def png(width=8, height=8, padding=0):
    """Only a header, which is all that riffd and the mocks read."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(header + bytes(padding)).decode()


def long_text(size):
    return f"OUT_2 {'word ' * (size // 5)} OUT_3"


def refuse(agent, session, error):
    """Adds a prompt and the API's error for it, as the agent's client logs them. Returns the bytes."""
    if agent == "claude":
        session.user("continue")
        session.api_error(error)
    elif agent == "codex":
        session.prompt("continue").end(error)
    elif agent == "pi":
        session.prompt("continue")
        session.response(stop="error", tokens=0, errorMessage="400 " + json.dumps({"error": {"message": error}}))
    else:
        session.rewind(session.prompt("continue"))
        body = {"error": {"code": 400, "message": error, "status": "INVALID_ARGUMENT"}}
        session.add("error", f"[API Error: {json.dumps(body)}]")
    return data_of(session)


def data_of(session):
    return session.data if isinstance(session, gemini.Session) else bytes(session)


def with_call(agent, output="OUT_2", arguments=None, images=()):
    """A healthy turn, and then a call with its result, to which the model has not responded."""
    arguments = arguments or {"command": "ls"}
    if agent == "claude":
        (session := claude.turns(1)).user("USER_2")
        session.assistant({**claude.call("t2"), "input": arguments})
        blocks = [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": i}} for i in images]
        session.user(claude.result("t2", [claude.text(output), *blocks]))
    elif agent == "codex":
        session = codex.turns(1).prompt("USER_2").run(output)
        session.items("function_call")[-1]["arguments"] = json.dumps(arguments)
        if images:
            blocks = [{"type": "input_image", "image_url": f"data:image/png;base64,{each}"} for each in images]
            session.items("function_call_output")[-1]["output"] = [{"type": "input_text", "text": output}, *blocks]
        session.end()
    elif agent == "pi":
        (session := pi.turns(1)).prompt("USER_2")
        session.response(pi.call("toolu_2", **arguments))
        blocks = [{"type": "image", "mimeType": "image/png", "data": each} for each in images]
        session.result("toolu_2", output)["message"]["content"] += blocks
    else:
        (session := gemini.turns(1)).prompt("USER_2")
        result = session.finish(session.schedule(session.say("SAY_2"), **arguments), output)
        if images:
            blocks = [{"inlineData": {"mimeType": "image/png", "data": each}} for each in images]
            session.write(result | {"content": [*result["content"], *blocks]})
    return session


def with_reasoning(agent):
    """Two healthy turns, of which the second has the reasoning THINK_2."""
    if agent == "claude":
        (session := claude.turns(1)).user("USER_2")
        session.assistant(claude.thinking("THINK_2"), "DONE_2")
    elif agent == "codex":
        session = codex.turns(1).prompt("USER_2").think("THINK_2").say("DONE_2").end()
    elif agent == "pi":
        (session := pi.turns(1)).prompt("USER_2")
        session.response(
            {"type": "thinking", "thinking": "THINK_2", "thinkingSignature": "c2lnbmVk"}, pi.text("DONE_2")
        )
    else:
        (session := gemini.turns(1)).prompt("USER_2")
        session.say("DONE_2", "THINK_2")
    return session


def pi_with_stale_thinking():
    (log := pi.turns(1)).prompt("USER_2")
    log.response({"type": "thinking", "thinking": "THINK_2", "thinkingSignature": STALE_CIPHERTEXT}, pi.text("DONE_2"))
    return log


def claude_with_stale_search():
    (transcript := claude.turns(1)).user("USER_2")
    found = {"type": "web_search_result", "url": "https://example.com", "title": "OUT_2"}
    citation = {"type": "web_search_result_location", "url": "https://example.com", "encrypted_index": "aW5kZXg="}
    transcript.assistant(
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "SAY_2"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": "srvtoolu_1",
            "content": [found | {"encrypted_content": STALE_CIPHERTEXT}],
        },
        {"type": "text", "text": "DONE_2", "citations": [citation]},
    )
    return transcript


def codex_with_custom_input(size):
    rollout = codex.turns(1).prompt("USER_2")
    rollout.item("custom_tool_call", "ctc", name="apply_patch", call_id="call_2", input=f"SAY_2{' ' * size}SAY_3")
    return rollout.item("custom_tool_call_output", "ctco", call_id="call_2", output="OUT_2").end()


def codex_summarised_as(summary):
    message = f"Another language model started to solve this problem and produced a summary:\n{summary}"
    history = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": message}]}]
    rollout = codex.turns(1).compact(history)
    next(each for each in rollout.records if each["type"] == "compacted")["payload"]["message"] = message
    return rollout.turn(2)


def pi_summarised_as(summary, **fields):
    (log := pi.turns(1)).compaction(log.turn(2)[0]["id"]).update(summary=summary, **fields)
    return log


def place_split_session(home, project, edit=lambda data: data):
    """Returns the file with the conversation, and the later file that the client resumes."""
    names = (("shadowed_by_subagent_file", "15-13"), ("shadowed_by_subagent_file.twin", "16-00"))
    return [
        SUBJECTS["gemini"].place(
            home, edit(FILES[f"gemini/{name}.json"]), project, f"session-2026-12-30T{minute}-290a418e.json"
        )
        for name, minute in names
    ]
