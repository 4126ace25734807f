"""Runs the rules over a session as it grows."""

from collections.abc import Iterable, Sequence

from riffd.agents.gemini import layout
from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import ERROR, PROMPT, SENT
from riffd.agents.gemini.edits import Edit, splices_for
from riffd.agents.gemini.hazards import hazard_in
from riffd.agents.gemini.log import OperationLog
from riffd.agents.gemini.outline import outline_of, positions_of, summarise
from riffd.agents.gemini.refusals import final_refusal, mark_cured
from riffd.base.source import Source
from riffd.transcript.issues import HEALTHY, CheckReport, Hazard, Rule, run_rules
from riffd.transcript.line_reader import LineChecker
from riffd.transcript.outline import LoadOrder, Outline
from riffd.transcript.refusals import attribute_refusal
from riffd.transcript.splices import Splice
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary


class GeminiChecker(LineChecker):
    def __init__(self, rules: Sequence[Rule], path: str | None = None) -> None:
        self.log = OperationLog()
        super().__init__(self.log)
        self._rules = rules
        self._path = path
        self._healthy_at: tuple[int, int] | None = None
        """The log's `anomalies` and `resumed_at` at the last check, if that check found nothing."""
        self._hazard: Hazard | None = None

    @property
    def is_open_ended(self) -> bool:
        log = self.log
        return log.has_partial_line or log.is_compressing or (log.splitter is not None and not log.splitter.is_closed)

    @property
    def awaits_client(self) -> bool:
        return self.is_open_ended or bool(self._path and layout.files_with_same_short_id(self._path))

    def summarise(self, source: Source) -> Summary:
        return summarise(Conversation(self.log, source, self._path))

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        log = self.log
        if not live:
            log.finish()
        if quick and self._healthy_at == (log.anomalies, log.resumed_at) and not past.lost_messages:
            return HEALTHY.under(self._hazard)
        conversation = Conversation(log, source, self._path, live, past)
        if (foreign := _foreign_reason(conversation)) is not None:
            is_emptied = past.held_messages and not conversation.messages
            lost = run_rules(self._rules if is_emptied else (), Conversation(OperationLog(), source, past=past))
            return CheckReport(lost.issues, foreign=foreign)
        rules = (rule for rule in self._rules if conversation.is_understood or not rule.needs_every_line)
        report = run_rules(rules, conversation)
        if report.issues and (logged := final_refusal(conversation)) is not None and not logged.refusal.is_cured:
            report = attribute_refusal(logged.refusal.text, report, self._rules, mark_cured(conversation, logged.node))
        is_settled = report is HEALTHY and conversation.is_readable and conversation.messages
        self._healthy_at = (log.anomalies, log.resumed_at) if is_settled else None
        self._hazard = hazard_in(conversation)
        return report.under(self._hazard)

    def outline(self, source: Source) -> Outline:
        return outline_of(Conversation(self.log, source))

    def order(self, source: Source) -> LoadOrder:
        return LoadOrder(*positions_of(Conversation(self.log, source)), ())

    def count_loaded(self, source: Source) -> int:
        is_readable = Conversation(self.log, source).is_readable
        return sum(bool(node.flags & SENT) for node in self.log.current.values()) if is_readable else 0

    def count_lost(self, earlier: "GeminiChecker") -> int:
        """A log keeps even withdrawn messages.

        A document does not, so there a loss counts only if the file was torn.
        """
        if (document := self.log.splitter) is not None and document.is_closed and not document.was_closed_by_riffd:
            return 0
        return sum(
            bool(node.flags & (SENT | PROMPT)) and node.id not in self.log.seen for node in earlier.log.current.values()
        )

    def splices(self, source: Source, edits: Iterable[Edit]) -> list[Splice]:
        return splices_for(self.log, source, edits)


def _foreign_reason(conversation: Conversation) -> str | None:
    """Say why the file is not Gemini CLI's. A header, or a message with the usual fields, proves that it is."""
    log, metadata = conversation.log, conversation.metadata
    if (metadata.session_id and metadata.project_hash) or not (log.seen or log.bad_lines or log.lines > 1):
        return None
    messages = (conversation.read(node) for node in log.seen.values() if node.flags & ~ERROR)
    hidden = (piece.value for corrupt_line in conversation.corrupt_lines for piece in corrupt_line.whole)
    if any("timestamp" in each and "content" in each for found in (messages, hidden) for each in found):
        return None
    if conversation.live and not log.seen and log.splitter is not None:
        return None
    return "it holds neither the header nor a message of Gemini CLI"
