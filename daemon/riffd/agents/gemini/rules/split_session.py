"""An earlier file has this session's id, and holds turns that this file lacks.

The client resumes only the file that was updated last, which is this one, so the model knows nothing of those turns.
Older clients wrote such a second file for a subagent, among others. The fix writes the missing messages into this file,
in their order. It is unsafe, since the session has continued without them.
"""

import os
from collections.abc import Iterator
from itertools import groupby

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import CONTEXT
from riffd.agents.gemini.edits import Edit, Move, Write
from riffd.agents.gemini.session_files import files_of_session, lost_messages, replays, resumed_among
from riffd.base.text import counted, first_few
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import Json


def find(conversation: Conversation) -> Iterator[Finding]:
    if not (files := files_of_session(conversation)) or (own := resumed_among(files)).path != conversation.path:
        return
    # A running client may be in the middle of copying the `.json` file to this one.
    others = [each for each in files if each is not own and not (conversation.live and f"{each.path}l" == own.path)]
    lost: dict[str, Json] = {}
    order, names = dict.fromkeys(node.id for node in conversation.flagged(CONTEXT)), []
    for earlier in replays([each for each in others if each.started <= own.started]):
        if messages := lost_messages(earlier, conversation):
            lost |= {message["id"]: message for message in messages}
            order |= dict.fromkeys(node.id for node in earlier.order)
            names.append(os.path.basename(earlier.path or ""))
    if lost:
        count = counted(len(lost), "message")
        fix = Fix(
            f"write the {count} into this file", (*map(Write, lost.values()), *_moves(order, lost)), Risk.CARRIED_ON
        )
        message = f"The client resumes this file alone, and loses {count} of the same session in {first_few(names)}."
        yield Finding("", 1, message, fix)


def _moves(order: dict[str, None], lost: dict[str, Json]) -> Iterator[Edit]:
    """Put each run of lost messages behind the messages that came before it in the earlier files."""
    before: set[str] = set()
    for is_lost, run in groupby(order, key=lost.__contains__):
        ids = list(run)
        if is_lost:
            yield Move(ids, frozenset(before))
        before.update(ids)


RULE = Rule(
    "gemini-split-session",
    880,
    find,
    (Severity.LOSES_HISTORY,),
    "Write the missing messages into this file",
    (Risk.CARRIED_ON,),
    checks_external_state=True,
)
