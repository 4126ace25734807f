import html
import re
import shutil
from random import Random

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript, broken_chain, call, result
from tests.features.secrets.leaks import GITHUB
from tests.home import FIXTURES, PUBLIC
from tests.web.serving import TOKEN, sync, visiting

PAGES = ("/", "/sessions", "/repairs", "/duplicates", "/waste", "/secrets")
PASSAGE = (
    "The query fetches every matching product and then keeps one page of them. A short query matches most of the "
    "catalogue, so nearly all of that work is thrown away. Passing a limit to the database returns only what is shown."
)


def repetitive(file="/app/a.py", model="claude-opus-5-5", **common):
    """One wasted read and one duplicated response."""
    transcript = Transcript(**common)
    transcript.user("look")
    for name in ("t1", "t2"):
        transcript.assistant(call(name, file_path=file), model=model)
        transcript.user(result(name, "some contents " * 50))
    transcript.assistant(f"{PASSAGE}\n\n{PASSAGE}", model=model)
    return transcript


async def crawl(client):
    """Every page that links lead to, by its path."""
    pages, waiting = {}, ["/"]
    while waiting:
        response = await client.get(path := waiting.pop())
        assert response.status_code == 200, path
        pages[path] = response.text
        own = re.sub(r'<a href="https?://[^>]* rel="noopener noreferrer"', "", response.text)  # Links in Markdown.
        links = (html.unescape(link) for link in re.findall(r'(?:href|src)="([^"#]+)', own))
        for link in links if "html" in response.headers["content-type"] else ():
            assert link.startswith("/"), f"{path} loads {link}"
            assert f"token={TOKEN}" in link
            if (target := link.partition("?")[0]) not in (*pages, *waiting):
                waiting.append(target)
    return pages


async def test_a_request_needs_the_token_and_this_machine_as_its_host():
    async with visiting() as client:
        del client.headers["Authorization"]
        for path in (*PAGES, "/metrics", "/pulse", "/static/base.css", "/nowhere"):
            for token in ("", "wrong", TOKEN[:-1], "é"):
                assert (await client.get(path, params={"token": token})).status_code == 403
        for host, code in {"localhost:9": 200, "evil.test": 403, "127.0.0.1.evil.test": 403, "": 403}.items():
            response = await client.get("/pulse", params={"token": TOKEN}, headers={"Host": host})
            assert response.status_code == code
            assert response.headers["Cache-Control"] == "no-store"
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]


async def test_a_bad_request_says_what_is_wrong():
    async with visiting() as client:
        for path, code, message in [
            ("/sessions/<b>", 404, "There is no session “&lt;b&gt;”"),
            ("/repairs/r123", 404, "There is no repair “r123”"),
            ("/nowhere", 404, "There is no such page"),
            ("/static/%2e%2e/app.py", 404, "There is no such page"),
            ("/sessions?page=-1", 400, "The page must be a whole number"),
            ("/sessions?project=~%00", 400, "NUL"),
            ("/sessions?state=odd", 400, "There is no state “odd”"),
            (f"/sessions?q={'a' * 10_001}", 400, "10,000"),
            ("/sessions/none/lines", 404, "There is no session"),
            ("/waste?agent=hal", 400, "There is no agent"),
        ]:
            response = await client.get(path)
            assert response.status_code == code, path
            assert message in response.text, path
        assert (await client.post("/repairs")).status_code == 405


async def test_every_empty_page_says_what_to_run():
    async with visiting() as client:
        for path in PAGES:
            assert re.search(r'class="empty".*?<code>riffd ', (await client.get(path)).text), path


async def test_markup_and_escapes_stay_text_on_every_page(home, monkeypatch):
    monkeypatch.delenv("RIFFD_SECRETS__SCAN")
    nasty = "<img src=x onerror=alert(1)>\"'{{7*7}}\x1b[2J\u202e"
    transcript = repetitive(f"/{nasty}", nasty, cwd=f"/{nasty}", version=nasty)
    transcript.records[0]["message"]["content"] = nasty
    transcript.user(nasty, parent=nasty)
    transcript.assistant(call("t3", nasty, command=nasty), nasty)
    transcript.user(result("t3", f"{nasty}\ud800 {GITHUB}"))
    home.write(transcript, f"{nasty}.jsonl")
    await sync()

    async with visiting() as client:
        pages = await crawl(client)
        pages["search"] = (await client.get("/sessions", params={"q": nasty, "all": 1})).text

    shown = {path: page for path, page in pages.items() if not path.startswith(("/static/", "/metrics"))}
    assert len(shown) == len(PAGES) + 3
    for path, page in shown.items():
        assert "onerror" in page, path
        assert not re.search("<img src=x|\x1b|\u202e", page), path


@pytest.mark.parametrize("folder", [FIXTURES / "injected" / "2.1.328", PUBLIC / "spotter"], ids=["damaged", "public"])
@pytest.mark.slow
async def test_every_link_leads_to_a_page(home, folder):
    if not folder.is_dir():
        pytest.skip("the public transcripts are absent")
    if folder.is_relative_to(PUBLIC):
        await sync(watch=[folder], mode="observe")
    else:
        shutil.copytree(folder, home.project)
        await sync()

    async with visiting() as client:
        pages = await crawl(client)

    assert sum(path.startswith("/sessions/") for path in pages) > 1
    assert any(path.startswith("/repairs/") for path in pages) != folder.is_relative_to(PUBLIC)


@pytest.mark.parametrize("name", sorted(SUBJECTS.keys() - {"claude"}))
@pytest.mark.slow
async def test_no_page_of_another_agents_damage_and_repairs_speaks_of_claude(home, name):
    subject, random = SUBJECTS[name], Random(0)
    for fault in subject.faults:
        subject.place(home.path, subject.plant(subject.healthy(random), [fault], random).data)
    await sync()

    async with visiting() as client:
        pages = await crawl(client)

    assert any(path.startswith("/repairs/") for path in pages)
    assert [path for path, page in pages.items() if "Claude" in page] == []


async def test_metrics_count_what_happened_and_name_no_session(home):
    repaired = home.write(broken_chain())
    home.write(repetitive())
    await sync()

    async with visiting() as client:
        text = (await client.get("/metrics")).text

    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    expected = {
        ("riffd_repairs_total",): 1,
        ("riffd_issues_repaired_total", "broken-chain"): 1,
        ("riffd_messages_brought_back",): 10,
        ("riffd_issues_open", "loses_history"): 0,
        ("riffd_duplicates", "model"): 1,
        ("riffd_wasted_calls",): 1,
        ("riffd_up",): 0,
        ("riffd_database_up",): 1,
    }
    assert {name: values[name] for name in expected} == expected
    assert values["riffd_wasted_tokens",] > 0
    assert repaired.stem not in text
    assert "/" not in text
