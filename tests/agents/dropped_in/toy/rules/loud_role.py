"""A role is in capitals, so the client skips its message."""

from riffd.base.source import lines
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice


def find(source):
    for number, (offset, line) in enumerate(lines(source), 1):
        if line.startswith(b"USER: "):
            yield Finding(
                str(number), number, "The role is in capitals.", Fix("lower it", (Splice(offset, 4, b"user"),))
            )


RULE = Rule("loud-role", 10, find, (Severity.LOSES_HISTORY,), "Lower it")
