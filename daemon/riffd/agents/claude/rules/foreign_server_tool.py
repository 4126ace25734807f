"""The conversation ends in the API's error for a server tool's call or result that another provider wrote.

Such a call has an id that does not start with `srvtoolu_`, and its result may be a plain `tool_result` in the
response. That provider takes both, so only the error counts. The fix keeps each of the pair as text.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.rules._logged_error import logged_error
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.values import Json, string_at

_ERROR = re.compile(r"server_tool_use\.(id|name)|\^srvtoolu_|tool_result.? blocks can only be in .?user")
_OWN_ID = re.compile(r"(srv|mcp)toolu_[a-zA-Z0-9_]+")


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None:
        return
    in_responses = (each for each in error.blocks(_is_foreign) if each.node.type == "assistant")
    if foreign := [each for each in in_responses if len(each.path) == len(content.CONTENT) + 1]:
        yield error.finding(
            foreign[0].node.line,
            f"The API refused another provider's server tool (the error is on line {error.node.line}).",
            f"keep {counted(len(foreign), 'block')} as text",
            (error.as_text(each, "a block of another provider's server tool") for each in foreign),
            None,
        )


def _is_foreign(block: Json) -> bool:
    kind = string_at(block, "type") or ""
    tool_id = string_at(block, "id") or string_at(block, "tool_use_id") or ""
    is_half = kind == "server_tool_use" or kind.endswith("_tool_result")
    return kind == "tool_result" or (is_half and not _OWN_ID.fullmatch(tool_id))


RULE = Rule("foreign-server-tool", 125, find, (Severity.BLOCKS_RESUME,), "Keep the pair as text", cures=_ERROR)
