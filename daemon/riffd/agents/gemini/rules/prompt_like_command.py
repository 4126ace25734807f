"""An answered prompt starts with `/` or `?`, as does one that starts with a path or a comment.

A resume mistakes it for a command, silently drops it, and records its removal. The fix appends it with a line in front
that says what it is, and puts it back before its answer.
"""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import LOOKS_LIKE_COMMAND, MODEL, PROMPT, SENT
from riffd.agents.gemini.edits import Move, Write
from riffd.agents.gemini.reading import PROMPT_LABEL, parts_of
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if not conversation.flags & LOOKS_LIKE_COMMAND:
        return
    current = conversation.log.current
    written = (node for node in conversation.log.seen.values() if node.flags & (SENT | PROMPT))
    removed = [(node, following) for node, following in pairwise(written) if node.id not in current]
    for prompt, answer in (*pairwise(conversation.order), *removed):
        if prompt.flags & LOOKS_LIKE_COMMAND and answer.flags & MODEL and answer.id in current:
            message = conversation.read(prompt)
            message["content"] = [{"text": PROMPT_LABEL}, *parts_of(message["content"])]
            place = Move([prompt.id], set(takewhile(answer.id.__ne__, current)))
            fix = Fix("append it again with an introductory line", (Write(message), place))
            yield Finding(prompt.id, prompt.line, "A resume mistakes the prompt for a command, and drops it.", fix)


RULE = Rule(
    "gemini-prompt-like-command", 150, find, (Severity.LOSES_HISTORY,), "Append it again with an introductory line"
)
