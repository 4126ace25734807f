"""One page of a conversation, with each result folded into its call."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from riffd.api.results import Page
from riffd.base.text import TextMask, without_terminal_codes
from riffd.features.conversation.calls import Passage, arguments_of, layout_of, line_range
from riffd.features.conversation.index import BlockPosition, SessionIndex, TranscriptText
from riffd.features.conversation.issues import position_of
from riffd.transcript.actions import Action, Command, Delegation, Edit, Plan
from riffd.transcript.outline import LoadStatus, Outline
from riffd.transcript.queued_prompts import QueuedPrompt
from riffd.transcript.records import Block, Call, Record, Result, Text, Thinking
from riffd.transcript.times import parse_time

_SPEECH_CHARACTERS = 20_000
_FOLDED_CHARACTERS = 4_000
_PART_CHARACTERS = 200_000
"""The record that the reader asked to see whole is shown in parts of this size."""
_GIST_CHARACTERS = 140
_SHORT_NOTE_CHARACTERS = 200
_OPEN_DIFF_LINES = 24
_OPEN_DIFF_CHARACTERS = 2_000
# A pasted log or traceback would be garbled as Markdown, so a prompt needs a code fence, a subheading or a table.
_MARKDOWN_PROMPT = re.compile(r"^(```|#{2,4} \S|\| ?:?-{3})", re.MULTILINE)
_UNREADABLE = Record("", None, "user", [Text("This line cannot be shown. An export has it as it is.")])


@dataclass
class RecordViews:
    text: TranscriptText
    outline: Outline
    index: SessionIndex
    issues: dict[int, list[Page]]
    subagents: dict[BlockPosition, Page]
    project: str | None
    whole_line: int
    """The line whose text is shown without the usual limits."""
    part: int
    mask: TextMask
    _records: dict[int, Record] = field(default_factory=dict, init=False)

    def at(self, positions: Sequence[int]) -> list[Page]:
        queued: dict[int, list[QueuedPrompt]] = {}
        for prompt in self.index.queued:
            queued.setdefault(position_of(self.outline, prompt.line), []).append(prompt)
        for position in positions:  # A compressed version is slow to read backwards, so results are not read ahead.
            self._record_at(position)
        views: list[Page] = []
        for position in positions or [0]:
            own = [self._queued(prompt, position) for prompt in queued.get(position, ())]
            own += self._message(position) if positions else ()
            views += sorted(own, key=lambda view: view["line"])
        return views

    @cached_property
    def _branch_of(self) -> dict[str, int]:
        return {place.uuid: n for n, branch in enumerate(self.outline.branches[1:], 2) for place in branch.messages}

    def _record_at(self, position: int) -> Record:
        if position not in self._records:
            self._records[position] = self.text.record_at(self.outline.places[position]) or _UNREADABLE
        return self._records[position]

    def _message(self, position: int) -> Iterator[Page]:
        record, line = self._record_at(position), self.outline.places[position].line
        blocks = self._blocks(record, position, line)
        if blocks or position in self.issues or not record.is_message:
            yield {**self._frame(record, position, line, blocks), "issues": self.issues.get(position, [])}

    def _queued(self, prompt: QueuedPrompt, position: int) -> Page:
        """The prompt takes the load status of the record before it, because the outline lists only messages."""
        record = self.text.queued_at(prompt) or _UNREADABLE
        return {**self._frame(record, position, prompt.line, self._blocks(record, -1, prompt.line)), "is_queued": True}

    def _frame(self, record: Record, position: int, line: int, blocks: list[Page]) -> Page:
        place = self.outline.places[position] if self.outline.places else None
        return {
            "line": line,
            "speaker": "user" if any(block["kind"] == "command" for block in blocks) else record.speaker,
            "at": record.timestamp if parse_time(record.timestamp) else None,
            "standing": (place.standing if place else LoadStatus.UNSENT).value,
            "branch": self._branch_of.get(place.uuid) if place else None,
            "made_by_riffd": record.made_by_riffd and bool(blocks),
            "is_subagent": record.is_subagent,
            "is_queued": False,
            "issues": [],
            "blocks": blocks,
        }

    def _blocks(self, record: Record, position: int, line: int) -> list[Page]:
        placed = ((BlockPosition(position, number), block) for number, block in enumerate(record.blocks))
        views = (self._block(record, at, block, line) for at, block in placed if at not in self.index.callers)
        return [view for view in views if view is not None]

    def _block(self, record: Record, at: BlockPosition, block: Block, line: int) -> Page | None:
        """Returns None for a block without text, such as thinking that the client stores encrypted."""
        if isinstance(block, Call):
            return self._call(record, at, block, line)
        if isinstance(block, Result):
            output, reminders = self.text.agent.records.split_reminders(block.text)
            return {
                **self._fold("result", "Result", output or " ".join(reminders), [], line),
                "results": [self._result(record, at, block, at, None)],
            }
        text = without_terminal_codes(block.thought if isinstance(block, Thinking) else block.text).strip("\n")
        if not text.strip():
            return None
        if isinstance(block, Thinking):
            return self._fold("thinking", "Thinking", text, [Passage("markdown", text)], line)
        if not isinstance(block, Text):
            return self._speech("text", Passage("prose", text), line)
        if record.speaker == "assistant":
            return self._speech("text", Passage("markdown", text), line)
        if block.is_typed or (record.speaker == "user" and record.is_subagent):
            return self._speech("text", Passage("markdown" if _MARKDOWN_PROMPT.search(text) else "prose", text), line)
        return self._client_text(record, text, line)

    def _client_text(self, record: Record, text: str, line: int) -> Page | None:
        if record.is_summary:
            return self._fold("note", "Summary", text, [Passage("markdown", text)], line)
        if (notice := self.text.agent.records.notice_of(text)) is None:
            if record.speaker != "user" and len(text) <= _SHORT_NOTE_CHARACTERS:
                return self._speech("text", Passage("prose", text), line)
            label = "Context" if record.speaker == "user" else "Note"
            return self._fold("note", label, text, [Passage("plain", text)], line)
        if not notice.text:
            return None
        if notice.is_by_user:
            return self._speech("command", Passage("prose", notice.text), line)
        return self._fold("note", notice.label, notice.text, [Passage("plain", notice.text)], line)

    def _speech(self, kind: str, passage: Passage, line: int) -> Page:
        return {"kind": kind, **self._clipped(passage, line, _SPEECH_CHARACTERS)}

    def _fold(self, kind: str, name: str, gist: str, passages: list[Passage], line: int) -> Page:
        return {
            "kind": kind,
            "name": name[:_GIST_CHARACTERS],
            "gist": self.mask.preview(without_terminal_codes(gist[: 8 * _GIST_CHARACTERS]), _GIST_CHARACTERS),
            "passages": [self._clipped(passage, line, _limit_of(passage)) for passage in passages],
            "results": [],
            "is_open": line == self.whole_line,
        }

    def _call(self, record: Record, at: BlockPosition, call: Call, line: int) -> Page:
        tools, directory = self.text.agent.tools, record.directory or self.project
        action = tools.action_of(call, directory)
        gist, passages, gist_form = layout_of(call, action, self.project)
        diff = [row[:1] for each in passages if each.form == "diff" for row in each.text.split("\n")]
        is_short = len(diff) <= _OPEN_DIFF_LINES and sum(len(each.text) for each in passages) <= _OPEN_DIFF_CHARACTERS
        if action is not None and line == self.whole_line:
            passages.append(arguments_of(call)._replace(title="All arguments"))
        results = []
        for each in self.index.results.get(at, ()):
            holder = self._record_at(each.position)
            if each.block < len(holder.blocks) and isinstance(result := holder.blocks[each.block], Result):
                results.append(self._result(holder, each, result, at, action))
        view = self._fold("call", call.name, gist, passages, line)
        is_worth_opening = (bool(diff) and is_short) or (isinstance(action, Plan) and bool(action.text))
        return {
            **view,
            "results": results,
            "is_open": view["is_open"] or (is_worth_opening and not any(each["failed"] for each in results)),
            # The result of an edit or a plan that worked only confirms it.
            "is_result_folded": isinstance(action, Edit | Plan)
            and bool(results)
            and not any(each[flag] for each in results for flag in ("failed", "made_by_riffd", "standing", "is_whole")),
            "gist_form": gist_form,
            "line_range": line_range(tools.lookup_of(call, directory)) if action is None else "",
            "changes": {"added": diff.count("+"), "removed": diff.count("-")} if isinstance(action, Edit) else None,
            "arguments_line": line if action is not None and line != self.whole_line else None,
            "subagent": self.subagents.get(at),
        }

    def _result(
        self, record: Record, at: BlockPosition, result: Result, call_at: BlockPosition, action: Action | None
    ) -> Page:
        place, call_place = self.outline.places[at.position], self.outline.places[call_at.position]
        form = "markdown" if isinstance(action, Delegation) and not result.failed else "plain"
        output, reminders = self.text.agent.records.split_reminders(without_terminal_codes(result.text))
        passage = Passage(form, output)
        # A command can print anything, but one that the user rejected is always marked as failed.
        is_output = isinstance(action, Command) and not result.failed
        notice = None if is_output else self.text.agent.records.notice_of(passage.text)
        is_anchor = at.block == 0 and place.line != call_place.line and self.is_folded_away(at.position)
        return {
            **self._clipped(passage, place.line, _limit_of(passage)),
            "reminders": [self._clipped(Passage("plain", each), place.line, _FOLDED_CHARACTERS) for each in reminders],
            "failed": result.failed,
            "is_rejected": result.failed and notice is not None and notice.is_by_user,
            "reply": {
                **self._clipped(Passage("prose", notice.text), place.line, _SPEECH_CHARACTERS),
                "label": notice.label,
            }
            if notice and notice.is_by_user and notice.text
            else None,
            "made_by_riffd": record.made_by_riffd,
            "standing": None if place.standing is call_place.standing else place.standing.value,
            "is_anchor": is_anchor,
            "is_whole": place.line == self.whole_line,
        }

    def is_folded_away(self, position: int) -> bool:
        """Whether the record appears only inside the calls that it answers."""
        count = len(self._record_at(position).blocks)
        is_all_results = count > 0 and all(BlockPosition(position, n) in self.index.callers for n in range(count))
        return is_all_results and position not in self.issues

    def _clipped(self, passage: Passage, line: int, limit: int) -> Page:
        """`next_part` is the part of the whole line at which the text continues."""
        text, part, start = passage.text, 0, 0
        if line == self.whole_line:
            part = min(max(self.part, 1), max(1, -(-len(text) // _PART_CHARACTERS)))
            start, limit = _cut(text, (part - 1) * _PART_CHARACTERS), part * _PART_CHARACTERS
        end = _cut(text, limit)
        place = {"line": line, "before": start, "more": len(text) - end, "next_part": part + 1}
        title = passage.title and self.mask.preview(passage.title, 4 * _GIST_CHARACTERS)
        return {**passage._asdict(), "title": title, "text": self.mask.excerpt(text, start, end), **place}


def _limit_of(passage: Passage) -> int:
    return _SPEECH_CHARACTERS if passage.form == "markdown" else _FOLDED_CHARACTERS


def _cut(text: str, position: int) -> int:
    """Move a cut back to the start of its line, unless that line is very long."""
    if position >= len(text):
        return len(text)
    return text.rfind("\n", max(0, position - _FOLDED_CHARACTERS // 4), position) + 1 or position
