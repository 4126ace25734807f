"""Each rule's fixture, and what is made from the rules: `make generated` writes the snapshots and RULES_PAGE."""

import gzip
import re

from riffd.agents import AGENTS, all_rules
from riffd.base.source import BytesSource
from riffd.editing.diff import unified_diff
from riffd.editing.plan import all_fixes, plan_repair
from riffd.transcript.agent import Inspector
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory
from tests.home import FIXTURES, ROOT

CASES = {
    f"{agent.name}/{rule.name}": (agent, rule)
    for agent in AGENTS
    for rule in agent.format.rules
    if not rule.checks_external_state
}
RULES_PAGE = ROOT / "docs/reference/rules.md"


def path_of(agent, rule, suffix):
    return FIXTURES / "rules" / agent / f"{rule.removeprefix(f'{agent}-').replace('-', '_')}{suffix}"


def fixture_of(agent, rule):
    packed = path_of(agent, rule, ".jsonl.gz")
    return gzip.decompress(packed.read_bytes()) if packed.exists() else path_of(agent, rule, ".jsonl").read_bytes()


def inspector_for(agent, rule):
    return Inspector(agent, [each for each in agent.format.rules if each is rule or not each.on_request])


def issues_of(agent, rule, data):
    """A fixture may have an `.archived.jsonl` beside it: what the archive holds of it."""
    inspector, source, past = inspector_for(agent, rule), BytesSource(data), NO_HISTORY
    checker = inspector.read(source)
    if (archived := path_of(agent.name, rule.name, ".archived.jsonl")).exists():
        past = ArchivedHistory(True, checker.count_lost(inspector.read(BytesSource(archived.read_bytes()))), 1)
    report = checker.check(source, past=past)
    assert not report.failures
    return report.issues


def repaired(agent, rule, data):
    return plan_repair(BytesSource(data), inspector_for(agent, rule), all_fixes).result


def snapshot_of(agent, rule):
    data = fixture_of(agent.name, rule.name)
    issues = [
        f"{i.line}: {i.rule} ({i.severity}): {i.message} [{i.fix}: {i.fix_summary}]"
        for i in issues_of(agent, rule, data)
    ]
    return "\n".join([*issues, *unified_diff(rule.name, repaired(agent, rule, data)), ""])


def rules_page():
    def quoted(words):
        return ", ".join(f"`{word}`" for word in words)

    rows = "".join(
        f"| `{rule.name}` | {rule.title} | {quoted(rule.severities)} | {rule.fix or 'None'} | "
        f"{quoted(rule.risks) or ('Never' if rule.fix else '')} |\n"
        for rule in all_rules()
    )
    return re.sub(r"(?m)(^\| Rule \| Finds.*\n.*\n)(\|.*\n)*", lambda match: match[1] + rows, RULES_PAGE.read_text())


if __name__ == "__main__":
    RULES_PAGE.write_text(rules_page())
    for agent, rule in CASES.values():
        path_of(agent.name, rule.name, ".snapshot").write_text(snapshot_of(agent, rule))
