"""Builds a transcript's summary, which is kept after the checker's state is discarded."""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.reading import read_record
from riffd.agents.claude.session import Session
from riffd.base.source import Source
from riffd.base.text import encodable
from riffd.transcript.records import Record
from riffd.transcript.salvage import escaped
from riffd.transcript.summary import Summary
from riffd.transcript.titles import as_title, first_title, prompt_text, reply_text
from riffd.transcript.values import Json, parse, string_at

_COMMAND_PART = re.compile(r"<(command-name|command-args|bash-input)>(.*?)</\1>", re.DOTALL)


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
        last_message_at=encodable(session.latest_message_time) or None,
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
    """Return the name by which the user knows the session, or else the start of the first thing that they typed."""

    def records(*, from_model: bool = False) -> Iterator[Record | None]:
        nodes = (node for node in session.nodes.values() if (node.is_from_model if from_model else node.is_prompt))
        return (read_record(content.line_of(source, node)) for node in nodes)

    return (
        as_title(_metadata_field(session, source, "custom-title", "customTitle"))
        or as_title(_metadata_field(session, source, "ai-title", "aiTitle"))
        or first_title(records(), lambda record: prompt_text(record) or _task_command(record))
        or first_title(records(), _command)
        or first_title(records(from_model=True), reply_text)
    )


def _command(record: Record) -> str:
    """Return a slash command or a shell command as the user typed it."""
    parts = dict(_COMMAND_PART.findall(record.text)) if record.text.lstrip().startswith("<") else {}
    if "bash-input" in parts:
        return f"! {parts['bash-input']}"
    return f"{parts.get('command-name', '')} {parts.get('command-args', '')}".strip()


def _task_command(record: Record) -> str:
    """Return a command that gives the model a task in the user's words, such as `/review the webhooks`.

    The record of such a command starts with its message, and that of a setting such as `/model` with its name.
    """
    return command if record.text.startswith("<command-message>") and " " in (command := _command(record)) else ""


def may_title_client(source: Source, prompt: Node) -> bool:
    """Return whether the client's own picker would take its title from this prompt."""
    texts = (string_at(block, "text") or "" for block in content.blocks(content.read(source, prompt)))
    start = "\n".join(text for text in texts if not text.startswith("[riffd:")).lstrip()
    return bool(start) and not start.startswith("<")
