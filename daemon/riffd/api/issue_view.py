"""Converts an issue for results. It is separate from `api/sessions.py`, so that `scan` need not import that."""

from riffd.agents import agent_of
from riffd.api.results import IssueView
from riffd.transcript.issues import Issue


def issue_view(path: str, issue: Issue) -> IssueView:
    return {
        "agent": agent_of(path).name,
        "path": path,
        "line": issue.line,
        "rule": issue.rule,
        "severity": issue.severity.value,
        "fix": issue.fix,
        "message": issue.message,
        "fix_summary": issue.fix_summary,
        "risk": issue.risk,
        "risk_summary": issue.why_unsafe,
    }
