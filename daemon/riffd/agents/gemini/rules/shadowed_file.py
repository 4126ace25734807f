"""A later file has this session's id, and the client resumes that file in place of this one.

This file's turns are then lost to the model. The later file has the issue `gemini-split-session`, whose fix joins the
two. `riffd fix --copy` makes a session of this file alone.
"""

import os
from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.session_files import files_of_session, lost_messages, replays, resumed_among
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    files = files_of_session(conversation)
    for own in (each for each in files if each.path == conversation.path):
        resumed = resumed_among(files)
        if resumed is own or own.started > resumed.started or (conversation.live and f"{own.path}l" == resumed.path):
            return
        for later in replays([resumed]):
            if lost := lost_messages(conversation, later):
                name, count = os.path.basename(resumed.path), counted(len(lost), "message")
                yield Finding("", 1, f"The client resumes {name} in place of this file, and so loses {count}.")


RULE = Rule("gemini-shadowed-file", 890, find, (Severity.LOSES_HISTORY,), checks_external_state=True)
