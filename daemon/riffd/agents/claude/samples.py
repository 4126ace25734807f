"""Writes the sessions of `samples.toml` as transcripts, including their deliberate damage."""

import os
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from riffd.agents.claude.content import text_block
from riffd.agents.claude.layout import project_slug
from riffd.transcript.times import format_time
from riffd.transcript.values import Json, serialise

# The client replaces a missing parent with a record that is a few seconds older. Records are further apart than that,
# so that a broken chain loses history as it does in a real session.
_PAUSE = timedelta(seconds=12)
_TOKENS_PER_RECORD = 150


class _ScriptStep(Struct, frozen=True, forbid_unknown_fields=True):
    you: str = ""
    claude: str = ""
    read: str = ""
    tool: str = ""
    input: dict[str, str] = {}
    output: str = ""
    flaw: Literal["lost_parent", "rewind", "torn", "said_twice", "killed", "written_twice"] | None = None


class _Script(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    project: str
    days_ago: float
    steps: list[_ScriptStep]
    model: str = "claude-opus-4-5"
    is_deleted: bool = False


class _Scripts(Struct, frozen=True):
    files: dict[str, str]
    sessions: list[_Script]


def write_samples(projects: Path) -> dict[Path, bool]:
    scripts = msgspec.toml.decode(Path(__file__).with_name("samples.toml").read_bytes(), type=_Scripts)
    samples = {}
    for script in scripts.sessions:
        recorder = _Recorder(script, scripts.files)
        for step in script.steps:
            recorder.play(step)
        path = projects / project_slug(recorder.directory) / f"{recorder.session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in recorder.lines), encoding="utf-8")
        os.utime(path, (recorder.time.timestamp(),) * 2)
        samples[path] = script.is_deleted
    return samples


class _Recorder:
    def __init__(self, script: _Script, files: dict[str, str]) -> None:
        self.session = uuid.uuid5(uuid.NAMESPACE_URL, script.title)
        self.directory = f"/home/dev/{script.project}"
        self.time = datetime.now(UTC) - timedelta(days=script.days_ago)
        self.lines = [serialise({"type": "ai-title", "aiTitle": script.title, "sessionId": str(self.session)})]
        self._model = script.model
        self._files = files
        self._parent: str | None = None
        self._before_last_prompt: str | None = None

    def play(self, step: _ScriptStep) -> None:
        if step.you:
            self._prompt(step)
        elif step.claude:
            self._respond(text_block("\n\n".join([step.claude] * (2 if step.flaw == "said_twice" else 1))))
            if step.flaw == "torn":
                self.lines[-1] = self.lines[-1][: len(self.lines[-1]) * 2 // 3]
        elif step.read:
            numbered = (f"{n:>6}\t{line}" for n, line in enumerate(self._files[step.read].split("\n"), 1))
            self._call(
                _ScriptStep(tool="Read", input={"file_path": f"{self.directory}/{step.read}"}), "\n".join(numbered)
            )
        else:
            self._call(step, step.output)

    def _prompt(self, step: _ScriptStep) -> None:
        if step.flaw == "rewind":
            self._parent = self._before_last_prompt
        elif step.flaw == "lost_parent":
            self._parent = self._id("never written")
        self._before_last_prompt = self._parent
        self._write("user", content=step.you)

    def _call(self, step: _ScriptStep, output: str) -> None:
        call = f"toolu_{self._id('call')[:8]}"
        self._respond({"type": "tool_use", "id": call, "name": step.tool, "input": step.input})
        for _ in range(0 if step.flaw == "killed" else 2 if step.flaw == "written_twice" else 1):
            self._write("user", content=[{"type": "tool_result", "tool_use_id": call, "content": output}])

    def _respond(self, block: Json) -> None:
        usage = {"input_tokens": _TOKENS_PER_RECORD * len(self.lines), "output_tokens": _TOKENS_PER_RECORD}
        self._write("assistant", id=f"msg_{self._id('response')[:8]}", model=self._model, content=[block], usage=usage)

    def _write(self, role: str, **message: object) -> None:
        self.time += _PAUSE
        parent, self._parent = self._parent, self._id("record")
        record = {
            "parentUuid": parent,
            "isSidechain": False,
            "type": role,
            "message": {"role": role, **message},
            "uuid": self._parent,
            "timestamp": format_time(self.time),
            "cwd": self.directory,
            "sessionId": str(self.session),
            "version": "2.1.358",
        }
        self.lines.append(serialise(record))

    def _id(self, purpose: str) -> str:
        return str(uuid.uuid5(self.session, f"{purpose} {len(self.lines)}"))
