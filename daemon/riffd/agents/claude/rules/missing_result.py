"""A call has no result, usually because the client was killed while the tool ran.

Clients drop the call, so the agent does not know that it may have run. The fix adds a result which says that the
outcome is unknown and that riffd wrote it. A call that is still running, or that a hook deferred, is not an issue.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.pairing import PairedCall, Round
from riffd.agents.claude.rules._logged_error import risk_to_thinking
from riffd.agents.claude.rules._result_placement import add_to_round, result_record
from riffd.agents.claude.rules.duplicate_response import is_copy
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import Json

_NAME = "missing-result"
_ERROR = re.compile(r"ids were found without|tool use concurrency")
# The note must never say "failed" or "cancelled", or an agent would repeat the call's side effects.
UNKNOWN_OUTCOME = (
    "[riffd: the transcript holds no result for this call, so its outcome is unknown. It may have run in full, "
    "in part or not at all. Check its effects before you repeat it. riffd wrote this note, not the tool.]"
)


def find(conversation: Conversation) -> Iterator[Finding]:
    for round_, calls in _unanswered(conversation).items():
        records = [result_record(conversation, call, _unknown_outcome(call), _NAME) for call in calls]
        risk = risk_to_thinking(conversation, conversation.nodes[round_.end], _ERROR)
        edits = tuple(add_to_round(conversation, round_, records))
        fix = Fix("add a result which says that the outcome is unknown", edits, risk)
        for call in calls:
            yield Finding(call.id, call.node.line, f"Call {shown(call.id)} has no result.", fix)


def _unanswered(conversation: Conversation) -> dict[Round, list[PairedCall]]:
    calls = [call for call in conversation.suspect_pairing.calls if not call.results]
    if not calls:
        return {}
    # If a call is recorded twice, only one copy is kept, and it gets the result of either copy.
    copies = [
        call for call in conversation.suspect_pairing.calls if call.first is not None and is_copy(conversation, call)
    ]
    exempt = {*copies, *(copy.first for copy in copies if copy.results)}
    exempt.update(conversation.running_calls if conversation.live else ())
    deferred = {call.round for call in calls if call.id in conversation.session.deferred_calls}
    rounds: dict[Round, list[PairedCall]] = {}
    for call in calls:
        if call not in exempt and call.round not in deferred:
            rounds.setdefault(call.round, []).append(call)
    return rounds


def _unknown_outcome(call: PairedCall) -> Json:
    return {"type": "tool_result", "tool_use_id": call.id, "is_error": True, "content": UNKNOWN_OUTCOME}


RULE = Rule(
    _NAME, 220, find, (Severity.MINOR,), "Add a result of unknown outcome", (Risk.INVALIDATES_THINKING,), cures=_ERROR
)
