"""The few facts about a transcript that outlive its state."""

from itertools import islice

from msgspec import Struct

from riffd.transcript import content
from riffd.transcript.joining import escaped
from riffd.transcript.records import Json, Node, parse
from riffd.transcript.session import Session
from riffd.transcript.source import Source

_TITLE_CHARACTERS = 120
_TITLE_FIELDS = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_PROMPTS_TRIED_FOR_TITLE = 5


class Summary(Struct, frozen=True, omit_defaults=True):
    lines: int = 0
    messages: int = 0
    is_subagent: bool = False
    session_id: str | None = None
    """As the last message gives it. For a subagent that is its parent's."""
    title: str | None = None
    project: str | None = None
    """The working directory at the start."""
    last_directory: str | None = None
    client_version: str | None = None
    started_at: str | None = None
    last_active_at: str | None = None
    superseded: tuple[int, ...] = ()
    """Offsets of the records that a later line replaced."""


def summarise(session: Session, source: Source) -> Summary:
    nodes = session.nodes.values()
    first_message = next((node for node in nodes if node.is_message), None)
    if first_message is None:
        return Summary(lines=session.lines)
    first = content.read(source, first_message)
    last = content.read(source, next(node for node in reversed(nodes) if node.is_message))
    return Summary(
        lines=session.lines,
        messages=session.messages,
        is_subagent=session.is_subagent,
        session_id=_text(last, "sessionId"),
        title=_title(session, source),
        project=_text(first, "cwd") or _text(last, "cwd"),
        last_directory=_text(last, "cwd"),
        client_version=_text(last, "version") or _text(first, "version"),
        started_at=_text(first, "timestamp"),
        last_active_at=content.encodable(session.latest_time) or None,
        superseded=tuple(earlier.offset for earlier, _ in session.replaced),
    )


def _text(record: Json, key: str) -> str | None:
    value = content.string(record, key)
    return value and content.encodable(value)


def _title(session: Session, source: Source) -> str | None:
    """The name that the session was given, or else how its first prompt starts."""
    for kind, key in _TITLE_FIELDS.items():
        if kind in session.metadata and (title := _text(parse(escaped(source.read(*session.metadata[kind]))), key)):
            return title[:_TITLE_CHARACTERS]
    prompts = islice((node for node in session.nodes.values() if node.is_prompt), _PROMPTS_TRIED_FOR_TITLE)
    return next(filter(None, (title_from(source, prompt) for prompt in prompts)), None)


def title_from(source: Source, prompt: Node) -> str | None:
    """How the prompt starts, unless the client or riffd wrote it."""
    texts = (content.string(block, "text") or "" for block in content.blocks(content.read(source, prompt)))
    text = "\n".join(text for text in texts if not text.startswith("[riffd:"))
    start = " ".join(text[: 4 * _TITLE_CHARACTERS].split())
    return content.encodable(start[:_TITLE_CHARACTERS]) if start and not start.startswith("<") else None
