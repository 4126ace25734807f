"""Sessions that are refused or lose history in ways that users have reported, and their relatives."""

import gzip

from tests.agents.claude.examples import image
from tests.builder import Transcript, call, line_of, result, text, thinking, turns
from tests.home import FIXTURES

TOO_LONG = "prompt is too long: 215000 tokens > 200000 maximum"


def reported(name):
    packed = FIXTURES / "reported" / f"{name}.jsonl.gz"
    return gzip.decompress(packed.read_bytes()) if packed.exists() else packed.with_suffix("").read_bytes()


def refused(error="messages.4.content.0.novelty: Extra inputs are not permitted", **common):
    transcript = turns(2, **common)
    transcript.user("USER_3")
    transcript.api_error(error)
    return transcript


def with_call(block):
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant({**call("t2"), **block})
    transcript.user(result("t2"))
    transcript.assistant("DONE_2")
    return transcript


def hollow_thinking():
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(thinking(""), "DONE_2")
    transcript.user("USER_3")
    transcript.assistant(thinking("THOUGHT_3"), "DONE_3")
    transcript.user("USER_4")
    transcript.api_error("messages.5.content.0.thinking: each thinking block must contain thinking")
    return transcript


def foreign_server_tool():
    transcript = turns(1)
    transcript.user("USER_2")
    use = {"type": "server_tool_use", "id": "call_1", "name": "look", "input": {}}
    transcript.assistant(use, result("call_1", "OUT_seen"), "DONE_2", model="another-model")
    transcript.user("USER_3")
    transcript.api_error("messages.5.content.0.server_tool_use.id: String should match pattern '^srvtoolu_'")
    return transcript


def long_over_many_turns(count=90, characters=10_000, error=TOO_LONG):
    transcript = Transcript()
    for number in range(1, count + 1):
        transcript.user(f"USER_{number}")
        transcript.assistant(call(f"t{number}"))
        output = f"OUT_t{number} ".ljust(characters, "x")
        transcript.user(result(f"t{number}", output if number % 2 else [text(output)]))
        transcript.assistant(f"DONE_{number}")
    if error:
        transcript.user("USER_last")
        transcript.api_error(error)
    return transcript


def long_by_screenshots():
    transcript = Transcript()
    transcript.user(image("QUFB"), text("USER_1"))
    for number in range(130):
        transcript.assistant(call(f"t{number}"))
        transcript.user(result(f"t{number}", [image("QkJC")]))
    transcript.api_error(TOO_LONG)
    return transcript


def forked_by_progress(tokens_after=400, *, then_a_prompt=True):
    """A hook's progress hangs off the first result of turn 2, which goes on for another round."""
    transcript = turns(1, version="2.1.50")
    transcript.user("USER_2")
    transcript.assistant(call("t2"), tokens=200)
    middle = transcript.user(result("t2"))
    transcript.assistant(call("t3"), tokens=250)
    transcript.user(result("t3"))
    transcript.assistant("DONE_2", tokens=300)
    transcript.node("progress", middle)
    transcript.node("progress")
    transcript.node("system", subtype="stop_hook_summary", hookCount=1, hookInfos=[], hookErrors=[])
    if then_a_prompt:
        transcript.user("USER_3")
        transcript.assistant("DONE_3", tokens=tokens_after)
    return transcript


def grafted_result(*, on_the_chain=False, placeholder=False):
    """The call of turn 2 is answered after turn 4."""
    transcript = turns(1)
    transcript.user("USER_2")
    said = transcript.assistant("SAY_2", response="asking" if on_the_chain else None)
    caller = transcript.assistant(call("late"), response="asking")
    if placeholder:
        transcript.user(result("late", "[Request interrupted by user for tool use]", is_error=True))
    transcript.last = transcript.last if on_the_chain else said
    transcript.turn(3).turn(4)
    transcript.leaf(transcript.user(result("late"), parent=caller))
    return transcript


def compacted(summary="SUMMARY", *, turns_after=1, **metadata):
    """Returns the transcript and its summary."""
    transcript = turns(2)
    record = transcript.compact(**metadata)
    record["message"]["content"] = summary
    for number in range(3, 3 + turns_after):
        transcript.turn(number)
    return transcript, record


def summary_lost(turns_after=1):
    transcript, summary = compacted(turns_after=turns_after)
    transcript.records.remove(summary)
    return transcript


def summary_torn():
    transcript, summary = compacted()
    transcript.records[transcript.records.index(summary)] = line_of(summary)[:150] + b"\n"
    return transcript


def killed_after_the_boundary(*, resumed=False):
    transcript = summary_lost(turns_after=0)
    transcript.last = transcript.records[-1]
    return transcript.turn(3) if resumed else transcript


def failed_summary(body="API Error: 529 Overloaded"):
    return compacted(f"This session is being continued from a previous conversation.\n\nSummary:\n{body}")[0]


def summarised_from_the_middle():
    transcript = turns(1, version="2.1.50")
    kept = transcript.last
    transcript.turn("summarised").last = kept
    transcript.compact(messagesSummarized=5)
    return transcript.turn(2)
