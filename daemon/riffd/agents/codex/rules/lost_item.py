"""A prompt, an answer, a call or an output is torn or missing, although the client displayed it.

The model no longer gets it. The client sends "aborted" for a missing output, and drops an output that has no call. The
fix rebuilds the item from the displayed event. It goes in the torn line if there is room. If not, a paginated file gets
a compaction that gives the whole history again, so that no byte moves. A torn item that no event repeats is only
reported, and torn reasoning is a minor issue. A call that a kill left without output is not an issue.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import OUTPUTS
from riffd.agents.codex.edits import AppendRecord, record_of, replace_in_place
from riffd.agents.codex.rules._lost_items import LostItem, LostItemFinder
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice
from riffd.transcript.values import serialise

_MAX_RESTATED_BYTES = 16 << 20
_LONGEST_OUTPUT = 64 << 10
"""The client shortens a longer output as it loads it, but not one that is in a compaction."""


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.rollout.is_clean or not conversation.entries:
        return
    losses = sorted(LostItemFinder(conversation), key=lambda loss: loss.before)
    fix = _fix(conversation, [loss for loss in losses if loss.item])
    for loss in losses:
        line = loss.fragment.line if loss.fragment else loss.line
        if loss.what == "reasoning":
            message = "A torn line held reasoning, whose encrypted form cannot be rebuilt."
            yield Finding("torn", line, message, severity=Severity.MINOR)
        elif loss.item is None:
            article = "an" if loss.what == "output" else "a"
            yield Finding(
                "torn", line, f"A torn line held {article} {loss.what}, and nothing else in the file repeats it."
            )
        else:
            yield Finding(loss.what, line, f"The {loss.what} is {'torn' if loss.fragment else 'missing'}.", fix)


def _fix(conversation: Conversation, losses: list[LostItem]) -> Fix:
    splices = [_in_place(conversation, loss) for loss in losses]
    if all(len(splice.data) == splice.size for splice in splices) or not _can_restate_history(conversation):
        return Fix("rebuild the item", tuple(splices))
    placed = [((loss.fragment.offset if loss.fragment else loss.before), loss.item) for loss in losses]
    placed += [(item.span.offset, conversation.content(item)) for item in conversation.items]
    history = [item for _, item in sorted(placed, key=lambda each: each[0])]
    payload = serialise({"message": "", "replacement_history": history})
    return Fix("append the history with the item rebuilt", (AppendRecord({"made": "history"}, "compacted", payload),))


def _in_place(conversation: Conversation, loss: LostItem) -> Splice:
    """The rebuilt record gets no ordinal, because only the file's last record needs one."""
    time = next((e.timestamp for e in reversed(conversation.entries) if e.span.offset <= loss.before), "")
    line = record_of(time, None, "response_item", serialise(loss.item), {"made": loss.what})
    return (
        replace_in_place(conversation, loss.fragment, [line]) if loss.fragment else Splice(loss.before, 0, line + b"\n")
    )


def _can_restate_history(conversation: Conversation) -> bool:
    """Return whether a new compaction can hold the whole history.

    It cannot for a fork, whose history is partly in another file.
    """
    own = [item for item in conversation.items if not item.is_from_compaction]
    return (
        conversation.is_paginated
        and not (conversation.inherits or conversation.rolled_back)
        and conversation.start.size + sum(item.span.size for item in own) <= _MAX_RESTATED_BYTES
        and not any(item.kind in OUTPUTS and item.span.size > _LONGEST_OUTPUT for item in own)
    )


RULE = Rule(
    "codex-lost-item", 260, find, (Severity.LOSES_HISTORY, Severity.MINOR), "Rebuild it from the displayed event"
)
