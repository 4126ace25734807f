"""A prompt that was typed while the agent worked is a prompt, once, on the page, in an export and in a search."""

import re

import pytest

from tests.builder import SESSION, call, result, text, turns
from tests.facade import perform
from tests.features.search.asking import caught_up, hits

NOTIFICATION = "<task-notification>\n<summary>Done</summary>\n</task-notification>"


def played(*steps):
    """Each step is an operation of the queue, an attachment or a message, with its text."""
    transcript = turns(1)
    transcript.user("USER_2")
    transcript.assistant(call("t2"))
    for kind, content in steps:
        if kind == "result":
            transcript.user(result("t2"))
        elif kind == "user":
            transcript.user(content)
        elif kind == "attachment":
            transcript.node("attachment", attachment={"type": "queued_command", "prompt": content})
        else:
            operation = {"type": "queue-operation", "operation": kind, "sessionId": SESSION}
            transcript.records.append(operation | ({} if content is None else {"content": content}))
    transcript.assistant("DONE_2")
    return transcript


RESULT, ONE, TWO = ("result", None), ("enqueue", "QUEUED_1"), ("enqueue", "QUEUED_2")
REMOVE, DEQUEUE = ("remove", None), ("dequeue", None)
QUEUES = {
    "absorbed": ([ONE, RESULT, REMOVE], [(8, "QUEUED_1")]),
    "still waiting": ([RESULT, ("enqueue", [text("QUEUED_1")])], [(9, "QUEUED_1")]),
    "behind a notification": ([("enqueue", NOTIFICATION), ONE, RESULT, REMOVE], [(9, "QUEUED_1")]),
    "sent later": ([ONE, RESULT, DEQUEUE, ("user", "QUEUED_1")], [(11, "QUEUED_1")]),
    "sent with no dequeue": ([ONE, TWO, RESULT, ("user", "QUEUED_1\nQUEUED_2")], [(11, "QUEUED_1\nQUEUED_2")]),
    "taken back": ([ONE, ("popAll", "QUEUED_1"), RESULT], []),
    "attached": ([ONE, RESULT, REMOVE, ("attachment", "QUEUED_1")], [(8, "QUEUED_1")]),
    "attached in a fork": ([RESULT, ("attachment", "QUEUED_1")], [(9, "QUEUED_1")]),
    "attached, and the next sent": (
        [ONE, TWO, RESULT, ("attachment", "QUEUED_1"), ("remove", "QUEUED_1"), DEQUEUE, ("user", "QUEUED_2")],
        [(8, "QUEUED_1"), (14, "QUEUED_2")],
    ),
    "typed again": ([ONE, RESULT, REMOVE, ("user", "QUEUED_1")], [(8, "QUEUED_1"), (11, "QUEUED_1")]),
}


async def test_the_page_and_the_export_show_each_prompt_once(home, start_service):
    paths = {name: home.write(played(*steps)) for name, (steps, _) in QUEUES.items()}
    service = await caught_up(start_service, mode="observe")

    for name, (_, expected) in QUEUES.items():
        page = await perform(service, "session_page", {"session": paths[name].stem})
        prompts = [(each["line"], each["blocks"][0]["text"]) for each in page["records"] if each["speaker"] == "user"]
        assert prompts[2:] == expected, name
        output = home.path / f"{name}.md"
        await perform(
            service, "export", {"session": str(paths[name]), "cwd": "/", "output": str(output), "markdown": True}
        )
        said = "".join(re.findall(r"^## User.*\n((?:(?!## ).*\n)*)", output.read_text(), re.MULTILINE))
        assert said.split() == ["USER_1", "USER_2", *" ".join(words for _, words in expected).split()], name


@pytest.mark.parametrize(
    ("steps", "line"), [([ONE, RESULT, REMOVE], 8), ([RESULT, ONE, DEQUEUE, ("user", "QUEUED_1")], 11)]
)
async def test_a_search_finds_it_once_among_the_users_words(home, start_service, steps, line):
    home.write(played(*steps))
    service = await caught_up(start_service, mode="observe")

    found = await hits(service, "QUEUED_1", role="user")

    assert [(each["source"], each["line"]) for each in found] == [("prompt", line)]


async def test_an_export_sets_context_apart_and_drops_colour_codes(home, start_service):
    transcript = turns(1)
    transcript.user(text("<ide_selection>x = 1</ide_selection>"), text("USER_2"))
    transcript.assistant(call("t2"))
    transcript.user(result("t2", "\x1b[31mFAILED\x1b[0m ``\x1b[0m`"))
    path, output = home.write(transcript), home.path / "out.md"
    service = await caught_up(start_service, mode="observe")

    await perform(service, "export", {"session": str(path), "cwd": "/", "output": str(output), "markdown": True})

    assert "**Context**\n\n```\n<ide_selection>x = 1</ide_selection>\n```\n\nUSER_2\n" in output.read_text()
    assert "````\nFAILED ```\n````" in output.read_text()
