"""Renders a transcript as Markdown that a person can read."""

import heapq
import json
import re
from collections.abc import Callable, Iterable, Iterator

from riffd.base.source import Source
from riffd.base.text import printable, printable_lines, without_terminal_codes
from riffd.transcript.queued_prompts import queued_prompts
from riffd.transcript.reading import Records, records_in
from riffd.transcript.records import Block, Call, Record, Result, Text, Thinking


def transcript_as_markdown(records: Records, source: Source) -> Iterator[str]:
    queued = [(prompt.line, prompt.record) for prompt in queued_prompts(records, source)]

    def read() -> Iterator[Record]:
        return (record for _, record in heapq.merge(records_in(records, source), queued, key=lambda each: each[0]))

    return as_markdown(parents_first(read))


def as_markdown(records: Iterable[Record]) -> Iterator[str]:
    """Render every message in the order written, including other branches and compacted history."""
    seen: set[str] = set()
    role = None
    for record in records:
        if not record.is_message or record.uuid in seen or not record.blocks:
            continue
        seen.add(record.uuid)
        if (speaker := _heading(record)) != role:
            role, time = speaker, f" · {printable(record.timestamp)}" if record.timestamp else ""
            yield f"## {role.capitalize()}{time}\n\n"
        texts = (without_terminal_codes(_block(block, record)) for block in record.blocks)
        yield from (f"{printable_lines(text)}\n\n" for text in texts if text.strip())


def _heading(record: Record) -> str:
    """Results go under the assistant's heading, with its calls."""
    if record.role == "assistant" or record.results:
        return "assistant"
    has_text = any(type(block) is Text for block in record.blocks)
    return "client" if has_text and record.speaker != "user" else "user"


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


def _block(block: Block, record: Record) -> str:
    match block:
        case Text(is_typed=False) if record.typed_text and block.text.strip():
            return f"**Context**\n\n{_fenced(block.text)}"
        case Call():
            arguments = json.dumps(block.arguments, indent=2, ensure_ascii=False)
            return f"**Call: {printable(block.name)}**\n\n{_fenced(arguments, 'json')}"
        case Result():
            return f"**{'Error' if block.failed else 'Result'}**\n\n{_fenced(block.text)}"
        case Thinking():
            return "\n".join(f"> {line}" for line in block.thought.splitlines())
    return block.text


def _fenced(text: str, language: str = "") -> str:
    text = without_terminal_codes(text)  # Dropping a code later could join two runs of backticks.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
