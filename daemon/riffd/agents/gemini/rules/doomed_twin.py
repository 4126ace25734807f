"""The client will delete another file whose name ends in the same eight characters, and this session with it.

The client deletes all such files together. The twin is an empty session, as older clients left after a resume, which
goes at the next start. Or it is an older file of this session, such as the `.json` file from which a resume copied
this one, which goes when its own date is too old. The fix adds `.bak` to the twin's name. A twin with a message that
the session lacks is left alone, and so is the one that a running client makes for a moment as it resumes.
"""

import os
from collections.abc import Iterator

from riffd.agents.gemini import sweep
from riffd.agents.gemini.conversation import Conversation
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    path = conversation.path
    if path is None or conversation.live or not conversation.messages:
        return
    if twins := sweep.twins_of(path, conversation):
        names = ", ".join(map(os.path.basename, twins))
        message = f"The client will delete {names}, and this session with it."
        yield Finding(names, 1, message, Fix("add .bak to that name", ()))


RULE = Rule(
    "gemini-doomed-twin",
    900,
    find,
    (Severity.LOSES_HISTORY,),
    "Add `.bak` to the other file's name",
    needs_every_line=False,
    checks_external_state=True,
)
