"""Runs the rules on a rollout as it grows. `scan`, `fix` and the daemon all use this checker."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from riffd.agents.codex import first_format
from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.edits import AppendRecord, Edit, splices_for
from riffd.agents.codex.hazards import hazard_in
from riffd.agents.codex.outline import count_loaded, order_of, outline_of
from riffd.agents.codex.refusals import CURED
from riffd.agents.codex.rollout import Rollout
from riffd.agents.codex.summary import first_prompt_of, summarise
from riffd.base.source import Source
from riffd.transcript.issues import HEALTHY, CheckReport, Rule, run_rules
from riffd.transcript.line_reader import LineChecker
from riffd.transcript.outline import LoadOrder, Outline
from riffd.transcript.refusals import attribute_refusal
from riffd.transcript.splices import Splice
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary

_HEAD_BYTES = 4096
_TORN_HEADER = re.compile(rb'\s*\{"timestamp":"[^"]*",("ordinal":\d+,)?"type":"session_meta"')
_NO_ROLLOUT = {
    re.compile(rb"\xff\xfe|\xfe\xff|\{\0.\0|\0\{\0."): "it is encoded as UTF-16; save it as UTF-8",
    re.compile(rb"\0+\Z"): "it is filled with NUL bytes, as after a power cut; `riffd restore` may bring it back",
    re.compile(rb'\s*(\{\s*\n\s*"|\[\s*\{)'): (
        "it is pretty-printed JSON or a JSON array; a transcript has one record a line (try `jq -c`)"
    ),
}


class CodexChecker(LineChecker):
    def __init__(self, rules: Sequence[Rule], location: Any = None) -> None:
        """`location` is None when the bytes do not come from a file, as in the archive."""
        self.rollout = Rollout()
        super().__init__(self.rollout)
        self._rules, self._location = rules, location
        self._first_prompt: str | None = None
        self._healthy_with: object = None

    def summarise(self, source: Source) -> Summary:
        if self.rollout.is_first_format:
            return first_format.summarise(self.rollout, source)
        conversation = Conversation(self.rollout, source)
        self._first_prompt = self._first_prompt or first_prompt_of(conversation)
        return summarise(conversation, self._first_prompt)

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        rollout = self.rollout
        if not live:
            rollout.finish()
        state = (
            rollout.anomalies,
            len(rollout.bad_encodings),
            len(rollout.lines_past_limits),
            len(rollout.unknown_types),
            past,
        )
        if quick and rollout.message_ids and state == self._healthy_with:
            return HEALTHY
        conversation = Conversation(rollout, source, past, self._location)
        if (foreign := _foreign_reason(conversation)) is not None:
            # A foreign file is never fixed. If it used to be a transcript, its lost messages are reported.
            is_emptied = past.held_messages and not rollout.message_ids
            lost = run_rules(self._rules if is_emptied else (), Conversation(Rollout(), source, past))
            return CheckReport(lost.issues, foreign=foreign, is_obsolete=rollout.is_first_format)
        has_skipped_lines = bool(rollout.lines_past_limits)
        report = run_rules(
            (rule for rule in self._rules if not (has_skipped_lines and rule.needs_every_line)), conversation
        )
        if report.issues and (refusal := conversation.refusal) is not None and not refusal.is_cured:
            report = attribute_refusal(refusal.text, report, self._rules, [AppendRecord(CURED)])
        report = report.under(hazard_in(conversation))
        self._healthy_with = state if report is HEALTHY else None
        return report

    def outline(self, source: Source) -> Outline:
        if self.rollout.is_first_format:
            return first_format.outline_of(source)
        return outline_of(Conversation(self.rollout, source))

    def order(self, source: Source) -> LoadOrder:
        return super().order(source) if self.rollout.is_first_format else order_of(Conversation(self.rollout, source))

    def count_loaded(self, source: Source) -> int:
        return count_loaded(Conversation(self.rollout, source))

    def count_lost(self, earlier: "CodexChecker") -> int:
        ids, times = set(self.rollout.message_ids), set(self.rollout.message_times)
        messages = zip(earlier.rollout.message_ids, earlier.rollout.message_times, strict=True)
        return sum(name not in ids and time not in times for name, time in messages)

    def splices(self, source: Source, edits: Iterable[Edit]) -> list[Splice]:
        return splices_for(Conversation(self.rollout, source), edits)


def _foreign_reason(conversation: Conversation) -> str | None:
    """Return the reason to leave the file alone, or None for a rollout. An empty file counts as a rollout."""
    rollout = conversation.rollout
    if rollout.is_first_format:
        return "it is in the format of Codex's first versions; `riffd resume SESSION --in codex` continues it"
    others = sum(not bad.records for bad in rollout.bad_lines)
    starts_as_one = rollout.first == conversation.header_span and isinstance(conversation.header.get("id"), str)
    if (starts_as_one and rollout.records >= others) or (rollout.message_ids and rollout.records > max(2 * others, 2)):
        return None
    head = conversation.source.read(0, _HEAD_BYTES)
    if not rollout.lines or not head.strip() or (starts_as_one and _TORN_HEADER.match(head)):
        return None
    return next((why for start, why in _NO_ROLLOUT.items() if start.match(head)), "too little of it is Codex records")
