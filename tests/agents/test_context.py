"""What an editor or a client puts around a prompt is not the user's words."""

import pytest

from riffd.agents import agent_named
from tests import builder as claude
from tests.agents.codex import builder as codex
from tests.agents.gemini import builder as gemini
from tests.agents.pi import builder as pi

SELECTION = "<ide_selection>The user selected the lines 1 to 2</ide_selection>"
OPENED = "<ide_opened_file>The user opened a.py</ide_opened_file>"
REMINDER = "<system-reminder>Plan mode is on</system-reminder>"
CODEX_CONTEXT = "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\n"
GEMINI_CONTEXT = "Here is the user's editor context as a JSON object. This is for your information only.\n```json\n{}"


def prompt_line(agent, text):
    if agent == "codex":
        return codex.line_of({"type": "response_item", "payload": codex.Rollout().prompt(text).items("message")[-1]})
    prompt = {"claude": claude.Transcript().user, "gemini": gemini.Session().prompt, "pi": pi.Log().prompt}[agent]
    return claude.line_of(prompt(text))


@pytest.mark.parametrize(
    ("agent", "text", "typed"),
    [
        ("claude", f"{SELECTION}\nfix it", "fix it"),
        ("claude", f"{OPENED}\n{SELECTION}\n\nfix it\n{REMINDER}\n{REMINDER}", "fix it"),
        ("claude", f"fix it\n{OPENED}", "fix it"),
        ("claude", SELECTION, ""),
        ("claude", f"{REMINDER}\n<command-name>/init</command-name>", ""),
        ("claude", f"what is {SELECTION}", f"what is {SELECTION}"),
        ("claude", "<div>is broken</div>", "<div>is broken</div>"),
        ("codex", f"{CODEX_CONTEXT}fix it", "fix it"),
        ("codex", CODEX_CONTEXT, ""),
        ("codex", "# A heading\nfix it", "# A heading\nfix it"),
        ("gemini", GEMINI_CONTEXT, ""),
        ("gemini", "Here is the bug", "Here is the bug"),
        ("pi", '<file name="/a.py">\nx = 1\n</file>\n<file name="/b.png"></file>\nfix it', "fix it"),
        ("pi", '<skill name="pdf" location="/s">\nUse it.\n</skill>\n\nfix it', "fix it"),
        ("pi", '<file name="/a.py"> is wrong', '<file name="/a.py"> is wrong'),
    ],
)
def test_only_the_users_words_count_as_typed_and_no_text_is_lost(agent, text, typed):
    record = agent_named(agent).records.read_record(prompt_line(agent, text))

    assert record.typed_text == typed
    assert record.text == text
    assert record.speaker == ("user" if typed else "client")
