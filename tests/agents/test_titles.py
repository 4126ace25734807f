"""A title is the session's name in its client, or else the first thing that they typed."""

import json
from random import Random

import pytest

from riffd.base.source import BytesSource
from tests.agents.claude.examples import image
from tests.agents.codex.builder import Rollout
from tests.agents.gemini.builder import Session, line_of
from tests.agents.pi.builder import Log
from tests.agents.pi.builder import text as pi_text
from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript, text
from tests.facade import perform

SELECTION = "<ide_selection>The user selected line 5</ide_selection>"
SETTING = (
    "<command-name>/model</command-name>\n<command-message>model</command-message>\n<command-args>opus</command-args>"
)
TASK = (
    "<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>{}</command-args>"
)


def summary_of(agent, data):
    return SUBJECTS[agent].inspector.read(source := BytesSource(bytes(data))).summarise(source)


@pytest.mark.parametrize(
    ("prompts", "metadata", "title"),
    [
        ([["[Request interrupted by user for tool use]"], ["Fix the cart"]], {}, "Fix the cart"),
        ([[text(SELECTION), text("Fix the cart")], ["Later"]], {}, "Fix the cart"),
        ([[f"{SELECTION}\nFix the cart"]], {}, "Fix the cart"),
        ([[SETTING]] * 8 + [["Fix the cart"]], {}, "Fix the cart"),
        ([["<div> is not centred"]], {}, "<div> is not centred"),
        ([[" " * 600 + "Fix\nthe cart"]], {}, "Fix the cart"),
        ([[TASK.format("the webhooks")], ["yes"]], {}, "/review the webhooks"),
        ([[TASK.format("")], ["Fix the cart"]], {}, "Fix the cart"),
        ([[SETTING]], {}, "/model opus"),
        ([["<bash-input>make test</bash-input>"]], {}, "! make test"),
        ([[image("QQ==")]], {}, "It shows a cart."),
        ([["Fix the cart"]], {"type": "custom-title", "customTitle": "Mine"}, "Mine"),
        ([["Fix the cart"]], {"type": "custom-title", "customTitle": " "}, "Fix the cart"),
        ([["Fix the cart"]], {"type": "ai-title", "aiTitle": "Generated"}, "Generated"),
    ],
)
def test_claude_code(prompts, metadata, title):
    transcript = Transcript()
    for blocks in prompts:
        transcript.user(*blocks)
    transcript.assistant("It shows a cart.")
    transcript.records += [metadata] * bool(metadata)
    assert summary_of("claude", transcript).title == title


def test_codex_skips_the_editors_preamble_and_dates_the_session_by_its_last_message():
    preamble = "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\n"
    data = bytes(Rollout(Random(0)).prompt(f"{preamble}Fix the cart\n").say("Done").end())
    opened = b'{"timestamp":"2026-12-24T00:00:00.000Z","type":"event_msg","payload":{"type":"token_count"}}\n'
    messages = [line for line in map(json.loads, data.splitlines()) if line["type"] == "response_item"]

    assert summary_of("codex", data).title == "Fix the cart"
    assert summary_of("codex", data + opened).last_message_at == messages[-1]["timestamp"]


async def test_codex_has_the_name_that_the_user_gave_the_thread(home, start_service):
    SUBJECTS["codex"].place(home.path, bytes(rollout := Rollout(Random(0)).turn(1)))
    lines = [json.dumps({"id": rollout.id, "thread_name": name}) for name in ("First name", "Cart rework")]
    (home.path / ".codex" / "session_index.jsonl").write_text("\n".join([*lines, '{"id": [], "torn']))
    await (service := await start_service()).catch_up()

    assert [each["title"] for each in (await perform(service, "sessions", {}))["sessions"]] == ["Cart rework"]


def test_pi_skips_attached_files_and_prefers_the_users_name():
    (log := Log(Random(0))).prompt('<file name="/app/a.py">\nprint()\n</file>\nFix the cart')
    log.response(pi_text("Done"))
    assert summary_of("pi", log).title == "Fix the cart"
    log.add("session_info", name="Mine")
    assert summary_of("pi", log).title == "Mine"


def test_gemini_skips_the_editors_context_and_prefers_the_clients_name():
    session = Session(Random(0))
    session.prompt("Here is the user's editor context as a JSON object. This is for your information only.")
    session.prompt("Fix the cart")
    session.say("Done")
    assert summary_of("gemini", session.data).title == "Fix the cart"
    assert summary_of("gemini", session.data + line_of({"$set": {"summary": "Generated"}})).title == "Generated"
