"""Keeps the edits that no rule asks for, such as a new date or folder, out of files in an unknown format."""

from riffd.base.source import Source
from riffd.transcript.agent import Agent, Inspector
from riffd.transcript.issues import Risk


def is_unknown_format(agent: Agent, source: Source) -> bool:
    """This reads the whole transcript, so call it only when there is an edit to make."""
    report = Inspector(agent, ()).read(source).check(source)
    return report.foreign is not None or (report.hazard is not None and report.hazard.risk is Risk.UNKNOWN_FORMAT)
