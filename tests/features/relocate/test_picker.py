"""The picker in a real terminal, with a script for the client. tests/client has the real clients."""

import json
import re
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from random import Random

import pytest

from riffd.features.relocate.picker.matching import RowMatcher
from riffd.features.relocate.requests import PickerRow
from tests.agents.claude.examples import subagent
from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript, broken_chain, result
from tests.cli.test_resume import Desk
from tests.facade import perform
from tests.features.search.asking import caught_up, chat
from tests.home import RIFFD
from tests.terminal import CTRL_C, CTRL_O, CTRL_U, CTRL_Y, DOWN, ENTER, ESCAPE, PAGE_DOWN, TAB, Terminal


class PickerDesk(Desk):
    def __init__(self, home, stack):
        super().__init__(home)
        self._stack = stack
        subprocess.run(["git", "init", "-q", self.project], check=True)

    def said(self, *prompts, day=0, project=None, **common):
        transcript = Transcript(**common)
        for prompt in prompts:
            transcript.user(prompt, at=day * 86400)
            transcript.assistant("Done.", at=day * 86400 + 5)
        return self.session(lambda: transcript, project=project)

    def open(self, *arguments, cwd=None):
        self.terminal = self._stack.enter_context(Terminal())
        variables = {"PATH": self.client.parent, "TERM": "xterm-256color"}
        options = {"cwd": cwd or self.project, "stdout": subprocess.PIPE, **self.terminal.streams}
        self.process = self.home.spawn([RIFFD, *arguments], variables, **options)
        return self.terminal

    def finish(self, keys=""):
        """Returns the exit code and stdout, once the terminal is seen to be as it was."""
        self.terminal.type(keys)
        code, written = self.terminal.wait_for_exit(self.process), self.terminal.written
        assert b"Traceback" not in written, written.decode()
        assert self.terminal.modes == self.terminal.original_modes
        for leave, enter in (b"?1049l", b"?1049h"), (b"?25h", b"?25l"), (b"?2004l", b"?2004h"), (b"?7h", b"?7l"):
            assert written.rfind(leave) >= written.rfind(enter)
        return code, self.process.stdout.read().decode()

    def started(self, keys=ENTER):
        code, out = self.finish(keys)
        assert code == 7, self.terminal.text
        return json.loads(out)["arguments"][1:]


@pytest.fixture
def desk(home):
    with ExitStack() as stack:
        yield PickerDesk(home, stack)


def test_it_opens_on_the_repository_and_finds_by_title_and_by_text_without_a_daemon(desk):
    desk.said("Retry the stripe webhooks", "Add a backoff too", day=2, gitBranch="retries")
    wanted = desk.said("Tidy the cart", "The kumquat import is slow", day=1, project=desk.project / "src")
    desk.said("Stripe elsewhere", day=3, project=desk.home.path / "other")

    terminal = desk.open("pick", "--", "-p", cwd=desk.project / "src")
    terminal.wait_for("2 sessions in app, 1 more elsewhere", "You      Add a backoff too", "Esc quit")
    assert re.fullmatch(r"> Retry the stripe webhooks +claude app retries \d+ d ok", terminal.lines[2])
    assert "Tidy the cart" in terminal.lines[3]
    terminal.type(TAB)
    terminal.wait_for("3 sessions in all projects", "Stripe elsewhere")
    terminal.type("stirpe webho")
    terminal.wait_for("1 session in", "> Retry the stripe")
    terminal.type(f"{CTRL_U}slow kumquat")
    terminal.wait_for("> Tidy the cart", "You      The kumquat import is slow", without="Done.")

    assert desk.started() == [wanted.stem, "-p"]
    assert b"Tidy the cart" in terminal.written.rpartition(b"Resuming")[2]


def test_keys_typed_ahead_wait_for_the_hit_and_print_gives_only_the_id(desk):
    desk.said("Newer", day=5)
    wanted = desk.said("Older", "the kumquat import")
    desk.open("pick", "--print").wait_for("Find:")
    assert desk.finish(f"kumquat import{ENTER}") == (0, f"{wanted.stem}\n")


@pytest.mark.slow
def test_with_a_daemon_it_scrolls_resizes_shows_hostile_text_as_text_and_always_restores_the_terminal(desk):
    paths = [desk.said(f"Task {number:02}", day=-number) for number in range(30)]
    desk.said("\x1b]0;owned\x07 <b>語語</b> " + "語" * 90, "\x1b[2Jgone\u202e", day=1, gitBranch="\x1b[31m")
    desk.home.daemon().wait_until()

    terminal = desk.open("pick")
    terminal.wait_for("31 sessions", "> \\x1b]0;owned\\x07 <b>語語</b>", "gone\\u202e")
    assert terminal.screen.title == ""
    assert terminal.lines[2].endswith(" ok")
    terminal.type(PAGE_DOWN + PAGE_DOWN + DOWN)
    terminal.wait_for("> Task 26", without="Task 05")
    terminal.resize(40, 8)
    terminal.wait_until(lambda: terminal.lines[6].startswith("> Task 26"))
    assert desk.finish(CTRL_Y) == (0, f"{paths[26].stem}\n")

    for keys in (ESCAPE, CTRL_C, ""):
        desk.open("pick", "absent").wait_for("No session matches.")
        if not keys:
            desk.process.send_signal(signal.SIGTERM)
        assert desk.finish(keys) == (130, "")


@pytest.mark.slow
def test_resume_opens_it_for_words_and_for_a_session_that_is_open_in_another_window(desk):
    older, running = desk.said("Retry the stripe webhooks"), desk.said("Tidy the cart", day=1)
    desk.open("resume")
    assert desk.started("") == [running.stem]
    desk.open("resume", older.stem[:8])
    assert desk.started("") == [older.stem]
    for words in (["stripe webhooks"], ["stripe", "webhooks"]):
        desk.open("resume", *words).wait_for("Find: stripe webhooks", "> Retry")
        assert desk.started() == [older.stem]

    desk.home.register_client(running)
    (terminal := desk.open("resume")).wait_for("> Tidy the cart", "Esc quit")
    assert terminal.lines[2].endswith("open")
    assert desk.started(DOWN + ENTER) == [older.stem]
    desk.open("resume", cwd=desk.home.path).wait_for("2 sessions in")
    assert desk.finish(ESCAPE) == (130, "")


@pytest.mark.parametrize("command", ["pick", pytest.param("resume", marks=pytest.mark.slow)])
def test_a_key_continues_the_session_in_another_agent(desk, command):
    desk.said("Retry the stripe webhooks")
    desk.client.rename(desk.client.with_name("pi"))
    (terminal := desk.open(command, "stripe")).wait_for("> Retry")
    terminal.type(CTRL_O)
    terminal.wait_for("Continue in:")

    [session] = desk.started(re.search(r"(\d) pi", terminal.lines[-1])[1])

    [converted] = (desk.home.path / ".pi").rglob(f"*{session}.jsonl")
    assert "Retry the stripe webhooks" in converted.read_text()


def test_a_script_gets_no_picker(desk):
    desk.said("Retry the stripe webhooks")
    assert "neither a file nor a known session" in desk.home.riffd("resume", "stripe webhooks").err
    assert desk.home.riffd("resume", "stripe", "webhooks").code == 2
    assert "needs a terminal" in desk.home.riffd("pick").err


async def rows_of(service, **options):
    return list(map(PickerRow._make, (await perform(service, "picker_list", {"cwd": "/", **options}))["rows"]))


async def test_it_lists_and_previews_every_agent(home, start_service):
    for subject in SUBJECTS.values():
        subject.place(home.path, subject.healthy(Random(1)))
    rows = await rows_of(service := await start_service())

    assert sorted(row.agent for row in rows) == sorted(SUBJECTS)
    assert [row.agent for row in await rows_of(service, agent="pi")] == ["pi"]
    for row in rows:
        turns = await perform(service, "last_turns", {"path": row.path})
        assert any(speaker == "You" and "USER_" in text for speaker, text, _ in turns), row.agent


async def test_states_subagents_and_what_is_forgotten_or_excluded(home, start_service):
    paths = {name: home.write(chat(f"walrus {name}"), f"{name}.jsonl") for name in ("deleted", "forgotten", "parent")}
    home.write(broken_chain(), "damaged.jsonl")
    home.write(b'{"type":"summary","summary":"walrus"}\n', "empty.jsonl")
    home.write(chat("walrus", cwd="/work/secret"), "../-work-secret/excluded.jsonl")
    (helper := subagent()).user("the kumquat import")
    home.write(helper, "parent/subagents/agent-a1.jsonl")
    await caught_up(start_service, mode="observe")
    await start_service(close=True)
    paths["deleted"].unlink()
    assert home.riffd("forget", "--yes", "forgotten").code == 0
    paths["forgotten"].unlink(missing_ok=True)
    service = await start_service(exclude=["/work/secret"])

    async def found(query):
        hits = await perform(service, "picker_search", {"cwd": "/", "query": query, "everywhere": True})
        return sorted(Path(path).stem for path, _ in hits["sessions"])

    states = {row.id: row.state for row in await rows_of(service)}
    assert states == {"deleted": "archived", "parent": "ok", "damaged": "damaged"}
    assert await found("walrus") == ["deleted", "parent"]
    assert await found("kumquat") == ["parent"]
    assert await perform(service, "last_turns", {"path": str(home.projects / "-work-secret/excluded.jsonl")}) == []


async def test_the_preview_reaches_back_past_a_long_result(home, start_service):
    (transcript := chat("first", "second")).user(result("t1", "x" * 400_000))
    transcript.assistant("Finished.")
    path = home.write(transcript)
    service = await caught_up(start_service, mode="observe")

    turns = await perform(service, "last_turns", {"path": str(path)})

    assert [text for _, text, _ in turns] == ["first", "Done.", "second", "Finished."]


@pytest.mark.parametrize(
    ("typed", "is_session"),
    [("add", False), ("add1234", True), ("README.md", False), ("src", False), ("gone/x.jsonl", True), ("", False)],
)
async def test_words_are_told_from_ids(home, start_service, typed, is_session):
    home.write(chat("hello"), "add12345-1111-4111-8111-111111111111.jsonl")
    (home.path / "src").mkdir()
    (home.path / "README.md").write_text("Hello")
    assert await perform(await start_service(), "names_session", {"cwd": str(home.path), "typed": typed}) is is_session


TITLES = ["Strip the whitespace", "Retry Stripe webhooks", "Die Straße, issue 1234", "🚀 Launch"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", [0, 1, 2, 3]),
        ("stripe", [1, 0]),
        ("webhoks stirpe", [1]),
        ("wbeho", [1]),
        ("whitspaec", [0]),
        ("STRASSE", [2]),
        ("1235", []),
        ("🚀", [3]),
        ("launch shop main", [3]),
        ("id2", [2]),
        ("stripe kafka", []),
    ],
)
def test_typing_filters_titles_and_forgives_a_typo(typed, expected):
    rows = [
        PickerRow("", f"id{n}", title, "pi", "/a/shop", "main", "", 0, "ok", True) for n, title in enumerate(TITLES)
    ]
    assert RowMatcher(rows).matching(typed) == [rows[number] for number in expected]
