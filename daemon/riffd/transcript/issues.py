"""Defines rules, their findings and issues, and the safety of a fix. It also loads and runs the rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from hashlib import sha256
from importlib import import_module
from inspect import getdoc, getmodule
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypedDict

from msgspec import UNSET, Struct, UnsetType, structs

Safety = Literal["safe", "unsafe"]


class Operation(TypedDict):
    """A fix, as the audit trail shows it. These fields are public."""

    rule: str
    line: int
    reason: str
    action: str


class Severity(StrEnum):
    BLOCKS_RESUME = "blocks_resume"
    LOSES_HISTORY = "loses_history"
    MINOR = "minor"


class Risk(StrEnum):
    """Why a fix is unsafe."""

    DISCARDS_CONTENT = "discards_content"
    INVALIDATES_THINKING = "invalidates_thinking"
    CARRIED_ON = "carried_on"
    """The fix brings back history that the session has been continuing without, or might have done without."""
    MAY_BE_REWIND = "may_be_rewind"
    OTHER_PROVIDER = "other_provider"
    OTHER_TURNS = "other_turns"
    UNKNOWN_FORMAT = "unknown_format"
    OTHER_SESSION = "other_session"

    @property
    def summary(self) -> str:
        return _RISK_SUMMARIES[self]


_RISK_SUMMARIES = {
    Risk.DISCARDS_CONTENT: "it takes real content out of the conversation",
    Risk.INVALIDATES_THINKING: "the current client copes without it, and it invalidates later signed thinking",
    Risk.CARRIED_ON: "the session has carried on without that history, and it may no longer fit in the context",
    Risk.MAY_BE_REWIND: "the user may have gone back on purpose, and it would bring back what they withdrew",
    Risk.OTHER_PROVIDER: "the conversation would go to another provider",
    Risk.OTHER_TURNS: "its parent may have gone on differently since, and it would inherit turns that it never had",
    Risk.UNKNOWN_FORMAT: "riffd does not fully know the file's format, so it may be healthy as it is",
    Risk.OTHER_SESSION: "the file holds more than one session, and a fix may merge them",
}


class Hazard(NamedTuple):
    """Evidence about a whole file that makes every fix of it unsafe."""

    risk: Risk
    reason: str
    """The risk's summary with the evidence for it. It holds no conversation text."""


@dataclass(frozen=True, eq=False, slots=True)
class Fix:
    """The edits that resolve a finding. Several findings may share one fix, which is then applied once."""

    summary: str
    edits: tuple[Any, ...]
    """Splices, or whatever else the agent's checker turns into splices."""
    risk: Risk | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    """What it is about, such as a uuid, or empty if a file has only one. It must not change if the line moves."""
    line: int
    message: str
    """The message holds no conversation text, since it goes to logs and the journal. It may quote the API."""
    fix: Fix | None = None
    severity: Severity | None = None
    """The default is the first of the rule's severities."""


class Issue(Struct, frozen=True):
    """A finding as it is reported and stored."""

    key: str
    rule: str
    severity: Severity
    line: int
    message: str
    fix: Safety | None = None
    fix_summary: str | None = None
    risk: Risk | None = None
    hazard: str | UnsetType = UNSET
    """The reason of the file's `Hazard`. If the file has none, the field is left out of the stored form."""

    @property
    def why_unsafe(self) -> str | None:
        own = self.risk.summary if self.risk else None
        if self.hazard is UNSET:
            return own
        return self.hazard if own is None or self.hazard.startswith(own) else f"{self.hazard}, and {own}"

    def under(self, hazard: Hazard) -> "Issue":
        """Return this issue as it applies in a file with the hazard. An already unsafe fix keeps its own risk."""
        if self.fix is None:
            return self
        return structs.replace(self, fix="unsafe", risk=self.risk or hazard.risk, hazard=hazard.reason)

    def operation(self, prefix: str = "") -> Operation:
        return {"rule": self.rule, "line": self.line, "reason": self.message, "action": f"{prefix}{self.fix_summary}"}


@dataclass(frozen=True, slots=True)
class Rule:
    """A check for one kind of damage. The docstring of the rule's module is its documentation."""

    name: str
    order: int
    """Fixes are applied in this order: first bytes and links (below 100), then ids, then content."""
    find: Callable[[Any], Iterable[Finding]]
    """This function takes the agent's own conversation object."""
    severities: tuple[Severity, ...]
    fix: str | None = None
    risks: tuple[Risk, ...] = ()
    needs_every_line: bool = True
    """Whether a line that riffd cannot read could change the rule's findings."""
    on_request: bool = False
    """Whether the rule runs only for `fix --duplicates`. Its findings are not issues otherwise."""
    cures: re.Pattern[str] | None = None
    """Matches the API errors that the rule's issues explain."""
    is_symptom: bool = False
    """Whether the rule reports an API refusal that no other rule explains. A repair is never blamed for one."""
    restores_history: bool = False
    """Whether the rule's fix brings back history that no rule has checked."""
    checks_external_state: bool = False
    """Whether the rule checks state outside the file.

    A repair is never blamed for such a rule's findings. A fix without edits is applied to that outside state.
    """

    @property
    def is_structural(self) -> bool:
        return self.order < 100

    @property
    def documentation(self) -> str:
        return getdoc(getmodule(self.find)) or ""

    @property
    def title(self) -> str:
        return self.documentation.partition("\n")[0]


def rules_in(*packages: ModuleType) -> tuple[Rule, ...]:
    """Load the `RULE` of each module, in fix order. A module whose name starts with an underscore is shared code."""
    names = (f"{p.__name__}.{m.name}" for p in packages for m in iter_modules(p.__path__) if not m.name.startswith("_"))
    return tuple(sorted((import_module(name).RULE for name in names), key=lambda rule: (rule.order, rule.name)))


@dataclass(frozen=True, slots=True)
class CheckReport:
    issues: tuple[Issue, ...] = ()
    """The issues, in line order."""
    fixes: dict[str, Fix] = field(default_factory=dict)
    """The fixes, by the key of the issue that each resolves."""
    failures: tuple[str, ...] = ()
    """The rules that raised an exception. They are skipped, and nothing in the file is fixed."""
    foreign: str | None = None
    """If the file is not a transcript, this says why."""
    unreadable_lines: int = 0
    hazard: Hazard | None = None
    """If there is a hazard, no issue has a safe fix, however the report was constructed."""
    is_obsolete: bool = False
    """Whether the file is `foreign` because of an old format, which riffd can read and current clients cannot."""

    def __post_init__(self) -> None:
        if self.hazard is not None:
            object.__setattr__(self, "issues", tuple(issue.under(self.hazard) for issue in self.issues))

    def under(self, hazard: Hazard | None) -> "CheckReport":
        return self if hazard is None else replace(self, hazard=hazard)


HEALTHY = CheckReport()


def run_rules(rules: Iterable[Rule], conversation: object) -> CheckReport:
    issues, fixes, failures = [], {}, []
    repeats: Counter[tuple[str, str]] = Counter()
    for rule in rules:
        try:
            findings = list(rule.find(conversation))
        except OSError:
            raise
        except Exception as error:
            failures.append(f"rule {rule.name} failed with {type(error).__name__}")
            continue
        for finding in findings:
            repeats[rule.name, finding.subject] += 1
            issues.append(_issue(rule, finding, repeats[rule.name, finding.subject]))
            if finding.fix is not None:
                fixes[issues[-1].key] = finding.fix
    if not issues and not failures:
        return HEALTHY
    return CheckReport(tuple(sorted(issues, key=lambda issue: issue.line)), fixes, tuple(failures))


def _issue(rule: Rule, finding: Finding, occurrence: int) -> Issue:
    fix = finding.fix
    return Issue(
        key=sha256(ascii((rule.name, str(finding.subject), occurrence)).encode()).hexdigest()[:16],
        rule=rule.name,
        severity=finding.severity or rule.severities[0],
        line=finding.line,
        message=finding.message,
        fix=None if fix is None else "unsafe" if fix.risk else "safe",
        fix_summary=fix.summary if fix else None,
        risk=fix.risk if fix else None,
    )
