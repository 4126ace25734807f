"""Writes a session as Gemini CLI does."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from random import Random

from riffd.transcript.times import format_time
from tests.agents.subject import PROJECT

CONTEXT_ID = "d04923d38bb0f6017037e74183378ef4"
ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
INTERRUPTION = "[The previous response was interrupted before it completed.]"


def line_of(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def result_part(call, output):
    return {"functionResponse": {"id": call["id"], "name": call["name"], "response": {"output": output}}}


def with_parts(message):
    """Its content as a resume or a compression writes it."""
    if not isinstance(text := message["content"], str):
        return text
    calls = ({key: call[key] for key in ("id", "name", "args")} for call in message.get("toolCalls", ()))
    return [*[{"text": text}] * bool(text), *({"functionCall": call} for call in calls)]


class Session:
    def __init__(self, random=None, *, days_old=2, project=PROJECT):
        self.random, self.lines, self.messages = random or Random(0), [], {}
        self._time = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days_old)
        self.id = self.new_id()
        self.header = {"sessionId": self.id, "projectHash": sha256(project.encode()).hexdigest()}
        self.header |= {"startTime": self.now(), "lastUpdated": self.now(), "kind": "main"}
        self.write(self.header)
        context = f"<session_context>\n- **Workspace Directories:**\n  - {project}\n</session_context>"
        self.context = self.add("user", [{"text": context}], id=CONTEXT_ID)

    @property
    def data(self):
        return b"".join(self.lines)

    @property
    def document(self):
        """In the old format, which has a result only in its call."""
        kept = [
            m for m in self.messages.values() if m is not self.context and "functionResponse" not in str(m["content"])
        ]
        return json.dumps(self.header | {"messages": kept}, indent=2).encode()

    def new_id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def now(self):
        self._time += timedelta(milliseconds=250)
        return format_time(self._time)

    def write(self, record):
        self.lines.append(line_of(record))
        if "id" in record:
            self.messages[record["id"]] = record
        return record

    def add(self, kind, content, *, id=None, is_dated=True, **fields):
        message = self.write(
            {"id": id or self.new_id(), "timestamp": self.now(), "type": kind, "content": content, **fields}
        )
        if is_dated:
            self.write({"$set": {"lastUpdated": self.now()}})
        return message

    def prompt(self, text):
        return self.add("user", [{"text": text}])

    def say(self, text, thought=None):
        thoughts = [{"subject": "Plan", "description": thought, "timestamp": self.now()}] if thought else []
        tokens = {"input": 12286, "output": 20, "cached": 0, "thoughts": 0, "tool": 0, "total": 12306}
        return self.add("gemini", text, thoughts=thoughts, tokens=tokens, model="gemini-3-flash-preview")

    def schedule(self, response, count=1, name="run_shell_command", description="Runs a command.", **arguments):
        common = {"name": name, "args": arguments or {"command": f"make {self.new_id()}"}, "status": "scheduled"}
        common |= {"timestamp": self.now(), "displayName": name, "description": description}
        return self.write(
            response | {"toolCalls": [{"id": f"{name}__{self.new_id()}", **common} for _ in range(count)]}
        )

    def finish(self, response, *outputs, only_in_call=False):
        calls = [
            call | {"status": "success", "description": "", "result": [result_part(call, out)], "resultDisplay": out}
            for call, out in zip(response["toolCalls"], outputs, strict=True)
        ]
        self.write(response | {"toolCalls": calls})
        return None if only_in_call else self.add("user", [call["result"][0] for call in calls])

    def turn(self, number):
        self.prompt(f"USER_{number}")
        self.finish(self.schedule(self.say(f"SAY_{number}")), f"OUT_{number}")
        self.say(f"DONE_{number}")
        return self

    def since(self, message):
        return list(self.messages)[list(self.messages).index(message["id"]) :]

    def remove(self, ids, record=None):
        self.write(record or {"$patch": {"removeIds": list(ids)}})
        self.messages = {each: message for each, message in self.messages.items() if each not in ids}

    def rewind(self, message):
        self.remove(self.since(message), {"$rewindTo": message["id"]})

    def resume(self):
        self.write({"$set": {"sessionId": self.id}})
        responses = [m for m in self.messages.values() if m["type"] == "gemini" and m["content"]]
        self.write({"$patch": {"updates": [{"id": m["id"], "content": with_parts(m)} for m in responses]}})

    def checkpoint(self):
        """Older clients write the whole list in place of a patch."""
        self.write({"$set": {"messages": list(self.messages.values()), "lastUpdated": self.now()}})

    def compress(self, summary, kept_from):
        old, kept = list(self.messages), [self.messages[each] for each in self.since(kept_from)]
        self.add("user", [{"text": f"<state_snapshot>{summary}</state_snapshot>"}], is_dated=False)
        self.add("gemini", [{"text": ACKNOWLEDGEMENT}], is_dated=False)
        for message in (message for message in kept if message["type"] != "info"):
            self.add(message["type"], with_parts(message), is_dated=False)
        self.remove([each for each in old if each != CONTEXT_ID])


def turns(count=3, **options):
    session = Session(**options)
    for number in range(1, count + 1):
        session.turn(number)
    return session
