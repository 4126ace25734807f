"""A prompt ends in three exclamation marks.

It is no damage, and nothing in the record's structure gives it away.
"""

from riffd.agents.claude import content
from riffd.agents.claude.edits import SetValue
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import string_at


def find(conversation):
    for node in conversation.messages:
        if (text := string_at(conversation.read(node), *content.CONTENT) or "").endswith("!!!"):
            fix = Fix("say it calmly", (SetValue(node, content.CONTENT, text.rstrip("!")),))
            yield Finding(node.uuid, node.line, "The prompt shouts.", fix)


RULE = Rule("shouted-prompt", 500, find, (Severity.LOSES_HISTORY,), "Say it calmly")
