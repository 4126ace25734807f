"""Runs the rules over a session as it grows. `scan`, `fix` and the daemon all come through here."""

from collections.abc import Iterable, Iterator, Sequence

from riffd.agents.claude import saving
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import MADE_UP, SALVAGED
from riffd.agents.claude.draft import splices_for
from riffd.agents.claude.edits import Edit
from riffd.agents.claude.foreign import why_foreign
from riffd.agents.claude.hazards import hazard_in
from riffd.agents.claude.outline import order_of, outline_of
from riffd.agents.claude.refusals import account_for
from riffd.agents.claude.resume import loaded_messages
from riffd.agents.claude.session import Session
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
        return saving.save(self.session)

    def load(self, parts: Iterator[bytes]) -> None:
        saving.load(self.session, parts)
        self._report = CheckReport()  # Not known to be healthy, so its first check is never quick.

    def summarise(self, source: Source) -> Summary:
        return summarise(self.session, source)

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        session, held_messages = self.session, past.held_messages and not self.session.messages
        if not live:
            session.finish()
        if (foreign := why_foreign(session, source)) is not None and not (held_messages and not session.bad_lines):
            # Nothing in it is fixed, but a transcript that has turned into this has lost its messages.
            lost = run_rules(self._rules if held_messages else (), Conversation(Session(), source, past=past))
            return CheckReport(lost.issues, foreign=foreign)
        if not (quick and self.is_clean_append(live=live) and not past.lost_messages and self._report is HEALTHY):
            conversation = Conversation(session, source, live=live, past=past)
            self._report, self._hazard = self._run_rules(conversation), hazard_in(conversation)
            session.fast_path.note_check(conversation.leaf, (call.id for call in conversation.running_calls))
        return self._report.under(self._hazard)

    def _run_rules(self, conversation: Conversation) -> CheckReport:
        is_blind = self.session.has_line_past_limits
        report = run_rules((rule for rule in self._rules if not (is_blind and rule.needs_every_line)), conversation)
        if report.issues and (refusal := conversation.refusal) is not None and not refusal.is_cured:
            report = account_for(refusal, report, self._rules)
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
        return sum(not node.flags & MADE_UP for node in loaded_messages(self.session, source))

    def count_lost(self, earlier: "ClaudeChecker") -> int:
        """The client takes back a response that was cut off, with its results."""
        lost = [n for n in earlier.session.nodes.values() if n.is_message and n.uuid not in self.session.nodes]
        responses = {node.response for node in lost if node.is_from_model}
        return len(lost) if len(responses) > 1 or any(node.is_prompt for node in lost) else 0

    def splices(self, source: Source, edits: Iterable[Edit]) -> list[Splice]:
        return splices_for(self.session, source, edits)
