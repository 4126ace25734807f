"""An answered prompt starts with `/` or `?`, as does one that starts with a path or a comment.

A resume takes it for a command, silently drops it, and records its removal. The fix appends it with a line in front
that says what it is, and puts it back before its answer.
"""

from collections.abc import Iterator
from itertools import pairwise

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import MODEL, PROMPT, SENT, SLASHED
from riffd.agents.gemini.edits import Edit, Move, Write
from riffd.agents.gemini.reading import PROMPT_LABEL, parts_of
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if not conversation.flags & SLASHED:
        return
    log = conversation.log
    written = [node for node in log.seen.values() if node.flags & (SENT | PROMPT) and node.id not in log.current]
    later = dict(pairwise(node.id for node in log.seen.values() if node.flags & (SENT | PROMPT)))
    answers = {node.id: log.current.get(later.get(node.id, "")) for node in written}
    answers |= {node.id: following for node, following in pairwise(conversation.order)}
    earlier = {following: each for each, following in pairwise(log.current)}
    for prompt, answer in ((log.seen[each], answer) for each, answer in answers.items()):
        if prompt.flags & SLASHED and answer is not None and answer.flags & MODEL:
            message = conversation.read(prompt)
            message["content"] = [{"text": PROMPT_LABEL}, *parts_of(message["content"])]
            edits: list[Edit] = [Write(message)]
            if prompt.id not in log.current:
                edits.append(Move([prompt.id], earlier.get(answer.id)))
            fix = Fix("append it with a line in front", tuple(edits))
            yield Finding(prompt.id, prompt.line, "A resume takes the prompt for a command, and drops it.", fix)


RULE = Rule("gemini-prompt-like-command", 150, find, (Severity.LOSES_HISTORY,), "Append it with a line in front")
