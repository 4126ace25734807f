"""A transcript as Markdown that a person can read."""

import json
import re
from collections.abc import Iterable, Iterator

from riffd.text import printable, printable_lines
from riffd.transcript.records import Block, Call, Record, Result, Thinking


def as_markdown(records: Iterable[Record]) -> Iterator[str]:
    """Every message in the order written, so other branches and compacted history are in it too."""
    seen: set[str] = set()
    role = None
    for record in records:
        if not record.is_message or record.uuid in seen or not record.blocks:
            continue
        seen.add(record.uuid)
        if record.role != role and not record.results:  # Results stand under the assistant's calls.
            role, time = record.role, f" · {printable(record.timestamp)}" if record.timestamp else ""
            yield f"## {role.capitalize()}{time}\n\n"
        yield from (f"{printable_lines(text)}\n\n" for text in map(_block, record.blocks) if text.strip())


def _block(block: Block) -> str:
    match block:
        case Call():
            arguments = json.dumps(block.arguments, indent=2, ensure_ascii=False)
            return f"**Call: {printable(block.name)}**\n\n{_fenced(arguments, 'json')}"
        case Result():
            return f"**{'Error' if block.failed else 'Result'}**\n\n{_fenced(block.text)}"
        case Thinking():
            return "\n".join(f"> {line}" for line in block.thought.splitlines())
    return block.text


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
