"""The rules and the checker of Claude Code."""

from collections.abc import Sequence

from riffd.agents.claude import rules
from riffd.agents.claude.checker import ClaudeChecker
from riffd.transcript import rules as common_rules
from riffd.transcript.checker import Checker, Format
from riffd.transcript.issues import Rule, rules_in


class ClaudeFormat(Format):
    rules = rules_in(rules, common_rules)

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return ClaudeChecker(rules)
