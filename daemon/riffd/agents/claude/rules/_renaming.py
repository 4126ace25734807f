"""Gives a call and its results a new id. Shared by the rules about ids."""

import re
from hashlib import sha256

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import SetValue
from riffd.agents.claude.pairing import PairedCall
from riffd.base.text import shown
from riffd.transcript.issues import Fix


def rename(conversation: Conversation, call: PairedCall) -> Fix:
    # The hash separates ids that sanitise to the same text. With a suffix like `_2`, the client drops the result.
    unique = sha256(ascii((call.node.uuid, call.ordinal, call.id)).encode()).hexdigest()[:12]
    new_id = f"{re.sub(r'[^a-zA-Z0-9_-]', '_', call.id)[:40]}_{unique}riffd"
    edits = [SetValue(call.node, (*conversation.block_of(call)[0], "id"), new_id)]
    edits += [SetValue(r.node, (*conversation.block_of(r)[0], "tool_use_id"), new_id) for r in call.results]
    return Fix(f"rename the call and its result to {shown(new_id)}", tuple(edits))
