"""What a record says, for the code that needs more than its ids."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from riffd.transcript.joining import escaped
from riffd.transcript.records import SALVAGED, SURROGATE, Json, Node, is_blank, parse
from riffd.transcript.source import Source

Path = tuple[str | int, ...]
"""The keys and indexes that lead to a value inside a record."""

CONTENT: Path = ("message", "content")

_PLACEHOLDER = re.compile(
    r"\[riffd:|\[?(tool call interrupted|request interrupted by user|tool result missing|streaming fallback triggered"
    r"|(tool |tool (call|run|use|execution) )?(was )?(interrupted|cancell?ed|aborted)( by (the )?user)?[.\]]*$)",
    re.IGNORECASE,
)


def read(source: Source, node: Node) -> Json:
    raw = source.read(node.offset, node.size)
    record: Json = parse(escaped(raw) if node.marks & SALVAGED else raw)
    return record


def field(value: object, *path: str | int) -> Any:
    """The value at `path`, or None where the record has another shape."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def string(value: object, *path: str | int) -> str | None:
    found = field(value, *path)
    return found if isinstance(found, str) else None


def blocks(record: Json) -> list[Json]:
    """A message's blocks by their index. A string is one text block, and a block of no known shape is empty."""
    return as_blocks(field(record, *CONTENT))


def as_blocks(content: object) -> list[Json]:
    if isinstance(content, list):
        return [block if isinstance(block, dict) else {} for block in content]
    return [text_block(content)] if isinstance(content, str) and content else []


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def blocks_of_type(record: Json, kind: str) -> list[tuple[int, Json]]:
    return [(index, block) for index, block in enumerate(blocks(record)) if block.get("type") == kind]


def nested_blocks(record: Json) -> Iterator[tuple[Path, Json]]:
    """Every block of a message with its path, those inside results included."""

    def walk(value: object, path: Path) -> Iterator[tuple[Path, Json]]:
        if isinstance(value, list):
            for index, block in enumerate(value):
                yield from walk(block, (*path, index))
        elif isinstance(value, dict):
            yield path, value
            for key in ("content", "tool_references"):
                yield from walk(value.get(key), (*path, key))

    return walk(field(record, *CONTENT), CONTENT)


def text_of(content: object) -> str:
    """The text in a message's or a result's content."""
    return "\n".join(text for block in as_blocks(content) if (text := string(block, "text")))


def is_placeholder(result: Json) -> bool:
    """Whether a result only stands in for output that is missing."""
    content = result.get("content")
    if any(block.get("type") != "text" for block in as_blocks(content)):
        return False
    text = text_of(content).strip()
    return is_blank(content) or (len(text) < 400 and _PLACEHOLDER.match(text) is not None)


def input_tokens(record: Json) -> int:
    usage = field(record, "message", "usage")
    counts = (field(usage, f"{kind}input_tokens") for kind in ("", "cache_creation_", "cache_read_"))
    return sum(count for count in counts if isinstance(count, int))


def parse_time(text: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(text) if isinstance(text, str) else None
        return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


def time_at(seconds: float) -> datetime:
    """A file's time can be anything, and a date cannot."""
    return datetime.fromtimestamp(min(max(seconds, 0), 1e11), UTC)


def format_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encodable(text: str) -> str:
    """Text that UTF-8 can hold."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)
