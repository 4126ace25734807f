"""Stands in for Claude Code around the hook: runs Read, Grep and Glob on real files, and writes the transcript."""

import json
import re
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from tests import builder
from tests.facade import perform


def in_process(service):
    async def send(data):
        return bytes.fromhex(await perform(service, "hook", {"payload": data.hex()}))

    return send


@dataclass
class Used:
    id: str
    before: dict
    after: dict
    output: str | None
    """None if the call failed or was blocked."""

    @property
    def is_blocked(self):
        return self.before.get("permissionDecision") == "deny"

    @property
    def signal(self):
        text = self.before.get("additionalContext") or self.after.get("additionalContext")
        return text and json.loads(text)

    @property
    def verdict(self):
        return self.signal and (self.signal["analysis"]["reason_ignored"] or "waste")


class HookedClient:
    def __init__(self, send, folder, transcripts, *, names_agents=True, gives_ids=True):
        self.session = str(uuid.uuid4())
        self.folder = folder
        self.path = transcripts / f"{self.session}.jsonl"
        self.transcript = builder.Transcript(self.session, cwd=str(folder))
        self._send = send
        self._names_agents = names_agents
        self._gives_ids = gives_ids
        self._saved = 0
        for each in (folder, transcripts):
            each.mkdir(parents=True, exist_ok=True)
        self.prompt()

    def prompt(self, **fields):
        """With `parent`, this is a rewind."""
        self.transcript.user("Go on", **fields)
        self._save()

    def _save(self):
        with self.path.open("ab") as file:
            for record in self.transcript.records[self._saved :]:
                record["timestamp"] = datetime.now(UTC).isoformat()
                file.write(builder.line_of(record))
        self._saved = len(self.transcript.records)

    def payload(self, event, agent=None, **fields):
        common = {"session_id": self.session, "transcript_path": str(self.path), "cwd": str(self.folder)}
        if self._names_agents:
            common |= {"prompt_id": "p1", **({"agent_id": agent} if agent else {})}
        if not self._gives_ids:
            fields.pop("tool_use_id", None)
        return json.dumps({**common, "hook_event_name": event, **fields}).encode()

    async def event(self, event, agent=None, **fields):
        answer = await self._send(self.payload(event, agent, **fields))
        return json.loads(answer)["hookSpecificOutput"] if answer else {}

    async def compact(self):
        await self.event("PreCompact", trigger="auto")
        self.transcript.compact()
        self._save()

    async def read(self, name, agent=None, **arguments):
        return await self.use("Read", agent, file_path=str(self.folder / name), **arguments)

    async def edit(self, name, text):
        (self.folder / name).write_text(text)
        await self.event("PostToolUse", tool_name="Edit", tool_input={"file_path": str(self.folder / name)})

    async def use(self, tool, agent=None, **arguments):
        call_id = f"toolu_{uuid.uuid4().hex}"
        fields = {"tool_name": tool, "tool_input": arguments, "tool_use_id": call_id}
        used = Used(call_id, await self.event("PreToolUse", agent, **fields), {}, None)
        try:
            if used.is_blocked:
                raise PermissionError(used.before["permissionDecisionReason"])
            used.output, response = self.run(tool, **arguments)
        except OSError as error:
            result = builder.result(call_id, str(error), is_error=True)
        else:
            used.after = await self.event("PostToolUse", agent, **fields, tool_response=response)
            result = builder.result(call_id, used.output or "Nothing")
        if agent is None:
            self.transcript.assistant(builder.call(call_id, tool, **arguments))
            self.transcript.user(result)
            self._save()
        return used

    def run(self, tool, file_path=None, offset=1, limit=2000, pattern=None, path=".", output_mode=None):
        if tool == "Read":
            text = "\n".join((self.folder / file_path).read_text().split("\n")[offset - 1 : offset - 1 + limit])
            return text, {"type": "text", "file": {"filePath": file_path, "content": text}}
        files = sorted(f for f in (self.folder / path).glob(pattern if tool == "Glob" else "**/*") if f.is_file())
        if output_mode == "content":
            lines = (f"{f}:{line}" for f in files for line in f.read_text().splitlines() if re.search(pattern, line))
            return (text := "\n".join(lines)), {"mode": "content", "filenames": [], "content": text}
        names = [str(file) for file in files if tool == "Glob" or re.search(pattern, file.read_text())]
        return "\n".join(names), {"filenames": names, "numFiles": len(names)}

    def has_settled(self):
        """Whether every file is older than the tick within which riffd does not trust its stamp."""
        return all(time.time() - file.stat().st_ctime > 0.02 for file in self.folder.rglob("*"))
