"""A found secret is masked wherever riffd shows text or sends it to a server."""

import subprocess
import urllib.request
from random import Random

import pytest

from riffd.base.errors import RiffdError
from riffd.base.text import TextMask
from riffd.features.secrets.scanner import Scanner
from tests.acting import problems, query
from tests.builder import Transcript, broken_chain, call, result
from tests.facade import perform
from tests.features.secrets.leaks import ANTHROPIC, GITHUB, PASSWORD, has_part_of, listed, printed, typed
from tests.home import RIFFD

SECRETS = (GITHUB, PASSWORD, ANTHROPIC[13:])


def leaks(shown):
    return [secret[:4] for secret in SECRETS if has_part_of(secret, shown)]


def session():
    """Its title ends in the middle of a key, and its repair's diff shows a line with one."""
    transcript = Transcript()
    transcript.user(f"{'please ' * 5}{ANTHROPIC}")
    transcript.assistant("noted")
    transcript.user(f"again {GITHUB}", parent="missing")
    transcript.assistant("noted")
    return printed(transcript=transcript)


def test_no_excerpt_keeps_twelve_characters_of_a_secret_and_no_position_moves():
    random, mask = Random(0), TextMask([GITHUB, ANTHROPIC, "hunter2!x"])
    text = f"a {GITHUB}{GITHUB} b {ANTHROPIC}, hunter2!x end"
    for start, end in (sorted(random.sample(range(len(text) + 1), 2)) for _ in range(500)):
        masked = mask.text(excerpt := f"…{text[start:end]}…")
        assert len(masked) == len(excerpt)
        assert not has_part_of(GITHUB, masked)
        assert not has_part_of(ANTHROPIC, masked)
        assert "hunter2!x" not in masked


def test_text_that_only_shares_a_prefix_with_a_key_stays():
    text = f"keys start with {ANTHROPIC[:13]} and are long"
    assert TextMask([ANTHROPIC]).value({"texts": [text, (1, None)]}) == {"texts": [text, (1, None)]}


async def test_search_and_the_agents_tools_mask_it_until_it_is_dismissed(home, start_service):
    path = home.write(session())
    await (service := await start_service()).catch_up()
    place = {"project": "", "session": path.stem}
    start, page = {"version": 0, "line": 1, "start": 0, "characters": 8000}, {"project": "", "offset": 0, "limit": 5}
    asked = {
        "search": {"query": "GITHUB_TOKEN"},
        "search_project": {**page, "query": "please"},
        "list_project": page,
        "read_in_project": place | start,
        "explain_in_project": place,
        "picker_list": {"cwd": "/"},
        "last_turns": {"path": str(path)},
    }
    for operation, arguments in asked.items():
        shown = await perform(service, operation, arguments)
        assert "[REDACTED]" in str(shown), operation
        assert leaks(shown) == [], operation

    pieces, following = "", {"line": 1, "start": 0}
    while following and following["line"] == 1:
        lines = await perform(service, "read_in_project", {**place, **start, **following, "characters": 10})
        pieces, following = pieces + "".join(part["text"] for part in lines["parts"]), lines["next"]
    assert "please [REDACTED]" in pieces

    await perform(service, "dismiss_secrets", {"ids": [(await listed(service))["github-pat"]["id"]]})
    assert leaks(await perform(service, "read_in_project", place | start)) == ["ghp_"]
    assert (
        len(leaks(await perform(await start_service(secrets={"mask": False}), "read_in_project", place | start))) == 3
    )


def cut_at(length):
    return " postgresql://billing:Xk7qP2vL9mZt4w".rjust(length + 1, "-") + "@db.shop.internal/billing"


async def test_a_title_and_a_snippet_show_no_part_of_a_short_password_at_a_cut(home, start_service):
    transcript = Transcript()
    transcript.user(cut_at(120))
    transcript.assistant(f"needle {cut_at(173)}")
    transcript.user(cut_at(1500))
    home.write(transcript)
    await listed(service := await start_service())
    [session] = (await perform(service, "search", {"query": "needle"}))["sessions"]
    page = await perform(service, "lines_page", {"key": session["key"], "line": 2})
    assert "postgresql://billing:" in session["snippets"][0]["text"]
    assert "Xk7q" not in str([session, page])


async def test_a_search_confirms_no_guess_at_the_start_of_a_masked_secret(home, start_service):
    transcript = Transcript()
    transcript.user(cut_at(50))
    home.write(transcript)
    await listed(service := await start_service())
    guesses = ("illing:", "billing:Xk7qP", "billing:Xk7zP", "Xk7qP2vL9mZt4w")
    assert [(await perform(service, "search", {"query": each}))["total"] for each in guesses] == [1, 0, 0, 1]


async def test_the_session_page_shows_no_part_of_a_short_password_at_a_cut(home, start_service):
    transcript = Transcript()
    transcript.user(cut_at(100))
    transcript.assistant(call("t1", "Bash", command=cut_at(140)))
    transcript.user(result("t1", cut_at(4000)))
    path, service = home.write(transcript), await start_service()
    await listed(service)
    page = await perform(service, "session_page", {"session": path.stem})
    assert "Xk7q" not in str({**page, "session": None})


async def test_a_markdown_export_is_scanned_and_masked_and_the_jsonl_stays_exact(home, start_service, tmp_path):
    path, service = home.write(session()), await start_service()
    for name, markdown in (("text.md", True), ("exact.jsonl", False)):
        await perform(
            service, "export", {"session": str(path), "cwd": "/", "output": str(tmp_path / name), "markdown": markdown}
        )
    assert "GITHUB_TOKEN=[REDACTED]" in (tmp_path / "text.md").read_text()
    assert leaks((tmp_path / "text.md").read_text()) == []
    assert (tmp_path / "exact.jsonl").read_bytes() == path.read_bytes()


async def test_a_server_gets_no_text_before_it_is_scanned_and_then_gets_it_masked(
    home, start_service, server, monkeypatch
):
    async def broken(self, data):
        raise RiffdError("it is broken")

    home.write(session())
    home.write(broken_chain())
    service = await start_service(database={**server.settings, "store_text": True})
    with monkeypatch.context() as patched:
        patched.setattr(Scanner, "scan", broken)
        await service.catch_up()
        assert not await service.store.flush()
        assert await service.database.select("SELECT * FROM message, session, chunk") == []

    assert await service.store.flush()

    rows = await query(service, "SELECT * FROM session, message, long_message, issue, repair, duplicate, reread")
    assert "GITHUB_TOKEN=[REDACTED]" in str(rows)
    assert leaks(rows) == []
    assert await query(service, "[count(SELECT * FROM repair), count(SELECT * FROM chunk)]") == [2, 1]
    await service.catch_up()
    assert await problems(service) == []


@pytest.mark.slow
def test_no_page_of_the_dashboard_shows_it(home):
    path = home.write(typed(f"this:\n```sh\nexport KEY={ANTHROPIC}\n```", session()))
    home.riffd("run", "--once")
    [repair] = home.riffd("repairs", "--json").json["repairs"]
    dashboard = home.spawn([RIFFD, "dashboard", "--port", "0"], stdout=subprocess.PIPE, text=True)
    base, _, token = next(w for line in dashboard.stdout for w in line.split() if w.startswith("http://")).partition(
        "?"
    )
    [key] = (each.name for each in (home.data / "archive").iterdir())
    for page in (
        "?",
        "secrets?",
        "sessions?q=again&",
        f"sessions/{path.stem}?",
        f"sessions/{key}/lines?line=3&",
        f"repairs/{repair['id']}?",
    ):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{base}{page}{token}") as response:
            html = response.read().decode()
        assert ("ghp_…" if page == "secrets?" else "REDACTED") in html, page
        assert leaks(html) == [], page
