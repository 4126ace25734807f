"""What pages say of a session, a repair and the totals, in a real browser."""

import re

from playwright.sync_api import expect

from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, turns
from tests.web.test_app import repetitive

ONE, TWO = "abcdef01-0000-4000-8000-000000000001", "abcdef02-0000-4000-8000-000000000002"


def refused():
    transcript = turns()
    transcript.user("one more")
    transcript.api_error("something that no rule knows")
    return transcript


def titled(title, transcript):
    transcript.records[0]["message"]["content"] = title
    return transcript


def latest_repair(site):
    return site.ask("repairs")["repairs"][0]["id"]


def test_the_start_of_an_id_opens_its_page_or_offers_the_choice(home, site, page):
    home.write(titled("First", broken_chain()), f"{ONE}.jsonl")
    home.write(titled("Second", broken_chain(session=TWO)), f"{TWO}.jsonl")
    site.sync()
    repair = latest_repair(site)

    for typed in (ONE[:8], ONE[:8].upper(), f"{ONE}.jsonl"):
        page.goto(site.url(f"/sessions/{typed}"))
        expect(page.locator("h1")).to_have_text("First")
    page.goto(site.url("/sessions/abcdef"))
    expect(page.locator(".rows > li")).to_have_count(2)
    page.get_by_role("link", name="Second").click()
    expect(page.locator("h1")).to_have_text("Second")
    page.goto(site.url(f"/repairs/{repair[:7]}"))
    expect(page.locator("h1")).to_have_text(f"Repair {repair}")
    page.goto(site.url("/repairs/r"))
    expect(page.locator(".rows > li")).to_have_count(2)


def test_an_emptied_session_keeps_its_title_and_its_project(home, site, page):
    path = home.write(titled("Migrate the invoices", turns()))
    site.sync()
    path.write_bytes(b"")
    site.sync()

    page.goto(site.url("/sessions?project=/home/dev/app"))
    page.get_by_role("link", name="Migrate the invoices").click()
    expect(page.locator("h1")).to_have_text("Migrate the invoices")
    expect(page.get_by_text("The transcript was emptied")).to_be_visible()


def test_a_refused_session_is_never_said_to_load_even_once_it_is_deleted(home, site, page):
    path = home.write(refused())
    site.sync()
    page.goto(site.url(f"/sessions/{path.stem}"))
    expect(page.locator(".loads")).to_contain_text("The API refuses it")
    expect(page.get_by_text("would load")).to_have_count(0)

    path.unlink()
    site.sync()

    expect(page.get_by_text("The transcript was deleted")).to_be_visible()
    expect(page.locator(".loads")).to_contain_text("The API refuses it")
    expect(page.locator(".heading")).to_contain_text("Blocks resume")
    expect(page.locator("#L17")).to_contain_text("In the archived copy: refused-request")


def test_a_truncated_session_is_not_healthy_and_its_command_brings_the_rest_back(home, site, page):
    path = home.write(turns(3))
    site.sync()
    home.write(turns(1), path.name)
    for address in ("/sessions", f"/sessions/{path.stem}"):
        page.goto(site.url(address))
        expect(page.locator("main .badge")).to_have_text(["Changed since"])

    site.sync()

    expect(page.locator(".heading .badge")).to_have_text(["Loses history"])
    expect(page.locator(".loads")).to_have_text("5 messages would load")
    expect(page.get_by_text("10 more were cut from the file")).to_be_visible()
    assert home.riffd(*page.locator(".command code").first.inner_text().split()[1:]).code == 0
    expect(page.locator(".loads")).to_have_text("15 of 15 messages would load")


def test_an_undo_is_offered_only_where_it_would_work(home, site, page):
    paths = {name: home.write(titled(name, broken_chain())) for name in ("grown", "deleted", "emptied", "rewritten")}
    site.sync()
    repairs = {each["path"]: each["id"] for each in site.ask("repairs")["repairs"]}
    home.write(paths["grown"].read_bytes() + b'{"type":"tag"}\n', paths["grown"].name)
    paths["deleted"].unlink()
    paths["emptied"].write_bytes(b"")
    home.write(turns(1), paths["rewritten"].name)
    site.sync()

    page.goto(site.url("/repairs"))
    expect(page.locator(".command code")).to_have_text([f"riffd undo {repairs[str(paths['grown'])]}"])
    for name in ("rewritten", "emptied", "deleted"):
        page.goto(site.url(f"/repairs/{repairs[str(paths[name])]}"))
        expect(page.locator("aside")).to_contain_text(re.compile(f"transcript (was|has been) {name}"))
        expect(page.get_by_text("riffd undo")).to_have_count(0)
    assert home.riffd(*page.locator(".command code").inner_text().split()[1:]).code == 0
    expect(page.locator(".command code")).to_have_text(f"riffd undo {repairs[str(paths['deleted'])]}")
    assert site.ask("undo", repair_id=repairs[str(paths["deleted"])])["skipped"] == []


def test_a_move_is_in_the_audit_trail_as_the_command_lists_it(home, site, page):
    home.write(turns())
    (home.path / "new").mkdir()
    site.sync()
    move = site.ask("move", old="/home/dev/app", new=str(home.path / "new"), cwd="/")["id"]

    page.goto(site.url("/repairs"))
    expect(page.locator(".rows > li")).to_have_count(site.ask("repairs")["total"])
    page.get_by_role("link", name="/home/dev/app → ~/new").click()
    expect(page.locator(".command code")).to_have_text(f"riffd undo {move}")
    expect(page.get_by_role("link", name="USER_1")).to_be_visible()


def test_pages_count_as_commands_do_and_name_subagents_apart(home, site, page):
    rewound = turns(1)
    fork = rewound.last
    home.write(rewound.turn(2).turn(3, parent=fork), f"{ONE}.jsonl")
    home.write(repetitive(), f"{TWO}.jsonl")
    home.write(repetitive(isSidechain=True, session=TWO), f"{TWO}/subagents/agent-a1.jsonl")
    home.write(subagent().turn(1).turn(2, parent=ONE), f"{ONE}/subagents/agent-a2.jsonl")
    site.sync(mode="observe")
    status, explained = site.ask("status"), site.ask("explain", session=ONE, cwd="/")

    assert site.ask("sessions")["total"] == 2
    assert "2 sessions and 2 subagents" in home.riffd("status").out
    page.goto(site.url())
    expect(page.locator(".heading")).to_contain_text("2 sessions and 2 subagents")
    expect(page.get_by_role("link", name="Open issues")).to_have_text(
        f"Open issues {status['issues_open']} in 1 subagent"
    )
    page.goto(site.url("/sessions"))
    expect(page.locator(".tabs small")).to_have_text(["2", str(status["sessions_with_issues"]), "0", "0"])
    page.goto(site.url("/waste"))
    expect(page.locator(".stats")).to_contain_text("in 1 session and 1 subagent")
    page.goto(site.url(f"/sessions/{ONE}"))
    expected = f"{explained['messages_loaded']} of {explained['messages_total']} messages would load"
    expect(page.locator(".loads")).to_have_text(expected)


def test_rows_of_sessions_with_one_title_differ_by_their_ids(home, site, page):
    for name in (ONE, TWO):
        home.write(repetitive(session=name), f"{name}.jsonl")
    site.sync()

    for address in ("/waste", "/duplicates"):
        page.goto(site.url(address))
        ids = page.locator("section", has_text="By session").locator("li code")
        assert sorted(ids.all_inner_texts()) == [ONE[:8], TWO[:8]], address
