"""The JSON message that tells the model about a repeated read. Its fields are public."""

from riffd.base.text import counted
from riffd.features.reads.history import RepeatedRead
from riffd.transcript.lookups import REUSE
from riffd.transcript.values import serialise


def signal(repeat: RepeatedRead, session_total: int) -> str:
    call = repeat.attempt.call
    return serialise(
        {
            "duplicate_detected": True,
            "tool_name": call.tool,
            "file_path": call.path,
            "pattern": call.pattern,
            "previous_call": {
                "message_number": repeat.previous.number,
                "time_ago_seconds": round(repeat.seconds),
                "time_ago_human": _ago(round(repeat.seconds)),
            },
            "analysis": {
                "is_legitimate": not repeat.is_waste,
                "false_positive": not repeat.is_waste,
                "reason_ignored": repeat.reason,
            },
            "token_impact": {
                "estimated_waste_this_call": repeat.tokens,
                "session_total_waste": session_total,
                "potential_savings": repeat.tokens,
            },
            "actionable_suggestion": REUSE if repeat.is_waste else "PROCEED_AS_PLANNED",
            "signature": call.signature,
        }
    )


def _ago(seconds: int) -> str:
    unit, size = ("hour", 3600) if seconds >= 3600 else ("minute", 60) if seconds >= 60 else ("second", 1)
    return f"{counted(seconds // size, unit)} ago"
