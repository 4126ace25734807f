"""What every agent needs to report an API refusal: how to recognise and quote one, and which issues explain it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from riffd.base.text import encodable, one_line_preview, printable
from riffd.transcript.issues import CheckReport, Finding, Issue, Rule, Severity
from riffd.transcript.values import JSON_DECODER, string_at

REFUSING_STATUSES = (400, 413, 422)
TOO_LONG = re.compile(
    r"(prompt|input|conversation) (is )?too long|exceeds? (the )?(available |remaining )?context (limit|window|size)"
    r"|maximum (context|prompt) length|context[_ ](length|window)[_ ]exceed|input token count.{0,40}exceeds"
    r"|prompt token count of \d+ exceeds|exceeded model token limit|reduce the length of the messages"
    r"|out of room in the model.s context",
    re.IGNORECASE,
)
"""Matches the errors of many providers for a request that does not fit in the model's context."""

UNPAIRED = re.compile(
    r"ids were found without|tool use concurrency|unexpected .?tool_use_id|orphaned tool_result"
    r"|No tool (call|output) found|tool_call_id|role .?tool.? must|function (response|call) (parts|turn)"
)
"""Matches the errors for a call without a result or a result without a call, which have many possible causes."""

# Some APIs answer these with the status 400 too.
_NOT_THE_TRANSCRIPT = re.compile(
    r"credit balance|usage limit|extra usage|spend(ing)? limit|(organization|account) (has been|is) disabled"
    r"|consumer terms|only authorized for use|(invalid|unknown) model|model identifier is invalid|not a valid model"
    r"|model is not supported|model_not_(found|supported)|api[ _]key|quota|billing|rate[ _]limit"
    r"|insufficient (balance|credit)"
    r"|location is not supported|FAILED_PRECONDITION|unsupported[ _](parameter|value)|invalid schema|\btools[.\[]\d",
    re.IGNORECASE,
)
USAGE_LIMIT = re.compile(
    r"(usage|session|weekly|daily|spend(ing)?) limit|hit your .{0,20}limit|limit reached|extra usage|credit balance"
    r"|quota|insufficient (balance|credit)|RESOURCE_EXHAUSTED|exhausted your|rate[ _]limit",
    re.IGNORECASE,
)
"""Matches the errors after which another agent can help, because it has another account."""
_STATUS = re.compile(
    r"""(?:\A\W*(?:API Error:\s*)?|\bstatus(?: code)?:? |\berror \(|\bHTTP |code\\*":\s*)([45]\d\d)\b""", re.IGNORECASE
)
_REFUSING_WORDS = re.compile(
    r"invalid_request_error|invalid[_ ]argument|\bBad Request|Validation ?(Exception|error)|too[ _]large"
    r"|payload size exceeds|image is not valid|process input image|function (response|call) (parts|turn)"
    r"|thought[ _]signature|name cannot be empty|must not be empty|\bcontents\[\d+\]|\binput\[\d+\]",
    re.IGNORECASE,
)
_QUOTED_CHARACTERS = 300
_NESTED_ERRORS = 3


class Refusal(NamedTuple):
    line: int
    text: str
    """Everything that the client logged about the refusal."""
    is_cured: bool
    """Whether a repair has removed the cause, and no request has been made since."""
    follows_repair: bool = False
    """Whether an earlier refusal was marked as cured, and the model has not answered since."""

    @property
    def quoted(self) -> str:
        return quote_error(self.text)


def is_refusal(error: str) -> bool:
    """Whether an error says that the API does not take the conversation.

    A rate limit, an outage, and an error about the account or the settings are not refusals.
    """
    if _NOT_THE_TRANSCRIPT.search(error):
        return False
    status = int(match[1]) if (match := _STATUS.search(error)) else None
    if TOO_LONG.search(error):  # Some gateways give this error the status 500.
        return status != 429
    return status in REFUSING_STATUSES if status else _REFUSING_WORDS.search(error) is not None


def quote_error(error: str) -> str:
    """Return the API's own message if the client kept it, or else the logged text, in quotation marks."""
    for _ in range(_NESTED_ERRORS):
        with suppress(ValueError, RecursionError):
            body, _ = JSON_DECODER.raw_decode(error, error.index("{"))
            error = string_at(body, "error", "message") or string_at(body, "message") or error
    return f"“{printable(encodable(one_line_preview(error, _QUOTED_CHARACTERS)))}”"


def unexplained(refusal: Refusal | None) -> list[Finding]:
    """Return the finding of an agent's `refused-request` rule."""
    if refusal is None or refusal.is_cured:
        return []
    return [Finding("", refusal.line, f"The API refused the last request: {refusal.quoted}")]


def attribute_refusal(error: str, report: CheckReport, rules: Sequence[Rule], mark: Sequence[object]) -> CheckReport:
    """Replace the generic refusal issue with the issues that explain it.

    Their fixes gain the edits in `mark`, which record that the error is cured.
    """
    general = {rule.name for rule in rules if rule.is_symptom}
    curing = {rule.name for rule in rules if rule.cures is not None and rule.cures.search(error)}
    # Lost history explains only the error for a call or a result that has lost its partner.
    severities = (Severity.BLOCKS_RESUME, *([Severity.LOSES_HISTORY] if UNPAIRED.search(error) else ()))
    causes = [issue for issue in report.issues if issue.rule in curing and issue.severity in severities]
    if not causes:
        return report
    fixes = {report.fixes[issue.key] for issue in causes if issue.key in report.fixes}
    marked = {fix: replace(fix, edits=(*fix.edits, *mark)) for fix in fixes}

    def reworded(issue: Issue) -> Issue:
        if issue is not causes[0]:
            return issue
        message = f"{issue.message} The API said: {quote_error(error)}"
        return structs.replace(issue, severity=Severity.BLOCKS_RESUME, message=message)

    return replace(
        report,
        issues=tuple(reworded(issue) for issue in report.issues if issue.rule not in general),
        fixes={key: marked.get(fix, fix) for key, fix in report.fixes.items()},
    )
