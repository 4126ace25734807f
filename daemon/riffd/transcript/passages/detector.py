"""Finds duplicated responses in one session, and names the stage that caused each.

The detector knows no transcript format. Give it a session's records in the order in which they were
stored; each method returns the findings that its record completes.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from riffd.base.saved import Saved
from riffd.transcript.passages.findings import PREVIEW_LENGTH, Method, RepeatFinding, RepeatKind, Stage
from riffd.transcript.passages.prose import MAX_PASSAGE, MIN_PASSAGE, are_similar, has_prose_passage, is_passage
from riffd.transcript.passages.within import find_repeats

REMEMBERED_KEYS = 16_384
"""A record takes two or three keys, so a copy is recognised at least 5,000 records after its original."""
REMEMBERED_TEXTS = 8
"""A long text is compared with this many earlier ones that answer the same prompt."""


def _hash(value: Hashable) -> int:
    """Unlike `hash`, this gives the same value in every process, so that a saved state stays valid."""
    try:
        return xxh3_64_intdigest(msgspec.msgpack.encode(value))
    except UnicodeEncodeError:
        return xxh3_64_intdigest(ascii(value).encode())


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str | bytes
    """The arguments, in any serialisation that is the same for equal arguments."""


class _Fingerprints(Saved):
    """A map of recent keys that keeps only hashes, and forgets its older half when it fills."""

    _recent: dict[int, int]
    _older: dict[int, int]

    def __init__(self) -> None:
        self._recent = {}
        self._older = {}

    def swap(self, key: Hashable, value: int) -> int | None:
        """Store `value`, and return what `key` held before."""
        if len(self._recent) >= REMEMBERED_KEYS:
            self._older, self._recent = self._recent, {}
        hashed = _hash(key)
        before = self._recent.get(hashed)
        self._recent[hashed] = value
        return self._older.get(hashed) if before is None else before


@dataclass(slots=True)
class _Attempt:
    """A response's first text and call, and whether it completed. That is enough to recognise a retry of it."""

    response_id: str
    text: int | None = None
    call: int | None = None
    unanswered: set[str] = field(default_factory=set)
    interrupted: bool = False

    @property
    def is_incomplete(self) -> bool:
        return self.interrupted or bool(self.unanswered)


class Detector(Saved):
    """The state of one session. It is not safe to share between threads.

    A record that recurs with the same id, parent and content is a copy. A record that recurs with a new parent or
    content replaces the first, as an appended repair does, and is ignored.
    """

    _seen: _Fingerprints
    _long_texts: deque[tuple[str, str]]
    _current: _Attempt | None
    _previous: _Attempt | None
    _suspect: RepeatFinding | None
    _copied_calls: deque[str]

    def __init__(self) -> None:
        self._seen = _Fingerprints()
        self._long_texts = deque(maxlen=REMEMBERED_TEXTS)
        self._current = None
        self._previous = None  # The last response before the current one that made a call.
        self._suspect = None  # A repeated short text, which counts only if its call repeats too.
        self._copied_calls = deque(maxlen=64)

    def prompt(self, record_id: str, text: str = "", *, parent_id: str | None = None) -> list[RepeatFinding]:
        """Process a prompt from the user, after which any answer may legitimately recur.

        Messages that the runner generates, such as a Stop hook's feedback, are not prompts.
        """
        content = _hash((parent_id, text))
        if (before := self._seen.swap(record_id, content)) is not None:
            return [_exact_copy(Stage.HISTORY, RepeatKind.PROMPT, record_id, None, text)] if before == content else []
        self._long_texts.clear()
        self._current = self._previous = self._suspect = None
        return []

    def response(
        self,
        record_id: str,
        response_id: str,
        texts: Sequence[str] = (),
        calls: Sequence[ToolCall] = (),
        *,
        parent_id: str | None = None,
    ) -> list[RepeatFinding]:
        """Process a response, or one of several records that share its `response_id`.

        For an error that the runner stored in place of a response, pass no texts and no calls.
        """
        text = "\n\n".join(texts)
        content = _hash((parent_id, text, *calls))
        if (before := self._seen.swap(record_id, content)) is not None:
            if before != content or not (text or calls):
                return []
            kind, shown = (RepeatKind.TEXT, text) if text else (RepeatKind.CALL, _describe(calls[0]))
            return [_exact_copy(Stage.HISTORY, kind, record_id, response_id, shown)]

        attempt = self._attempt(response_id)
        findings = self._check_text(record_id, attempt, text) if text and not text.isspace() else []
        for call in calls:
            findings += self._check_call(record_id, attempt, call)
        return findings

    def result(
        self, record_id: str, call_id: str, text: str, *, is_error: bool = False, parent_id: str | None = None
    ) -> list[RepeatFinding]:
        """Process a tool's output. Call this once for each result in a record."""
        content = _hash((parent_id, output := _hash(text)))
        if (before := self._seen.swap((record_id, call_id), content)) is not None:
            return [_exact_copy(Stage.HISTORY, RepeatKind.RESULT, record_id, None, text)] if before == content else []
        if self._current and call_id in self._current.unanswered:
            self._current.unanswered.remove(call_id)
            self._current.interrupted |= is_error
        if self._seen.swap((RepeatKind.RESULT, call_id), output) != output:
            return []
        stage = Stage.HISTORY if call_id in self._copied_calls else Stage.RUNNER
        return [_exact_copy(stage, RepeatKind.RESULT, record_id, None, text)]

    def _attempt(self, response_id: str) -> _Attempt:
        last = self._current
        if last and last.response_id == response_id:
            return last
        if last and last.call is not None:
            self._previous = last
        elif self._previous:
            # A response with no call ends a turn. This turn continued anyway, as happens after an error.
            self._previous.interrupted = True
        self._current, self._suspect = _Attempt(response_id), None
        return self._current

    def _check_text(self, record_id: str, attempt: _Attempt, text: str) -> list[RepeatFinding]:
        response_id = attempt.response_id
        self._suspect = None
        if self._seen.swap((RepeatKind.TEXT, response_id, text), 1):
            copy = _exact_copy(Stage.HISTORY, RepeatKind.TEXT, record_id, response_id, text)
            if is_passage(text):
                return [copy]
            self._suspect = copy
            return []

        findings = self._check_long_text(record_id, response_id, text) if len(text) >= MIN_PASSAGE else []
        if attempt.text is None:
            attempt.text = _hash(text)
            if not findings and self._previous and self._previous.is_incomplete and self._previous.text == attempt.text:
                retry = _exact_copy(Stage.RUNNER, RepeatKind.TEXT, record_id, response_id, text)
                self._suspect = replace(retry, method=Method.PATTERN)
        return findings

    def _check_long_text(self, record_id: str, response_id: str, text: str) -> list[RepeatFinding]:
        findings = [
            RepeatFinding(
                method,
                Stage.MODEL,
                RepeatKind.TEXT,
                record_id,
                response_id,
                start,
                end - start,
                text[start:end][:PREVIEW_LENGTH],
            )
            for method, (start, end) in find_repeats(text)
        ]
        clipped = text[:MAX_PASSAGE].rstrip()
        for earlier_id, earlier in reversed(self._long_texts):
            if clipped == earlier:
                # Texts that agree as far as they are remembered may still differ after that.
                method, length = Method.HASH if len(text) <= MAX_PASSAGE else Method.SIMILARITY, len(text)
            elif clipped.startswith(earlier):
                method, length = Method.PATTERN, len(earlier)
            elif are_similar(earlier, clipped) and has_prose_passage(clipped):
                method, length = Method.SIMILARITY, len(text)
            else:
                continue
            if is_passage(text[:length]):
                stage = Stage.MODEL if earlier_id == response_id else Stage.RUNNER
                findings.append(
                    RepeatFinding(
                        method, stage, RepeatKind.TEXT, record_id, response_id, 0, length, text[:PREVIEW_LENGTH]
                    )
                )
                break
        self._long_texts.append((response_id, clipped))
        return findings

    def _check_call(self, record_id: str, attempt: _Attempt, call: ToolCall) -> list[RepeatFinding]:
        suspect, self._suspect = self._suspect, None
        content = _hash((call.name, call.arguments))
        if self._seen.swap((RepeatKind.CALL, attempt.response_id, call.id), content) == content:
            self._copied_calls.append(call.id)
            copy = _exact_copy(Stage.HISTORY, RepeatKind.CALL, record_id, attempt.response_id, _describe(call))
            return [suspect, copy] if suspect and suspect.stage is Stage.HISTORY else [copy]

        # Some providers reuse call ids, and then an equal result is a new one.
        self._seen.swap((RepeatKind.RESULT, call.id), -1)
        attempt.unanswered.add(call.id)
        if attempt.call is None:
            attempt.call = content
            if suspect and suspect.stage is Stage.RUNNER and self._previous and self._previous.call == content:
                return [suspect]
        return []


def _exact_copy(stage: Stage, kind: RepeatKind, record_id: str, response_id: str | None, text: str) -> RepeatFinding:
    """Return a finding that all of `text` is an exact copy."""
    return RepeatFinding(Method.HASH, stage, kind, record_id, response_id, 0, len(text), text[:PREVIEW_LENGTH])


def _describe(call: ToolCall) -> str:
    arguments = call.arguments if isinstance(call.arguments, str) else call.arguments.decode(errors="replace")
    return f"{call.name} {arguments}"
