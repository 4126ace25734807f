"""Runs the rules over a session as it grows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Edit, SetField, splices_for
from riffd.agents.pi.hazards import hazard_in
from riffd.agents.pi.nodes import METADATA, OVERFLOWED, RIFFD_TYPE
from riffd.agents.pi.outline import loaded_messages, order_of, outline_of, summarise
from riffd.agents.pi.session import NEWEST_VERSION, Session
from riffd.base.source import Source
from riffd.transcript import rules as common_rules
from riffd.transcript.issues import HEALTHY, CheckReport, Hazard, Rule, rules_in, run_rules
from riffd.transcript.line_reader import LineChecker
from riffd.transcript.outline import LoadOrder, Outline
from riffd.transcript.refusals import attribute_refusal
from riffd.transcript.splices import Splice
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary
from riffd.transcript.values import Json

_COMMON_RULES = rules_in(common_rules)


class PiChecker(LineChecker):
    def __init__(self, rules: Sequence[Rule], header_hints: Callable[[], Json] = dict) -> None:
        self.session = Session()
        super().__init__(self.session)
        self._rules = rules
        self._header_hints = header_hints
        self._anomalies_when_healthy: int | None = None
        """The value of `session.anomalies` at the last check, if that check found nothing."""
        self._hazard: Hazard | None = None

    @property
    def awaits_client(self) -> bool:
        """A full context is an issue only if the client exits before it has compacted."""
        messages = (node for node in reversed(self.session.nodes.values()) if node.role is not METADATA)
        return self.is_open_ended or any(node.flags & OVERFLOWED for node in islice(messages, 1))

    def summarise(self, source: Source) -> Summary:
        return summarise(self.session, source)

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        session, rules = self.session, self._rules
        if not live:
            session.finish()
        is_still_healthy = self._anomalies_when_healthy == session.anomalies and not (
            session.ended_mid_line or past.lost_messages
        )
        if quick and is_still_healthy and session.messages:
            return HEALTHY.under(self._hazard)
        is_unproven = session.header is None and not session.messages
        if is_unproven or session.version > NEWEST_VERSION:
            rules = [rule for rule in rules if rule in _COMMON_RULES]
        if session.lines_past_limits:
            rules = [rule for rule in rules if not rule.needs_every_line]
        conversation = Conversation(session, source, past, header_hints=self._header_hints, live=live)
        report = run_rules(rules, conversation)
        if report.issues and (logged := conversation.logged_refusal) is not None and not logged.refusal.is_cured:
            mark = SetField(logged.node, (RIFFD_TYPE,), {"cured": True})
            report = attribute_refusal(logged.refusal.text, report, rules, [mark])
        if is_unproven and (session.anomalies or session.nodes):
            return CheckReport(report.issues, foreign="it has neither pi's header nor any of its messages")
        self._anomalies_when_healthy = session.anomalies if report is HEALTHY else None
        self._hazard = hazard_in(session, source)
        report = report.under(self._hazard)
        return replace(report, unreadable_lines=session.unreadable_lines) if session.unreadable_lines else report

    def outline(self, source: Source) -> Outline:
        return outline_of(Conversation(self.session, source))

    def order(self, source: Source) -> LoadOrder:
        return order_of(self.session, source)

    def count_loaded(self, source: Source) -> int:
        return len(loaded_messages(self.session, source))

    def count_lost(self, earlier: "PiChecker") -> int:
        before, now = earlier.session, self.session
        if before.version == 1:  # pi assigns ids to the records when it first opens such a file.
            return max(0, before.messages - now.messages)
        return sum(node.role is not METADATA and node.id not in now.nodes for node in before.nodes.values())

    def splices(self, source: Source, edits: Iterable[Edit]) -> list[Splice]:
        return splices_for(self.session, source, edits)
