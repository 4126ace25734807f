"""The rules and the checker of Codex."""

from collections.abc import Sequence

from riffd.agents.codex import home_rules, rules
from riffd.agents.codex.checker import CodexChecker
from riffd.agents.codex.home_checker import HomeChecker
from riffd.transcript import rules as common_rules
from riffd.transcript.checker import Checker, Format
from riffd.transcript.issues import Rule, rules_in


class CodexFormat(Format):
    rules = rules_in(rules, home_rules, common_rules)

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return CodexChecker([rule for rule in rules if not rule.checks_external_state])

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        return HomeChecker(rules, path)
