"""Writes rollouts as Codex does: each item for the model, and an event for the screen."""

import json
import tarfile
from datetime import UTC, datetime, timedelta
from functools import cache
from random import Random
from uuid import UUID

from riffd.transcript.times import format_time
from tests.agents.subject import PROJECT
from tests.home import FIXTURES

NOTES = "internal_chat_message_metadata_passthrough"


@cache
def rollouts():
    """By name. The real client wrote those in `recorded/`, and each in `injected/` is one of them with one change."""
    with tarfile.open(FIXTURES / "codex/rollouts.tar.xz") as files:
        return {f.name.removesuffix(".jsonl"): files.extractfile(f).read() for f in files if f.isfile()}


def line_of(record):
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def without_events(data):
    return b"".join(line for line in data.splitlines(keepends=True) if b'"type":"event_msg"' not in line)


class Rollout:
    def __init__(self, random=None, *, legacy=False, model="gpt-5.5", **header):
        self.tokens = 0
        self.random, self.legacy, self.model = random or Random(0), legacy, model
        self.id, self.turn_id, self.records, self._prompts = self._uuid(), None, [], []
        self._ordinal = header.get("history_base", {}).get("end_ordinal_exclusive", 0)
        self._time, self._items, self._sampled = datetime(2026, 1, 1, tzinfo=UTC), 0, 0
        start = {"id": self.id, "timestamp": format_time(self._time), "cwd": PROJECT, "originator": "codex-tui"}
        rest = {"cli_version": "0.177.3", "source": "cli", "model_provider": "mock"}
        self.add("session_meta", start | rest | {"history_mode": "legacy" if legacy else "paginated"} | header)

    def __bytes__(self):
        return b"".join(map(line_of, self.records))

    def _uuid(self):
        return str(UUID(int=self.random.getrandbits(128), version=4))

    def _id(self, prefix):
        return f"{prefix}_{self.random.getrandbits(96):024x}"

    def add(self, kind, payload, **more):
        self._time += timedelta(milliseconds=137)
        ordinal = {} if self.legacy else {"ordinal": self._ordinal}
        self._ordinal += 1
        self.records.append({"timestamp": format_time(self._time), **ordinal, "type": kind, "payload": payload, **more})
        return self

    def event(self, kind, **fields):
        return self.add("event_msg", {"type": kind, **fields})

    def item(self, kind, prefix, **fields):
        self._items += 1
        payload = {"type": kind, "id": self._id(prefix), **fields, NOTES: {"turn_id": self.turn_id}}
        return self.add("response_item", payload, metadata={"sampled_through_sequence": self._sampled})

    def _show(self, kind, **fields):
        item = {"type": kind, "id": self._uuid(), **fields}
        return self.event("item_completed", thread_id=self.id, turn_id=self.turn_id, item=item)

    def prompt(self, text):
        self.turn_id = self._uuid()
        self.event("task_started", turn_id=self.turn_id, model_context_window=258400)
        policies = {"approval_policy": "never", "sandbox_policy": {"type": "read-only"}, "summary": "none"}
        self.add("turn_context", {"turn_id": self.turn_id, "cwd": PROJECT, "model": self.model, **policies})
        self.item("message", "msg", role="user", content=[{"type": "input_text", "text": text}])
        self._prompts = [*self._prompts[-20:], self.records[-1]["payload"]]
        self._sampled = self._items
        if self.legacy:
            return self.event("user_message", message=text)
        return self._show("UserMessage", content=[{"type": "text", "text": text, "text_elements": []}])

    def think(self, text, size=8, **fields):
        sealed = {"content": None, "encrypted_content": f"gAAAA{self.random.randbytes(size // 2).hex()}"}
        return self.item("reasoning", "rs", summary=[{"type": "summary_text", "text": text}], **sealed | fields)

    def say(self, text):
        name = self._id("msg")
        if self.legacy:
            self.event("agent_message", message=text)
        else:
            self._show("AgentMessage", id=name, content=[{"type": "Text", "text": text}])
        return self.item("message", "msg", id=name, role="assistant", content=[{"type": "output_text", "text": text}])

    def run(self, *outputs, command="ls"):
        """Several are parallel calls. None is a call that gets no output."""
        calls = {self._id("call"): output for output in outputs}
        for call in calls:
            arguments = json.dumps({"cmd": command})
            self.item("function_call", "fc", name="exec_command", arguments=arguments, call_id=call)
        done = {call: output for call, output in calls.items() if output is not None}
        for call, output in () if self.legacy else done.items():
            details = {"cwd": f"file://{PROJECT}", "parsed_cmd": [], "source": "agent", "status": "completed"}
            words = ["/bin/bash", "-c", command]
            self._show("CommandExecution", id=call, command=words, aggregated_output=output, exit_code=0, **details)
        for call, output in done.items() if len(done) == len(calls) else ():
            heading = f"Wall time: {self.random.random():.4f} seconds\nProcess exited with code 0\nOutput:\n"
            self.item("function_call_output", "fco", call_id=call, output=heading + output)
        self._sampled = self._items
        return self

    def spend(self, tokens):
        self.tokens += tokens
        own, total = ({"input_tokens": count, "output_tokens": 0} for count in (tokens, self.tokens))
        return self.add("token_usage_record", {"usage": own, "thread_token_usage": total})

    def end(self, error=None):
        refusal = json.dumps({"error": {"type": "invalid_request_error", "message": error}})
        failure = {"error": {"message": refusal, "codex_error_info": "other"}} if error else {}
        self.event("token_count", info=None, rate_limits=None)
        return self.event("task_complete", turn_id=self.turn_id, last_agent_message=None, **failure)

    def turn(self, n):
        return self.prompt(f"USER_{n}").think(f"THINK_{n}").run(f"OUT_{n}").say(f"DONE_{n} é漢").end()

    def compact(self, history=None):
        summary = {"type": "compaction", "id": self._id("cmp"), "encrypted_content": self._id("gAAAA")}
        kept = json.loads(json.dumps([*self._prompts, summary] if history is None else history))
        self.turn_id = self._uuid()
        self.event("task_started", turn_id=self.turn_id, model_context_window=258400)
        return self.add("compacted", {"message": "", "replacement_history": kept}).end()

    def roll_back(self):
        self._prompts.pop()
        return self.event("thread_rolled_back", num_turns=1)

    def items(self, kind):
        return [r["payload"] for r in self.records if r["type"] == "response_item" and r["payload"]["type"] == kind]


def turns(count=2, **options):
    rollout = Rollout(**options)
    for n in range(1, count + 1):
        rollout.turn(n)
    return rollout
