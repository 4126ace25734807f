"""Finds an API refusal that the client logged, and attributes it to the issues that explain it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from msgspec import structs

from riffd.agents.claude import content
from riffd.agents.claude.decoding import API_ERROR, RIFFD_KEY, SALVAGED, Node
from riffd.agents.claude.edits import SetValue
from riffd.base.source import Source
from riffd.transcript.issues import CheckReport, Issue, Rule, Severity
from riffd.transcript.refusals import REFUSING_STATUSES, quote_error
from riffd.transcript.values import Json, string_at, value_at

_STATUS = re.compile(r"\s*(?:API Error(?: \([^)]*\))?:?\s*)?([1-5]\d\d)\b")
# Clients reword some refusals, and older clients log only that wording.
_CLIENT_WORDING = re.compile(
    r"(prompt|input|conversation) (is )?too long|request[ _]too[ _]large|invalid_request_error|\b(image|PDF)\b",
    re.IGNORECASE,
)
_ACCOUNT = re.compile(
    r"credit balance|usage limit|extra usage|spend(ing)? limit|(organization|account) (has been|is) disabled"
    r"|consumer terms|only authorized for use|(invalid|unknown) model|model identifier is invalid",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Refusal:
    node: Node
    text: str
    """Everything that the client logged about the refusal."""
    is_cured: bool
    """Whether a repair has removed the cause, and no request has been made since."""

    @property
    def is_about_the_account(self) -> bool:
        return _ACCOUNT.search(self.text) is not None

    @property
    def quoted(self) -> str:
        """The API's own error message if the client kept it, or else the logged text, in quotation marks."""
        return quote_error(self.text)


def mark_cured(error: Node) -> SetValue:
    return SetValue(error, (RIFFD_KEY,), {"cured": True})


def final_refusal(source: Source, nodes: Sequence[Node]) -> Refusal | None:
    """Return the last refusal after the model's last response. A later error, such as an outage, does not hide it."""
    for node in takewhile(lambda node: not node.is_from_model, reversed(nodes)):
        # A compaction can preserve an error that the compaction itself resolved.
        if node.flags & API_ERROR and not (nodes[0].type == "system" and node.order < nodes[0].order):
            record = content.read(source, node)
            said = content.text_of(value_at(record, *content.CONTENT))
            details = string_at(record, "errorDetails") or ""
            if _is_refusal(record, said, details):
                return Refusal(node, f"{said} {details}".strip(), RIFFD_KEY in record)
    return None


def _is_refusal(record: Json, said: str, details: str) -> bool:
    """Distinguish a refusal from a rate limit, an overload, a failed sign-in or a network error."""
    if isinstance(status := record.get("apiErrorStatus"), int):
        return status in REFUSING_STATUSES
    if match := _STATUS.match(said) or _STATUS.match(details):
        return int(match[1]) in REFUSING_STATUSES
    return _CLIENT_WORDING.search(f"{said} {details}") is not None


def attribute_refusal(refusal: Refusal, report: CheckReport, rules: Sequence[Rule]) -> CheckReport:
    """Replace the generic refusal issue with the issues that explain it, and make their fixes mark it as cured."""
    general = {rule.name for rule in rules if rule.is_symptom}
    curing = {rule.name for rule in rules if rule.cures is not None and rule.cures.search(refusal.text)}
    # If a rule has several severities, its minor issues do not explain a refusal.
    multi_severity = {rule.name for rule in rules if len(rule.severities) > 1}
    causes = [
        i for i in report.issues if i.rule in curing and not (i.severity is Severity.MINOR and i.rule in multi_severity)
    ]
    if not causes:
        return report
    keys = {issue.key for issue in causes}
    to_mark = () if refusal.node.flags & SALVAGED else {report.fixes[key] for key in keys & report.fixes.keys()}
    marked = {fix: replace(fix, edits=(*fix.edits, mark_cured(refusal.node))) for fix in to_mark}

    def reworded(issue: Issue) -> Issue:
        said = f" The API said: {refusal.quoted}" if issue is causes[0] else ""
        return structs.replace(issue, severity=Severity.BLOCKS_RESUME, message=issue.message + said)

    return replace(
        report,
        issues=tuple(reworded(i) if i.key in keys else i for i in report.issues if i.rule not in general),
        fixes={key: marked.get(fix, fix) for key, fix in report.fixes.items()},
    )


def last_accepted(source: Source, chain: Sequence[Node]) -> Node | None:
    """Return the last record to keep so that the conversation holds only what the API accepted.

    The response to the last accepted request is kept too if it is a plain text answer.
    """
    last = next((node for node in reversed(chain) if node.is_from_model), None)
    if last is None or last.order < chain[0].order:
        return None
    response = [node for node in chain if node is last or (last.response and node.response == last.response)]
    kinds = {string_at(block, "type") for node in response for block in content.blocks(content.read(source, node))}
    if "text" in kinds and kinds <= {"text", "thinking", "redacted_thinking"}:
        return last
    return next((node for node in reversed(chain[: chain.index(response[0])]) if node.is_sent), None)
