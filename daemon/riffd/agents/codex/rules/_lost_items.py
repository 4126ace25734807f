"""Finds the items that a rollout has lost, and rebuilds each from the events that were shown on the screen."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from riffd.agents.codex.conversation import Conversation, Item, RecordInfo
from riffd.agents.codex.decoding import OUTPUT_OF, OUTPUTS
from riffd.agents.codex.events import DISPLAY_EVENTS, DisplayEvent, display_event_of
from riffd.agents.codex.reading import is_prompt, text_of
from riffd.agents.codex.rollout import RecordSpan
from riffd.transcript.values import Json, serialise

_KIND = re.compile(rb'"type"\s*:\s*"(?!response_item")(\w+)"')
_TIME = re.compile(rb'\A\{"timestamp":"[^"]*"?')
_HEAD_BYTES = 300
_OUTPUT_CHARACTERS = 40_000
"""The approximate length to which the client truncates a command's output."""


class LostItem(NamedTuple):
    what: str
    line: int
    before: int
    """The offset at which the item belongs."""
    item: Json | None
    fragment: RecordSpan | None


class LostItemFinder:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._entries = conversation.entries
        self._items = [item for item in conversation.written[1] if not item.is_from_compaction]
        self._offsets = [item.span.offset for item in self._items]
        self._fragments = dict(self._torn())
        """The torn lines that are not yet matched to a lost item, each with its type if that is still readable."""

    def __iter__(self) -> Iterator[LostItem]:
        """Skip losses in rolled-back turns, except prompts.

        A rollback counts prompts, so a missing prompt makes it remove one turn too many.
        """
        cuts = self._conversation.rolled_back
        for loss in self._all():
            if loss.what == "prompt" or not any(start[0] <= loss.before <= end for start, end in cuts):
                yield loss

    def _all(self) -> Iterator[LostItem]:
        yield from self._calls_and_outputs()
        starts = [index for index, entry in enumerate(self._entries) if entry.event == "task_started"]
        for start, end in pairwise(sorted({0, *starts, len(self._entries)})):
            yield from self._messages(self._entries[start:end], self._entries[start : end + 1])
        for span, kind in self._fragments.items():
            # A killed client leaves a torn last line, and the client tolerates that.
            if kind and (kind in ("message", "reasoning") or kind in OUTPUTS) and span < self._entries[-1].span:
                yield LostItem("output" if kind in OUTPUTS else kind, span.line, span.offset, None, span)

    def _torn(self) -> Iterator[tuple[RecordSpan, str | None]]:
        conversation = self._conversation
        for bad in conversation.rollout.bad_lines:
            if bad.records or not bad.is_torn or bad.span < conversation.start:
                continue
            head = conversation.source.read(bad.span.offset, min(bad.span.size, _HEAD_BYTES))
            following = self._entries[(index := bisect_left(self._entries, bad.span, key=_span_of)) : index + 1]
            # After a full disk the client writes the record again.
            retry = conversation.source.read(following[0].span.offset, _HEAD_BYTES) if following else b""
            kind = _KIND.search(head)
            if not (kind and _TIME.sub(b"", retry).startswith(_TIME.sub(b"", head)[:-4])):
                yield bad.span, kind[1].decode() if kind else None

    def _claim(self, kind: str, start: float, end: float) -> RecordSpan | None:
        fitting = (span for span, own in self._fragments.items() if own in (kind, None) and start < span.offset < end)
        if (span := next(fitting, None)) is not None:
            del self._fragments[span]
        return span

    def _display_events(self, entries: list[RecordInfo]) -> list[tuple[RecordInfo, DisplayEvent]]:
        showing = (entry for entry in entries if entry.event in DISPLAY_EVENTS)
        return [
            (entry, displayed)
            for entry in showing
            if (displayed := display_event_of(self._conversation.read(entry.span)))
        ]

    def _turn_from(self, span: RecordSpan) -> list[RecordInfo]:
        turn = []
        for index in range(bisect_left(self._entries, span, key=_span_of), len(self._entries)):
            if self._entries[index].event == "task_started":
                break
            turn.append(self._entries[index])
        return turn

    def _offset(self, index: int) -> int:
        return self._offsets[index] if index < len(self._offsets) else self._conversation.rollout.size

    def _calls_and_outputs(self) -> Iterator[LostItem]:
        called = {item.call_id for item in self._conversation.written[1] if item.kind in OUTPUT_OF}
        answered = {item.call_id for item in self._conversation.written[1] if item.kind in OUTPUTS}
        for index, item in enumerate(self._items):
            if item.kind in OUTPUT_OF and item.call_id and item.call_id not in answered:
                yield from self._output(index, item)
            elif item.kind in OUTPUTS and item.call_id and item.call_id not in called:
                called.add(item.call_id)
                yield from self._call(index, item)

    def _output(self, index: int, call: Item) -> Iterator[LostItem]:
        """A killed client also leaves a call without output, so only a completed turn counts."""
        while index < len(self._items) and (self._items[index].kind in OUTPUT_OF or self._items[index].kind in OUTPUTS):
            index += 1
        turn, end = self._turn_from(call.span), self._offset(index)
        commands = [(entry, displayed) for entry, displayed in self._display_events(turn) if displayed.role == "tool"]
        own = [displayed for _, displayed in commands if displayed.id == call.call_id]
        if call.kind == "custom_tool_call" and not own:
            # A script's commands have their own ids, so only their position links them to the script's call.
            later = (item.span.offset for item in self._items if item.span > call.span and item.kind in OUTPUT_OF)
            until = min(end, next(later, end))
            own = [displayed for entry, displayed in commands if entry.span.offset < until]
        if not own or not any(entry.event == "task_complete" for entry in turn):
            return
        fragment = self._claim(OUTPUT_OF[call.kind], call.span.offset, end)
        output = {"type": OUTPUT_OF[call.kind], "call_id": call.call_id, "output": "\n".join(map(_output_text, own))}
        yield LostItem("output", call.span.line, end, output, fragment)

    def _call(self, index: int, output: Item) -> Iterator[LostItem]:
        kind, end = output.kind.removesuffix("_output"), output.span.offset
        while index and self._items[index - 1].kind in (*OUTPUT_OF, *OUTPUTS):
            index -= 1
        start = self._offsets[index - 1] if index else 0
        displayed = self._display_events([entry for entry in self._entries if start < entry.span.offset < end])
        command = next((each.command for _, each in displayed if each.id == output.call_id), None)
        fragment = self._claim(kind, start, end)
        # The output's call may be before a compaction or in the parent rollout. A script's output can arrive late.
        may_be_late = not index or kind == "custom_tool_call"
        if not (command or fragment) and may_be_late and (self._conversation.compaction or self._conversation.inherits):
            return
        call = {"type": kind, "call_id": output.call_id, "name": "exec_command" if command else "lost_call"}
        call["arguments" if kind == "function_call" else "input"] = serialise({"cmd": command} if command else {})
        yield LostItem("call", output.span.line, end, call, fragment)

    def _messages(self, turn: list[RecordInfo], with_next: list[RecordInfo]) -> Iterator[LostItem]:
        """The screen shows some messages that the model never gets, so a loss needs more evidence.

        The turn must also have a torn line or a gap in its ordinals.
        """
        start, end = turn[0].span, with_next[-1].span
        own_from = self._conversation.header.get("subagent_history_start_ordinal")
        if isinstance(own_from, int) and (turn[0].ordinal or 0) < own_from:
            return  # A subagent is given only a part of its parent's turns.
        ordinals = [entry.ordinal for entry in with_next if entry.ordinal is not None]
        if not any(b > a + 1 for a, b in pairwise(ordinals)) and not any(start < s < end for s in self._fragments):
            return
        items = self._items[bisect_left(self._offsets, start.offset) : bisect_right(self._offsets, end.offset)]
        messages = [self._conversation.content(item) for item in items if item.kind == "message"]
        for role, part in (("user", "input_text"), ("assistant", "output_text")):
            kept = [each for each in messages if each.get("role") == role and (role != "user" or is_prompt(each))]
            events = [
                (entry, displayed)
                for entry, displayed in self._display_events(turn)
                if displayed.role == role and displayed.text
            ]
            unmatched = [
                (entry, displayed) for entry, displayed in events if not any(_is_same(displayed, each) for each in kept)
            ]
            for entry, displayed in unmatched[: max(len(events) - len(kept), 0)]:
                index = bisect_left(self._offsets, entry.span.offset)
                fragment = self._claim("message", self._offsets[index - 1] if index else 0, self._offset(index))
                message: Json = {"type": "message", "role": role, "content": [{"type": part, "text": displayed.text}]}
                if isinstance(phase := displayed.details.get("phase"), str):
                    message["phase"] = phase
                yield LostItem(
                    "prompt" if role == "user" else "answer", entry.span.line, entry.span.offset, message, fragment
                )


def _span_of(entry: RecordInfo) -> RecordSpan:
    return entry.span


def _is_same(displayed: DisplayEvent, message: Json) -> bool:
    if displayed.role == "assistant" and displayed.id and message.get("id") == displayed.id:
        return True
    return displayed.text in text_of(message.get("content"))


def _output_text(command: DisplayEvent) -> str:
    text, half = command.text, _OUTPUT_CHARACTERS // 2
    if len(text) > _OUTPUT_CHARACTERS:
        text = f"{text[:half]}\n[riffd: the middle is left out.]\n{text[-half:]}"
    return f"Process exited with code {command.details.get('exit_code')}\nOutput:\n{text}"
