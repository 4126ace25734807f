"""Plans a file's repair in memory, and verifies that it makes nothing worse. This module does no I/O."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.transcript.agent import Inspector
from riffd.transcript.issues import Hazard, Issue, Risk, Rule
from riffd.transcript.splices import Patched, Splice

Choice = Callable[[Issue], bool]


class NoSoundRepairError(RiffdError):
    """The fixes do not combine into a repair that riffd can verify as safe."""


@dataclass(frozen=True, slots=True)
class Plan:
    result: Patched
    fixed: tuple[Issue, ...]
    remaining: tuple[Issue, ...]
    foreign: str | None = None
    messages_back: int = 0
    """How many more of the transcript's own messages a resume loads."""

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(issue.rule for issue in self.fixed))


def safe_fixes(issue: Issue) -> bool:
    return issue.fix == "safe"


def all_fixes(issue: Issue) -> bool:
    return issue.fix is not None


@dataclass(frozen=True, slots=True)
class _PlanPass:
    """The result of one check of the file. It does not keep the checker, so that two are never in memory at once."""

    issues: tuple[Issue, ...]
    foreign: str | None
    unreadable_lines: int
    chosen: list[Issue]
    splices: list[Splice]
    loaded: int
    hazard: Hazard | None


def plan_repair(source: Source, inspector: Inspector, choose: Choice = safe_fixes) -> Plan:
    """Apply the chosen fixes, checking the whole result after each pass, until none is left."""
    result, fixed = Patched(source), dict[str, Issue]()
    first = latest = _run_pass(result, inspector, choose, is_first=True)
    most_loaded = 0
    # Each pass applies one rule's fixes. A rule gets another pass only if a later fix has made new work for it.
    for _ in range(3 * len(inspector.rules) + 1):
        most_loaded = max(most_loaded, latest.loaded)
        if not latest.splices:
            outside = {rule.name for rule in inspector.rules if rule.checks_external_state}
            fixed.update(unspliced := {issue.key: issue for issue in latest.chosen if issue.rule in outside})
            break
        result = result.then(latest.splices)
        fixed.update({issue.key: issue for issue in latest.chosen})
        latest = _run_pass(result, inspector, choose, is_first=False)
        if latest.unreadable_lines > first.unreadable_lines:  # The next pass would remove what this one wrote.
            raise NoSoundRepairError("a fix would write an unreadable line, so it was left as it is")
        # Damage such as a torn header can hide a hazard until it is repaired.
        if (hazard := latest.hazard) and not all(choose(issue.under(hazard)) for issue in fixed.values()):
            raise NoSoundRepairError(f"{hazard.reason}; `riffd fix --unsafe` repairs it all the same")
    else:
        raise NoSoundRepairError("its fixes keep making work for each other, so it was left as it is")
    _refuse_if_worse(first, latest, list(fixed.values()), inspector.rules)
    # Passes shift the line numbers, and the journal refers to the original file.
    lines = {issue.key: issue for issue in first.issues}
    as_found = (lines[key] if key in lines and lines[key].fix else issue for key, issue in fixed.items())
    in_order = sorted((replace(i, line=lines.get(i.key, i).line) for i in as_found), key=lambda issue: issue.line)
    remaining = tuple(issue for issue in latest.issues if issue.key not in unspliced)
    return Plan(result, tuple(in_order), remaining, latest.foreign, most_loaded - first.loaded)


def extend_plan(plan: Plan, source: Source, inspector: Inspector) -> Plan | None:
    """Reuse a plan for a source that has gained lines but no message. Return None unless a check confirms it."""
    result = Patched(source, plan.result.splices)
    if source.size > plan.result.base.size:
        if not plan.result.splices or plan.result.splices[-1].offset == plan.result.base.size:
            return None  # The lines that the plan appends have to stay last.
        report = inspector.read(result).check(result)
        if report.failures or report.foreign or report.hazard or report.issues != plan.remaining:
            return None
    return Plan(result, plan.fixed, plan.remaining, plan.foreign, plan.messages_back)


def _run_pass(source: Source, inspector: Inspector, choose: Choice, *, is_first: bool) -> _PlanPass:
    """Choose the fixes of the first rule that has any. The first and the last pass also count the loaded messages."""
    checker = inspector.read(source)
    report = checker.check(source)
    if report.failures:
        raise NoSoundRepairError(f"{report.failures[0]}, so it was left as it is")
    fixable = [issue for issue in report.issues if issue.key in report.fixes and choose(issue)]
    with_fixes = {issue.rule for issue in fixable}
    rule = next((rule for rule in inspector.rules if rule.name in with_fixes), None)
    chosen = [issue for issue in fixable if rule and issue.rule == rule.name]
    fixes = dict.fromkeys(report.fixes[issue.key] for issue in chosen)
    splices = checker.splices(source, (edit for fix in fixes for edit in fix.edits))
    is_counted = is_first == bool(splices) or (rule is not None and rule.on_request)
    loaded = checker.count_loaded(source) if is_counted else 0
    return _PlanPass(report.issues, report.foreign, report.unreadable_lines, chosen, splices, loaded, report.hazard)


def _refuse_if_worse(before: _PlanPass, after: _PlanPass, fixed: list[Issue], rules: Sequence[Rule]) -> None:
    if fixed and after.foreign:
        raise NoSoundRepairError("a repair would leave no record in it, so it was left as it is")
    symptoms = {rule.name for rule in rules if rule.is_symptom or rule.checks_external_state}
    uncovering = {rule.name for rule in rules if rule.restores_history}
    added = Counter(i.rule for i in after.issues if i.rule not in symptoms) - Counter(i.rule for i in before.issues)
    # History that an unsafe fix brings back, or that was behind a compaction, was never checked and may have issues.
    brought_back = any(i.risk in (Risk.CARRIED_ON, Risk.MAY_BE_REWIND) or i.rule in uncovering for i in fixed)
    if added and not brought_back:
        raise NoSoundRepairError(f"a repair would add an issue ({', '.join(added)}), so it was left as it is")
