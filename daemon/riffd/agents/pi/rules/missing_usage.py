"""A response has no token usage, as in a session that another tool converted.

pi crashes on it: at the next prompt if it is the last response, and otherwise when the terminal's footer adds up the
session's cost. The fix adds the missing counts as zero.
"""

from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField
from riffd.agents.pi.nodes import NO_USAGE
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import value_at

_COUNTS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.flagged(NO_USAGE):
        known = known if isinstance(known := value_at(conversation.read(node), "message", "usage"), dict) else {}
        usage = {**_COUNTS, "totalTokens": 0, **known, "cost": {**_COUNTS, "total": 0}}
        fix = Fix("add the missing counts as zero", (SetField(node, ("message", "usage"), usage),))
        yield Finding(node.id, node.line, "The response lacks its usage, and pi crashes on it.", fix)


RULE = Rule("pi-missing-usage", 130, find, (Severity.BLOCKS_RESUME,), "Add the missing counts as zero")
