"""One pass over a whole session, which finds what a single page cannot know from its own records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from riffd.base.source import Source
from riffd.transcript.actions import Delegation, Edit
from riffd.transcript.agent import Agent
from riffd.transcript.outline import MessagePosition, Outline
from riffd.transcript.queued_prompts import QueuedPrompt, queued_prompts
from riffd.transcript.records import Call, Record, Result, Text

_PROMPT_START_CHARACTERS = 400


class BlockPosition(Struct, frozen=True, gc=False):
    position: int
    """The record's index in the outline."""
    block: int


class FileChange(NamedTuple):
    path: str
    call_id: str
    line: int
    is_deleted: bool


class SubagentCall(NamedTuple):
    at: BlockPosition
    line: int
    delegation: Delegation
    name: str | None
    """The name that the transcript has for the subagent, if it has one."""


class Prompt(NamedTuple):
    line: int
    start: str
    """The start of the prompt's text, from which a page makes a preview."""


@dataclass(frozen=True)
class TranscriptText:
    """Reads a transcript's records. All conversation text on the page comes through `line_at`."""

    agent: Agent
    source: Source

    def line_at(self, place: MessagePosition | QueuedPrompt) -> bytes:
        return self.source.read(place.offset, place.size)

    def record_at(self, place: MessagePosition) -> Record | None:
        return self.agent.records.read_record(self.line_at(place))

    def queued_at(self, place: QueuedPrompt) -> Record | None:
        event = self.agent.records.queue_event(self.line_at(place))
        return event.prompt if event else None


@dataclass
class SessionIndex:
    results: dict[BlockPosition, list[BlockPosition]] = field(default_factory=dict)
    """The results of each call. A damaged or branched session can have several."""
    callers: dict[BlockPosition, BlockPosition] = field(default_factory=dict)
    changes: list[FileChange] = field(default_factory=list)
    subagent_calls: list[SubagentCall] = field(default_factory=list)
    inline_subagents: list[tuple[int, str]] = field(default_factory=list)
    """The first line and the prompt of each subagent that an old client wrote into its parent's transcript."""
    prompts: list[Prompt] = field(default_factory=list)
    queued: list[QueuedPrompt] = field(default_factory=list)

    def pair(self, call: BlockPosition, result: BlockPosition) -> None:
        self.results.setdefault(call, []).append(result)
        self.callers[result] = call


def index_of(text: TranscriptText, outline: Outline, project: str | None, *, is_subagent: bool) -> SessionIndex:
    index, places, tools = SessionIndex(), outline.places, text.agent.tools
    calls: dict[str, BlockPosition] = {}
    early_results: dict[str, BlockPosition] = {}  # A repair may append a lost call after its result.
    failed: set[BlockPosition] = set()
    changes: dict[BlockPosition, list[FileChange]] = {}
    delegations: list[tuple[BlockPosition, Call, Delegation]] = []
    for position, place in enumerate(places):
        if (record := text.record_at(place)) is None:
            continue
        if record.is_subagent and not is_subagent and record.parent is None:
            index.inline_subagents.append((place.line, record.text))
        if record.role == "user" and record.blocks and type(record.blocks[-1]) is not Result:
            index.prompts += _prompts(text.agent, place.line, record)
        for number, block in enumerate(record.blocks):
            if isinstance(block, Result):
                at = BlockPosition(position, number)
                if block.failed:
                    failed.add(at)
                if block.call_id in calls:
                    index.pair(calls[block.call_id], at)
                else:
                    early_results[block.call_id] = at
            elif isinstance(block, Call):
                calls[block.id] = at = BlockPosition(position, number)
                if block.id in early_results:
                    index.pair(at, early_results.pop(block.id))
                if isinstance(action := tools.action_of(block, record.directory or project), Edit):
                    changes[at] = list(changes_in(action, block.id, place.line))
                elif isinstance(action, Delegation):
                    delegations.append((at, block, action))
    for at, found in changes.items():
        if at not in index.results or not failed.issuperset(index.results[at]):
            index.changes += found
    for at, call, delegation in delegations:
        answer = text.line_at(places[index.results[at][0].position]) if at in index.results else b""
        name = tools.subagent_started_by(call, text.line_at(places[at.position]), answer)
        index.subagent_calls.append(SubagentCall(at, places[at.position].line, delegation, name))
    index.queued = queued_prompts(text.agent.records, text.source)
    index.prompts += (
        each for q in index.queued if (r := text.queued_at(q)) for each in _prompts(text.agent, q.line, r)
    )
    index.prompts.sort()
    return index


def changes_in(edit: Edit, call_id: str, line: int) -> Iterator[FileChange]:
    for file in edit.files:
        yield FileChange(file.path, call_id, line, file.kind == "delete" or file.moved_to is not None)
        if file.moved_to is not None:
            yield FileChange(file.moved_to, call_id, line, False)


def _prompts(agent: Agent, line: int, record: Record) -> Iterable[Prompt]:
    """Return the record as a prompt if the user typed it, whether as words or as a command for the client."""
    if not (words := record.typed_text):
        notices = (agent.records.notice_of(block.text) for block in record.blocks if isinstance(block, Text))
        words = next((each.text for each in notices if each and each.is_by_user), "")
    return [Prompt(line, start)] if (start := words.lstrip()[:_PROMPT_START_CHARACTERS]) else ()
