"""Builds a transcript's summary, which is kept after the checker's state is discarded."""

from itertools import islice

from riffd.agents.claude import content
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.session import Session
from riffd.base.source import Source
from riffd.base.text import encodable, one_line_preview
from riffd.transcript.salvage import escaped
from riffd.transcript.summary import Summary
from riffd.transcript.values import Json, parse, string_at

_TITLE_CHARACTERS = 120
_TITLE_FIELDS = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_PROMPTS_TRIED_FOR_TITLE = 5


def summarise(session: Session, source: Source) -> Summary:
    nodes = session.nodes.values()
    first_message = next((node for node in nodes if node.is_message), None)
    if first_message is None:
        return Summary(lines=session.lines)
    first = content.read(source, first_message)
    last_message, context = next(node for node in reversed(nodes) if node.is_message), session.last_context
    if context is not None and context[0] is last_message and any(context[1:]):
        last = dict(zip(("sessionId", "cwd", "version", "slug", "gitBranch"), context[1:], strict=True))
    else:
        last = content.read(source, last_message)
    return Summary(
        lines=session.lines,
        messages=session.messages,
        is_subagent=session.is_subagent,
        session_id=_text(last, "sessionId"),
        title=_title(session, source),
        project=_metadata_field(session, source, "relocated", "relocatedCwd")
        or _text(first, "cwd")
        or _text(last, "cwd"),
        last_directory=_text(last, "cwd"),
        branch=branch if (branch := _text(last, "gitBranch")) not in ("", "HEAD") else None,
        client_version=_text(last, "version") or _text(first, "version"),
        started_at=_text(first, "timestamp"),
        last_active_at=encodable(session.latest_time) or None,
        plan=_text(last, "slug"),
        superseded=tuple(earlier.offset for earlier, _ in session.replaced),
    )


def _text(record: Json, key: str) -> str | None:
    value = string_at(record, key)
    return value and encodable(value)


def _metadata_field(session: Session, source: Source, kind: str, key: str) -> str | None:
    """Return a field of the last metadata record of this kind."""
    return _text(parse(escaped(source.read(*session.metadata[kind]))), key) if kind in session.metadata else None


def _title(session: Session, source: Source) -> str | None:
    """Return the session's name, or else the start of its first prompt."""
    for kind, key in _TITLE_FIELDS.items():
        if title := _metadata_field(session, source, kind, key):
            return title[:_TITLE_CHARACTERS]
    prompts = islice((node for node in session.nodes.values() if node.is_prompt), _PROMPTS_TRIED_FOR_TITLE)
    return next(filter(None, (title_from(source, prompt) for prompt in prompts)), None)


def title_from(source: Source, prompt: Node) -> str | None:
    """Return the start of the prompt, or None if the client or riffd wrote it."""
    texts = (string_at(block, "text") or "" for block in content.blocks(content.read(source, prompt)))
    text = "\n".join(text for text in texts if not text.startswith("[riffd:"))
    start = one_line_preview(text, _TITLE_CHARACTERS)
    return encodable(start) if start and not start.startswith("<") else None
