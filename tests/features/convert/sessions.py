"""The sessions that the conversion tests start from."""

import re

from tests.agents import refused
from tests.agents.codex.builder import rollouts
from tests.agents.gemini import sessions as gemini
from tests.agents.pi import recordings as pi
from tests.features.duplicates.sessions import inside_one_response
from tests.features.reads.sessions import Session
from tests.home import FIXTURES
from tests.transcript.passages.texts import prose

_MARKER = re.compile(r"\b(?!THINK|REASON|THOUGHT)[A-Z]{3,}_[A-Z]?\d+[a-zA-Z]?\b")
_ESCAPE = re.compile(r"\\+(?:u[0-9a-f]{4}|[nrt])")
_CODEX = ("code_mode", "compact_summary", "interrupt_reasoning", "interrupt_tool", "legacy")


def markers(text):
    """The markers in a request or a transcript, except those of reasoning."""
    return set(_MARKER.findall(_ESCAPE.sub(" ", text)))


def deep_output(size):
    half = refused.long_text(size // 2)
    return f"OUT_2 {half} DEEP_1 {half} OUT_3"


def recordings():
    """The bytes of each healthy recording, and of a session with a marker deep in a long output, by `agent/name`."""
    claude = (path for path in sorted(FIXTURES.glob("recorded/*/*.jsonl")) if not path.name.startswith("damaged_"))
    found = {f"claude/{path.parent.name}-{path.stem}": path.read_bytes() for path in claude}
    codex = rollouts()
    found |= {f"codex/{name}": codex[f"recorded/{name}"] for name in (*_CODEX, "parallel", "stream_cut", "three_turns")}
    found |= {f"pi/{name}": pi.RECORDINGS[name].read_bytes() for name in pi.HEALTHY}
    found |= {f"gemini/{name}": gemini.SESSIONS[name] for name in gemini.HEALTHY}
    for agent in ("claude", "codex", "pi", "gemini"):
        found[f"{agent}/deep"] = refused.data_of(refused.with_call(agent, deep_output(9000)))
    return found


RECORDINGS = recordings()


def repetitive():
    """A session with one wasted read and one duplicated response."""
    (session := Session()).use(file_path="/home/dev/app/a.txt").use(file_path="/home/dev/app/a.txt")
    inside_one_response(session, prose(1, 400))
    return session
