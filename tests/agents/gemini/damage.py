"""Plants faults in a session's lines. Each returns whether it found a place."""

import json
from contextlib import suppress

from tests.agents.gemini.builder import CONTEXT_ID, line_of
from tests.resume_kit.gemini.model import loaded


def record_in(line):
    with suppress(ValueError):
        return json.loads(line.decode())
    return {}


def _places(lines, wanted):
    """The last lines of the messages that a resume loads as they are written there."""
    last = {record["id"]: index for index, line in enumerate(lines) if "id" in (record := record_in(line))}
    messages = [m for m in loaded(b"".join(lines)) or () if m["id"] in last and m["id"] != CONTEXT_ID]
    rest = {m["id"]: b"".join(lines[last[m["id"]] + 1 :]) for m in messages}
    return [last[m["id"]] for m in messages if wanted(m) and m["id"].encode() not in rest[m["id"]]]


def _at(wanted):
    def decorate(change):
        def plant(lines, random):
            if places := _places(lines, wanted):
                change(lines, random.choice(places), random)
            return bool(places)

        return plant

    return decorate


def _is_said(message):
    return message["type"] in ("user", "gemini") and bool(message["content"])


def _is_result(message):
    return "functionResponse" in str(message["content"])


def _is_prompt(message):
    return message["type"] == "user" and "USER_" in str(message["content"])


def torn_header(lines, random):
    lines[0] = lines[0][: random.randint(56, 100)].rstrip(b"\n") + b"\n"
    return True


def byte_order_mark(lines, random):
    lines[0] = b"\xef\xbb\xbf" + lines[0]
    return True


@_at(_is_said)
def glued(lines, index, random):
    lines[index] = (
        random.choice([b'{"$set":{"lastUpdated":"2026-01-01T00:00:00.000Z"}}', b'{"$set":{"las']) + lines[index]
    )


@_at(_is_said)
def nul_before_line(lines, index, random):
    lines[index] = b"\0" * random.choice([1, 64, 4096]) + lines[index]


@_at(_is_said)
def torn_message(lines, index, random):
    lines[index] = lines[index][: random.randint(1, 100)] + b"\n"


def _between_turns(lines, random):
    typed = (index for index in _places(lines, _is_prompt) if b"lastUpdated" in b"".join(lines[index + 1 :][:1]))
    return random.choice([len(lines), *typed])


def unknown_rewind(lines, random):
    lines.insert(_between_turns(lines, random), line_of({"$rewindTo": "aaaaaaaa-0000-4000-8000-000000000002"}))
    return True


def messages_reset(lines, random):
    if "projectHash" not in record_in(lines[0]):
        return False
    at = _between_turns(lines, random)
    lines[at:at] = [lines[0], line_of({"$set": {"messages": [record_in(lines[1])]}})]
    return True


@_at(_is_prompt)
def prompt_like_command(lines, index, random):
    lines[index] = lines[index].replace(b'"text":"', b'"text":"' + random.choice([b"/* ", b"? ", b" /etc "]), 1)


@_at(lambda message: message["type"] == "gemini" and "toolCalls" not in message)
def null_part(lines, index, random):
    content = (message := record_in(lines[index]))["content"]
    lines[index] = line_of(
        message | {"content": [None, *([{"text": content}] if isinstance(content, str) else content)]}
    )


@_at(_is_result)
def empty_tool_name(lines, index, random):
    lines[index] = lines[index].replace(b'"name":"run_shell_command"', b'"name":""')


@_at(_is_result)
def orphan_result(lines, index, random):
    call = record_in(lines[index])["content"][-1].get("functionResponse", {}).get("id", "none").encode()
    lines[:index] = [line for line in lines[:index] if not (call in line and record_in(line).get("type") == "gemini")]


@_at(_is_result)
def late_result(lines, index, random):
    later = [n for n in range(index, len(lines)) if b"DONE_" in lines[n] and "model" in record_in(lines[n])]
    if later and not any(b"$patch" in line or b"USER_" in line for line in lines[index : later[0]]):
        lines.insert(later[0], lines.pop(index))


def compression_patch_torn(lines, random):
    summaries = [index for index, line in enumerate(lines) if b"state_snapshot" in line and "id" in record_in(line)]
    patches = [index for index in range(max(summaries, default=len(lines)), len(lines)) if b"removeIds" in lines[index]]
    for index in patches[:1]:
        lines[index] = lines[index][: random.randint(5, 60)] + b"\n"
    return bool(patches)


FAULTS = {
    "torn_header": torn_header,
    "byte_order_mark": byte_order_mark,
    "glued": glued,
    "nul_before_line": nul_before_line,
    "torn_message": torn_message,
    "unknown_rewind": unknown_rewind,
    "messages_reset": messages_reset,
    "prompt_like_command": prompt_like_command,
    "null_part": null_part,
    "empty_tool_name": empty_tool_name,
    "orphan_result": orphan_result,
    "late_result": late_result,
    "compression_patch_torn": compression_patch_torn,
}
