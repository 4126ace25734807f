"""The conversation ends in the API's error for a server tool's result that it can no longer decrypt.

The results of the advisor and of web searches are stored as ciphertext, which only the API can check, so only that
error counts. The fix keeps each such call and result as text, and removes the citations that point into them. The
ciphertext stays under the record's `riffd` key.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import Edit, SetValue
from riffd.agents.claude.rules._logged_error import keep_removed, logged_error
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.values import Json, serialise, string_at

_ERROR = re.compile(r"Advisor tool result content could not be processed|(Invalid|decrypt).{0,40}encrypted_\w+")


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None:
        return
    ending = "advisor_tool_result" if "Advisor" in error.text else "_tool_result"
    results = error.blocks(lambda block: (string_at(block, "type") or "").endswith(ending) and _is_encrypted(block))
    if not (results := [each for each in results if len(each.path) == len(content.CONTENT) + 1]):
        return
    ids = {string_at(error.block(each), "tool_use_id") for each in results}
    calls = error.blocks(lambda block: block.get("type") == "server_tool_use" and string_at(block, "id") in ids)
    citing = [] if "Advisor" in error.text else error.blocks(_cites_ciphertext)
    edits: list[Edit] = [
        *(error.as_text(each, "a server tool's call") for each in calls),
        *(error.as_text(each, "its result, without the part that the API cannot decrypt") for each in results),
        *(SetValue(each.node, each.path, content.text_block(error.block(each)["text"])) for each in citing),
        *keep_removed(conversation, [(each.node, error.block(each)) for each in (*results, *citing)]),
    ]
    message = f"The API cannot decrypt a server tool's result (the error is on line {error.node.line})."
    summary = f"keep {counted(len(results), 'result')} and the calls as text"
    yield error.finding(results[0].node.line, message, summary, edits, None)


def _is_encrypted(value: object) -> bool:
    return '"encrypted_' in serialise(value)


def _cites_ciphertext(block: Json) -> bool:
    return string_at(block, "text") is not None and _is_encrypted(block.get("citations"))


RULE = Rule("stale-server-result", 127, find, (Severity.BLOCKS_RESUME,), "Keep the pair as text", cures=_ERROR)
