"""Checks a rollout in its Codex home: first its own bytes, then its database rows, parents and provider."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from riffd.agents.codex import databases, thread_names
from riffd.agents.codex.checker import CodexChecker
from riffd.agents.codex.home_context import RolloutLocation
from riffd.agents.codex.home_rules import stale_database
from riffd.agents.codex.rows import home_context_of
from riffd.base.source import Source
from riffd.transcript.issues import HEALTHY, CheckReport, Rule, run_rules
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory, Summary
from riffd.transcript.titles import as_title


class HomeChecker(CodexChecker):
    def __init__(self, rules: Sequence[Rule], path: str) -> None:
        self._location = RolloutLocation(path)
        super().__init__([rule for rule in rules if not rule.checks_external_state], self._location)
        self._home_rules = [rule for rule in rules if rule.checks_external_state]
        self._home_was_healthy = False

    def summarise(self, source: Source) -> Summary:
        summary, home, thread = super().summarise(source), self._location.home, self._location.thread_id
        name = as_title(thread_names.name_of(home, thread)) if home and thread else None
        return structs.replace(summary, title=name) if name else summary

    def check(
        self, source: Source, *, live: bool = False, past: ArchivedHistory = NO_HISTORY, quick: bool = False
    ) -> CheckReport:
        own = super().check(source, live=live, past=past, quick=quick)
        if (quick and self._home_was_healthy) or own.foreign or not self._home_rules:
            return own
        context = home_context_of(self._location, source)
        home = run_rules(self._home_rules, context) if context else HEALTHY
        if self._location.home and stale_database.RULE in self._home_rules:
            # The rollout itself may be healthy, so this is reported as a check that failed and not as an issue.
            unusable = databases.incompatibilities(self._location.home)
            home = replace(home, failures=(*home.failures, *unusable)) if unusable else home
        self._home_was_healthy = home is HEALTHY
        if self._home_was_healthy:
            return own
        # The home rules report every issue on line 1, so their issues come first.
        issues = (*home.issues, *own.issues)
        return replace(own, issues=issues, fixes=home.fixes | own.fixes, failures=home.failures + own.failures)
