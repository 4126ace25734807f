"""The rules and the checker of pi."""

from collections.abc import Sequence
from functools import partial

from riffd.agents.pi import layout, rules
from riffd.agents.pi.checker import PiChecker
from riffd.transcript import rules as common_rules
from riffd.transcript.checker import Checker, Format
from riffd.transcript.issues import Rule, rules_in


class PiFormat(Format):
    rules = rules_in(rules, common_rules)

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return PiChecker(rules)

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        return PiChecker(rules, partial(layout.header_for, path))
