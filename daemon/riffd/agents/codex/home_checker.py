"""Checks a rollout where it lies: its own bytes, and then whether what is around it still leads to it."""

from collections.abc import Sequence
from dataclasses import replace

from riffd.agents.codex import databases
from riffd.agents.codex.checker import CodexChecker
from riffd.agents.codex.home_rules import stale_database
from riffd.agents.codex.outside import Outside
from riffd.agents.codex.rows import surroundings_of
from riffd.base.source import Source
from riffd.transcript.issues import HEALTHY, CheckReport, Rule, run_rules
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory


class HomeChecker(CodexChecker):
    def __init__(self, rules: Sequence[Rule], path: str) -> None:
        self._outside = Outside(path)
        super().__init__([rule for rule in rules if not rule.looks_outside], self._outside)
        self._home_rules = [rule for rule in rules if rule.looks_outside]
        self._was_in_order = False

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        own = super().check(source, live=live, past=past, quick=quick)
        if (quick and self._was_in_order) or own.foreign or not self._home_rules:
            return own
        around = surroundings_of(self._outside, source)
        home = run_rules(self._home_rules, around) if around else HEALTHY
        if self._outside.home and stale_database.RULE in self._home_rules:
            # The rollout itself may be healthy, so this is reported as a check that failed and not as an issue.
            unusable = databases.incompatibilities(self._outside.home)
            home = replace(home, failures=(*home.failures, *unusable)) if unusable else home
        self._was_in_order = home is HEALTHY
        if self._was_in_order:
            return own
        issues = (*home.issues, *own.issues)  # Those are all on the first line.
        return replace(own, issues=issues, fixes=home.fixes | own.fixes, failures=home.failures + own.failures)
