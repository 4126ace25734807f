"""Reads the content of a record, for code that needs more than its ids."""

import re
from collections.abc import Iterator

from riffd.agents.claude.decoding import SALVAGED, Node, is_blank
from riffd.base.source import Source
from riffd.transcript.salvage import escaped
from riffd.transcript.values import Json, JsonPath, parse, string_at, value_at

CONTENT: JsonPath = ("message", "content")

_PLACEHOLDER = re.compile(
    r"\[riffd:|\[?(tool call interrupted|request interrupted by user|tool result missing|streaming fallback triggered"
    r"|(tool |tool (call|run|use|execution) )?(was )?(interrupted|cancell?ed|aborted)( by (the )?user)?[.\]]*$)",
    re.IGNORECASE,
)


def line_of(source: Source, node: Node) -> bytes:
    """Return the record's JSON, with any raw control characters that broke it escaped."""
    raw = source.read(node.offset, node.size)
    return escaped(raw) if node.flags & SALVAGED else raw


def read(source: Source, node: Node) -> Json:
    record: Json = parse(line_of(source, node))
    return record


def blocks(record: Json) -> list[Json]:
    """Return a message's blocks. String content is one text block, and a malformed block becomes `{}`."""
    return as_blocks(value_at(record, *CONTENT))


def as_blocks(content: object) -> list[Json]:
    if isinstance(content, list):
        return [block if isinstance(block, dict) else {} for block in content]
    return [text_block(content)] if isinstance(content, str) and content else []


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def blocks_of_type(record: Json, kind: str) -> list[tuple[int, Json]]:
    return [(index, block) for index, block in enumerate(blocks(record)) if block.get("type") == kind]


def nested_blocks(record: Json) -> Iterator[tuple[JsonPath, Json]]:
    """Yield every block of a message with its path, including the blocks inside tool results."""

    def walk(value: object, path: JsonPath) -> Iterator[tuple[JsonPath, Json]]:
        if isinstance(value, list):
            for index, block in enumerate(value):
                yield from walk(block, (*path, index))
        elif isinstance(value, dict):
            yield path, value
            for key in ("content", "tool_references"):
                yield from walk(value.get(key), (*path, key))

    return walk(value_at(record, *CONTENT), CONTENT)


def text_of(content: object) -> str:
    """Return the text in the content of a message or a tool result."""
    return "\n".join(text for block in as_blocks(content) if (text := string_at(block, "text")))


def is_placeholder(result: Json) -> bool:
    """Return whether a tool result is only a placeholder for missing output."""
    content = result.get("content")
    if any(block.get("type") != "text" for block in as_blocks(content)):
        return False
    text = text_of(content).strip()
    return is_blank(content) or (len(text) < 400 and _PLACEHOLDER.match(text) is not None)


def context_window(accepted_tokens: int) -> int:
    """Return the smallest context window that a model can have if it accepted this many tokens."""
    return 200_000 if accepted_tokens <= 200_000 else 1_000_000


def input_tokens(record: Json) -> int:
    usage = value_at(record, "message", "usage")
    counts = (value_at(usage, f"{kind}input_tokens") for kind in ("", "cache_creation_", "cache_read_"))
    return sum(count for count in counts if isinstance(count, int))
