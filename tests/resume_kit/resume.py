"""Has a real client resume a transcript, and reports what it sent."""

import json
import platform
import re
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.resume_kit.api_rules import Json, blocks_of
from tests.resume_kit.mock_api import Limit, MockApi, is_conversation
from tests.resume_kit.sandbox import Sandbox

CURRENT = "2.1.358"
VERSIONS = ("2.0.35", "2.1.50", CURRENT)
CLIENTS = Path(__file__).parents[2] / ".clients"

_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([0-9a-f-]{36})"')


def client_path(version: str) -> Path:
    modules = CLIENTS / version / "node_modules"
    architecture = "arm64" if platform.machine() == "aarch64" else "x64"
    # Installed without scripts, the native client's `.bin/claude` is only a stub.
    native = modules / f"@anthropic-ai/claude-code-linux-{architecture}/claude"
    return native if version == CURRENT else modules / ".bin/claude"


@dataclass(frozen=True)
class Resumed:
    accepted: bool
    """Being accepted does not mean that nothing was lost: look in `text`."""
    errors: list[str]
    messages: list[Json]
    output: str
    transcript: bytes
    """As the client left it."""

    @property
    def text(self) -> str:
        return json.dumps(self.messages, ensure_ascii=False)

    def blocks(self, role: str) -> list[Json]:
        return [block for each in self.messages if each["role"] == role for block in blocks_of(each["content"])]


def resume(
    version: str, transcript: bytes, timeout: float = 60, limit: Limit | None = None, prompt: str = "continue"
) -> Resumed:
    # A fork can hold its parent's session id too, and the last one is its own.
    session_id = next((found.decode() for found in reversed(_SESSION_ID.findall(transcript))), str(uuid.uuid4()))
    with tempfile.TemporaryDirectory(prefix="resume-") as root, MockApi(limit=limit) as api:
        sandbox = Sandbox(client_path(version), Path(root), api.url)
        (path := sandbox.transcripts / f"{session_id}.jsonl").write_bytes(transcript)
        outcome = sandbox.run("-p", "--resume", session_id, prompt, timeout=timeout)
        left = path.read_bytes()
    turns = [exchange for exchange in api.exchanges if is_conversation(exchange.body)]
    return Resumed(
        accepted=bool(turns) and not turns[-1].violations and outcome.exit_code == 0,
        errors=[violation.rule for turn in turns for violation in turn.violations],
        messages=turns[-1].body["messages"] if turns else [],
        output=(outcome.stdout + outcome.stderr).strip()[:1000],
        transcript=left,
    )
