"""Renders a transcript as Markdown that a person can read."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from riffd.base.text import printable, printable_lines
from riffd.transcript.records import Block, Call, Record, Result, Thinking


def as_markdown(records: Iterable[Record]) -> Iterator[str]:
    """Render every message in the order written, including other branches and compacted history."""
    seen: set[str] = set()
    role = None
    for record in records:
        if not record.is_message or record.uuid in seen or not record.blocks:
            continue
        seen.add(record.uuid)
        if record.role != role and not record.results:  # Results go under the assistant's heading, with its calls.
            role, time = record.role, f" · {printable(record.timestamp)}" if record.timestamp else ""
            yield f"## {role.capitalize()}{time}\n\n"
        yield from (f"{printable_lines(text)}\n\n" for text in map(_block, record.blocks) if text.strip())


def parents_first(read: Callable[[], Iterable[Record]]) -> Iterator[Record]:
    """Yield the records in the order written, but move a parent that was written after its child to just before it.

    That happens when a repair appends a lost record. The transcript is read several times, so that only such records
    stay in memory.
    """
    parents: dict[str, str | None] = {}
    for record in read():
        parents.setdefault(record.uuid, record.parent)
    placed, ahead_of = set[str](), dict[str, list[str]]()
    for uuid, parent in parents.items():
        placed.add(uuid)
        while parent and parent in parents and parent not in placed:
            ahead_of.setdefault(uuid, []).append(parent)
            placed.add(parent)
            parent = parents[parent]
    late = {uuid for ancestors in ahead_of.values() for uuid in ancestors}
    held: dict[str, Record] = {}
    for record in read() if late else ():
        if record.uuid in late:
            held.setdefault(record.uuid, record)
    for record in read():
        yield from (held[uuid] for uuid in reversed(ahead_of.pop(record.uuid, [])))
        if record.uuid not in late:
            yield record


def inherited_turns_note(base: str) -> str:
    return f"> This session continues `{printable(base)}`. The earlier turns are in that transcript's export.\n\n"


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
