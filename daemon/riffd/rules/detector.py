"""Runs the rules over a session as it grows. `scan`, `fix` and the daemon all come through here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256

from riffd.rules import emptied_transcript
from riffd.rules.registry import RULES
from riffd.rules.rule import Finding, Fix, Issue, Rule
from riffd.transcript.conversation import Conversation
from riffd.transcript.foreign import why_foreign
from riffd.transcript.past import NO_PAST, Past
from riffd.transcript.session import Session
from riffd.transcript.source import Source, chunks


@dataclass(frozen=True, slots=True)
class Report:
    issues: tuple[Issue, ...] = ()
    """By line."""
    fixes: dict[str, Fix] = field(default_factory=dict)
    """By the key of the issue that each removes."""
    failures: tuple[str, ...] = ()
    """Rules that raised. They are skipped, and nothing in the file is fixed."""
    foreign: str | None = None
    """Why the file is no transcript."""


_HEALTHY = Report()


class Detector:
    def __init__(self, rules: Sequence[Rule] = RULES) -> None:
        self.session = Session()
        self._rules = rules
        self._report = _HEALTHY

    @property
    def awaits_client(self) -> bool:
        """Whether the end of the transcript reads differently once its client has gone."""
        session = self.session
        return session.has_partial_line or bool(session.rhythm.pending) or session.rhythm.disturbed

    def check(self, source: Source, *, live: bool = False, past: Past = NO_PAST) -> Report:
        """Report on what has been fed, which `source` must hold."""
        session, held_messages = self.session, past.held_messages and not self.session.messages
        if not live:
            session.finish()
        if (foreign := why_foreign(session, source)) is not None and not (held_messages and not session.bad_lines):
            # Nothing in it is fixed, but a transcript that has turned into this has lost its messages.
            rules = [rule for rule in self._rules if held_messages and rule is emptied_transcript.RULE]
            lost = judge(Conversation(Session(), source, past=past), rules)
            return Report(lost.issues, foreign=foreign)
        rhythm = session.rhythm
        if (
            past.lost_messages
            or rhythm.disturbed
            or (rhythm.pending and not live)
            or not session.messages
            or self._report is not _HEALTHY
        ):
            conversation = Conversation(session, source, live=live, past=past)
            self._report = judge(conversation, self._rules)
            rhythm.settle(conversation.leaf, (call.id for call in conversation.running_calls))
        return self._report


def detect(source: Source, rules: Sequence[Rule] = RULES) -> Detector:
    detector = Detector(rules)
    for data in chunks(source):
        detector.session.feed(data)
    return detector


def judge(conversation: Conversation, rules: Sequence[Rule] = RULES) -> Report:
    issues, fixes, failures = [], {}, []
    repeats: Counter[tuple[str, str]] = Counter()
    blind = conversation.session.has_line_past_limits
    for rule in rules:
        try:
            findings = [] if blind and rule.needs_every_line else list(rule.find(conversation))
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
        return _HEALTHY
    return Report(tuple(sorted(issues, key=lambda issue: issue.line)), fixes, tuple(failures))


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
