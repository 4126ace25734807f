"""Turns what fits into the messages of the target's writer, with the target's tools and fresh ids."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from riffd.base.text import encodable, without_terminal_codes
from riffd.features.convert.fitting import Argument, Exchange, Utterance
from riffd.transcript.conversation import Converter, Kind, Message, Part, ToolUse
from riffd.transcript.times import parse_time
from riffd.transcript.values import serialise

_STEP = timedelta(milliseconds=2)
_EARLIEST = datetime(2020, 1, 1, tzinfo=UTC)
_NAME_CHARACTERS = 64
_UNUSUAL_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_SUMMARY_LABEL = "This is a summary of the conversation's earlier part."


@dataclass
class Assembler:
    source: Converter
    target: Converter
    project: str
    is_plain: bool

    def messages(self, note: str, contents: Iterable[Utterance | Exchange], now: datetime) -> list[Message]:
        """The last message is dated now, so that every picker lists the copy as the newest session."""
        messages = [Message(Kind.CONTEXT, [note], [], _EARLIEST)]
        previous: Utterance | Exchange | None = None
        for content in contents:
            kind, last = Kind.REPLY if isinstance(content, Exchange) else content.kind, messages[-1]
            if isinstance(content, Utterance) and not (parts := self._parts([content.excerpt.as_part()])):
                continue
            if not (kind is last.kind and _continues(previous, content)):
                time = max(min(parse_time(content.timestamp) or last.time, now), last.time + _STEP)
                messages.append(last := Message(kind, [_SUMMARY_LABEL] if kind is Kind.SUMMARY else [], [], time))
            if isinstance(content, Exchange):
                last.calls.append(self._tool_use(content))
            else:
                last.parts += parts
            previous = content
        _date(messages, now)
        return messages

    def _parts(self, parts: Iterable[Part]) -> list[Part]:
        cleaned = (self._text(part) if isinstance(part, str) else part for part in parts)
        return [part for part in cleaned if not isinstance(part, str) or part.strip()]

    def _text(self, text: str) -> str:
        return _CONTROL.sub("", without_terminal_codes(text)) if self.is_plain else text

    def _tool_use(self, exchange: Exchange) -> ToolUse:
        given = exchange.arguments
        arguments = self._value(given) if isinstance(given, Argument) else {k: self._value(given[k]) for k in given}
        missing = "The call left no result." if exchange.failed else "(no output)"
        output = self._parts(excerpt.as_part() for excerpt in exchange.output) or [missing]
        return ToolUse(f"call_{uuid4().hex[:24]}", *self._call(exchange.name, arguments), output, exchange.failed)

    def _value(self, argument: Argument) -> Any:
        text = self._text(str(argument.excerpt.as_part()))
        return json.loads(text) if argument.is_json and argument.excerpt.is_whole else text

    def _call(self, name: str, arguments: Any) -> tuple[str, Any]:
        is_same_agent = self.source is self.target
        operation = None if is_same_agent and not self.is_plain else self.source.operation_of(name, arguments)
        if call := operation and self.target.call_for(operation, self.project):
            return call
        is_text_input = isinstance(arguments, str) and self.target.takes_text_input and not self.is_plain
        if not (is_text_input or isinstance(arguments, dict)):
            arguments = {"input": arguments}
        if self.is_plain:
            arguments = {_plain_name(key): _plain_value(value) for key, value in arguments.items()}
        name = name if is_same_agent else self.target.foreign_name(_plain_name(self.source.own_name(name)))
        return _plain_name(name), arguments


def _continues(previous: Utterance | Exchange | None, content: Utterance | Exchange) -> bool:
    """Whether two neighbours of the same kind belong to one message. A reply's calls follow all of its text."""
    if isinstance(previous, Exchange):
        return isinstance(content, Exchange) and not previous.ends_response
    if previous is None or isinstance(content, Exchange):
        return previous is not None
    return content.kind is Kind.REPLY or previous.record == content.record


def _date(messages: list[Message], now: datetime) -> None:
    """Move each message that has no date, or one that is too late, to just before its successor."""
    latest, first_dated = now, _EARLIEST + len(messages) * _STEP
    for message in reversed(messages):
        if message is messages[-1] or not first_dated < message.time <= latest:
            message.time = latest
        latest = message.time - _STEP


def _plain_name(name: str) -> str:
    name = _UNUSUAL_IN_A_NAME.sub("_", name)
    return (name if name[:1].isalpha() or name[:1] == "_" else f"_{name}")[:_NAME_CHARACTERS] if name else "unnamed"


def _plain_value(value: Any) -> Any:
    is_plain = isinstance(value, str) or (isinstance(value, int) and abs(value) < 1 << 31)
    return value if is_plain else encodable(serialise(value))
