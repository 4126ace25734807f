"""The planner refuses a repair that would make things worse, even if a faulty rule asks for it."""

import pytest

from riffd.base.source import BytesSource
from riffd.editing.plan import NoSoundRepairError, plan_repair
from riffd.transcript.agent import Inspector
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice
from tests.builder import broken_chain, turns
from tests.judging import CLAUDE, INSPECTOR

HEALTHY = bytes(turns())


def plan_with(find, data):
    rules = (Rule("faulty", 0, find, (Severity.MINOR,)), *INSPECTOR.rules)
    return plan_repair(BytesSource(data), Inspector(CLAUDE, rules))


@pytest.mark.parametrize(
    ("splice", "reason"),
    [
        (Splice(len(HEALTHY) - 40, 39, b""), "would write an unreadable line"),
        (Splice(0, len(HEALTHY), b"plain text\n"), "would leave no record"),
    ],
    ids=["tears a line", "replaces every record"],
)
def test_a_fix_that_destroys_content_is_refused(splice, reason):
    def find(conversation):
        if conversation.source.size == len(HEALTHY):
            yield Finding("", 1, "", Fix("", (splice,)))

    with pytest.raises(NoSoundRepairError, match=reason):
        plan_with(find, HEALTHY)


def test_nothing_is_repaired_if_a_rule_could_not_check_the_file():
    with pytest.raises(NoSoundRepairError, match="rule faulty failed"):
        plan_with(lambda _: 1 / 0, bytes(broken_chain()))
