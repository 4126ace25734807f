"""Runs the rules on a session as it grows. `scan`, `fix` and the daemon all use this checker."""

from collections.abc import Iterable, Iterator, Sequence

from riffd.agents.claude import checkpoint
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import MADE_BY_RIFFD, SALVAGED
from riffd.agents.claude.edits import Edit
from riffd.agents.claude.foreign import foreign_reason
from riffd.agents.claude.hazards import hazard_in
from riffd.agents.claude.outline import order_of, outline_of
from riffd.agents.claude.refusals import attribute_refusal
from riffd.agents.claude.resume import loaded_messages
from riffd.agents.claude.session import Session
from riffd.agents.claude.splicing import splices_for
from riffd.agents.claude.summary import summarise
from riffd.base.source import Source
from riffd.transcript.checker import Checker
from riffd.transcript.issues import HEALTHY, CheckReport, Hazard, Rule, run_rules
from riffd.transcript.outline import LoadOrder, Outline
from riffd.transcript.splices import Splice
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary


class ClaudeChecker(Checker):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.session = Session()
        self._rules = rules
        self._report = HEALTHY
        self._hazard: Hazard | None = None

    @property
    def is_open_ended(self) -> bool:
        return self.session.has_partial_line or bool(self.session.fast_path.pending)

    @property
    def awaits_client(self) -> bool:
        return self.is_open_ended or self.session.fast_path.disturbed

    @property
    def is_finished(self) -> bool:
        return self.session.ended_mid_line

    def is_clean_append(self, *, live: bool) -> bool:
        session = self.session
        is_cut_off = self.is_open_ended and not live
        return session.messages > 0 and not (session.fast_path.disturbed or is_cut_off)

    def feed(self, data: bytes) -> None:
        self.session.feed(data)

    def finish(self) -> None:
        self.session.finish()

    def save(self) -> Iterable[bytes]:
        return checkpoint.save(self.session)

    def load(self, parts: Iterator[bytes]) -> None:
        checkpoint.load(self.session, parts)
        # A loaded session is not known to be healthy, so its first check must run the rules.
        self._report = CheckReport()

    def summarise(self, source: Source) -> Summary:
        return summarise(self.session, source)

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        session, held_messages = self.session, past.held_messages and not self.session.messages
        if not live:
            session.finish()
        if (foreign := foreign_reason(session, source)) is not None and not (held_messages and not session.bad_lines):
            # A foreign file is never fixed. If it used to be a transcript, its lost messages are reported.
            lost = run_rules(self._rules if held_messages else (), Conversation(Session(), source, past=past))
            return CheckReport(lost.issues, foreign=foreign)
        if not (quick and self.is_clean_append(live=live) and not past.lost_messages and self._report is HEALTHY):
            conversation = Conversation(session, source, live=live, past=past)
            self._report, self._hazard = self._run_rules(conversation), hazard_in(conversation)
            session.fast_path.note_check(conversation.leaf, (call.id for call in conversation.running_calls))
        return self._report.under(self._hazard)

    def _run_rules(self, conversation: Conversation) -> CheckReport:
        has_skipped_lines = self.session.has_line_past_limits
        report = run_rules(
            (rule for rule in self._rules if not (has_skipped_lines and rule.needs_every_line)), conversation
        )
        if report.issues and (refusal := conversation.refusal) is not None and not refusal.is_cured:
            report = attribute_refusal(refusal, report, self._rules)
        if not self.session.bad_lines:
            return report
        # A record can be edited only once it has a line of its own.
        ready = {
            f
            for f in set(report.fixes.values())
            if all(isinstance(e, Splice) or not e.node.flags & SALVAGED for e in f.edits)
        }
        fixes = {key: fix for key, fix in report.fixes.items() if fix in ready}
        unreadable = sum(not bad.is_past_limits for bad in self.session.bad_lines)
        return CheckReport(report.issues, fixes, report.failures, unreadable_lines=unreadable)

    def outline(self, source: Source) -> Outline:
        return outline_of(Conversation(self.session, source))

    def order(self, source: Source) -> LoadOrder:
        return order_of(self.session, source)

    def count_loaded(self, source: Source) -> int:
        return sum(not node.flags & MADE_BY_RIFFD for node in loaded_messages(self.session, source))

    def count_lost(self, earlier: "ClaudeChecker") -> int:
        """The client itself removes an interrupted response and its results, so that is not counted as a loss."""
        lost = [n for n in earlier.session.nodes.values() if n.is_message and n.uuid not in self.session.nodes]
        responses = {node.response for node in lost if node.is_from_model}
        return len(lost) if len(responses) > 1 or any(node.is_prompt for node in lost) else 0

    def splices(self, source: Source, edits: Iterable[Edit]) -> list[Splice]:
        return splices_for(self.session, source, edits)
