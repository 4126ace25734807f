"""The rules and the checker of Gemini CLI."""

import os
from collections.abc import Sequence

from riffd.agents.gemini import rules
from riffd.agents.gemini.checker import GeminiChecker
from riffd.transcript import rules as common_rules
from riffd.transcript.checker import Checker, Format
from riffd.transcript.issues import Rule, rules_in


class GeminiFormat(Format):
    rules = rules_in(rules, common_rules)
    writes_before_a_prompt = True

    def checker(self, rules: Sequence[Rule]) -> Checker:
        return GeminiChecker(rules)

    def checker_at(self, path: str, rules: Sequence[Rule]) -> Checker:
        return GeminiChecker(rules, os.path.abspath(path))
