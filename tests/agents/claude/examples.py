"""Small transcripts that several tests start from."""

from tests.builder import Transcript, call, result, text, thinking, turns

PROVEN_BY_AN_ERROR = {}
"""Each returns the transcript, and text that must not be sent after the fix."""


def proven_by_an_error(function):
    PROVEN_BY_AN_ERROR[function.__name__.replace("_", "-")] = function
    return function


def answered_by(*blocks, call_id="t2"):
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(call(call_id))
    transcript.user(*blocks)
    return transcript


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


@proven_by_an_error
def bad_thinking():
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(thinking("FOREIGN_THOUGHT"), "DONE_2")
    transcript.user("USER_3")
    transcript.api_error("messages.5.content.0: Invalid `signature` in `thinking` block")
    return transcript, "FOREIGN_THOUGHT"


@proven_by_an_error
def refused_media():
    transcript = answered_by(result("t2", [text("OUT_t2"), image("QkFEQkFE")]))
    transcript.api_error('{"type":"invalid_request_error","message":"Could not process image"}')
    return transcript, "QkFEQkFE"


@proven_by_an_error
def split_server_tool():
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []})
    transcript.user("USER_3")
    transcript.api_error("srvtoolu_1: Each `web_search_tool_result` block must have a corresponding `server_tool_use`")
    return transcript, '"type": "web_search_tool_result"'


@proven_by_an_error
def stale_tool_reference():
    transcript = answered_by(result("t2", [{"type": "tool_reference", "tool_name": "mcp__gone__tool"}]))
    transcript.api_error("Tool reference 'mcp__gone__tool' not found in available tools")
    return transcript, "tool_reference"


def subagent():
    return Transcript(isSidechain=True, agentId="a1")
