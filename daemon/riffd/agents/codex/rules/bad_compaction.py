"""The last compaction leaves an empty history, or holds a summary that the API cannot decrypt.

The first loses everything before it, and the second is refused permanently. The fix changes the record's type to one
that the client skips, so the history that it replaced comes back. That is unsafe where it may be too long.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import HISTORY, Conversation
from riffd.agents.codex.decoding import BAD_CIPHERTEXT
from riffd.agents.codex.edits import set_aside
from riffd.agents.codex.rollout import RecordSpan
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import string_at, value_at

_ERROR = re.compile(r"encrypted[ _]content", re.IGNORECASE)


def find(conversation: Conversation) -> Iterator[Finding]:
    if (last := conversation.compaction) is None or conversation.rollout.is_clean:
        return
    summaries = [
        item for item in conversation.api_suspect_items if item.kind == "compaction" and item.is_from_compaction
    ]
    refusal = conversation.refusal
    is_named = refusal and not refusal.is_cured and _ERROR.search(refusal.text) and re.search(r"\bcmp_", refusal.text)
    is_refused = any(item.flaws & BAD_CIPHERTEXT or is_named for item in summaries)
    if not is_refused and value_at(conversation.read(last), *HISTORY) != []:
        return
    earlier, bad = conversation.rollout.compactions[:-1], [last]
    while earlier and _is_useless(conversation, earlier[-1]):
        bad.append(earlier.pop())
    # A summary that looks valid may have been refused only temporarily, or only for this account.
    # The session could then continue from it, so bringing the older history back is left to the user.
    is_in_doubt = any(item.is_sealed for item in summaries)
    risk = Risk.CARRIED_ON if is_in_doubt else conversation.risk_of_loading(earlier[-1] if earlier else None)
    fix = Fix("make the client skip the record", tuple(map(set_aside, bad)), risk)
    if is_refused:
        yield Finding("", last.line, "The API cannot decrypt the compaction's summary.", fix)
    else:
        yield Finding("", last.line, "The compaction leaves no history.", fix, Severity.LOSES_HISTORY)


def _is_useless(conversation: Conversation, compaction: RecordSpan) -> bool:
    history = value_at(conversation.read(compaction), *HISTORY)
    summaries = (item for item in history or () if string_at(item, "type") == "compaction")
    return history == [] or any(not str(item.get("encrypted_content")).startswith("gAAAA") for item in summaries)


_SEVERITIES = (Severity.BLOCKS_RESUME, Severity.LOSES_HISTORY)
RULE = Rule(
    "codex-bad-compaction",
    60,
    find,
    _SEVERITIES,
    "Make the client skip the record",
    (Risk.CARRIED_ON,),
    cures=_ERROR,
    restores_history=True,
)
