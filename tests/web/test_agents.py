"""Every agent's sessions on every page, in a real browser."""

from random import Random

from playwright.sync_api import expect

from riffd.base.source import BytesSource
from tests.agents.codex.homes import CodexHome
from tests.agents.subjects import SUBJECTS
from tests.web.test_app import repetitive


def repairable(subject):
    """A session that the daemon repairs at first sight."""
    for fault in subject.faults:
        data = subject.plant(subject.healthy(random := Random(fault)), [fault], random).data
        issues = subject.inspector.read(source := BytesSource(data)).check(source).issues
        if any(issue.fix == "safe" and issue.severity != "minor" for issue in issues):
            return data
    raise AssertionError(f"no fault of {subject.name} has a safe fix")


def test_the_chosen_agent_holds_from_page_to_page_and_no_other_is_spoken_of(home, site, page):
    for subject in SUBJECTS.values():
        subject.place(home.path, repairable(subject))
    site.sync()
    titles = {name: subject.agent.title for name, subject in SUBJECTS.items()}

    def go_to(name):
        page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)

    page.goto(site.url())
    expect(page.locator("#feed > li")).to_have_count(len(titles))
    for name, title in titles.items():
        page.get_by_role("navigation", name="Agent").get_by_role("link", name=title, exact=True).click()
        expect(page.locator("#feed > li")).to_have_count(1)
        expect(page.locator(".heading")).to_contain_text("1 session")
        for section in ("Duplicates", "Waste", "Sessions", "Repairs"):
            go_to(section)
            expect(page.locator(".agents [aria-current]")).to_have_text(title)
            if section in ("Sessions", "Repairs"):
                expect(page.locator(".rows > li .meta")).to_contain_text([title])
                expect(page.locator(".rows > li")).to_have_count(1)
        page.locator(".rows .title").click()
        expect(page.locator(".heading .meta")).to_contain_text(title)
        page.locator(".heading .meta a").click()
        expect(page.locator(".heading .meta")).to_contain_text(title)
        expect(page.locator(".assistant .speaker").first).to_have_text(title.split()[0])
        expect(page.locator(".command code").nth(1)).to_contain_text(name)
        assert ("Claude" in page.locator("body").inner_text()) == (name == "claude")
        go_to("Overview")


def test_the_reports_show_only_the_chosen_agent(home, site, page):
    home.write(repetitive())
    site.sync()

    for address, nothing in (("/waste", "No wasted reads"), ("/duplicates", "No responses")):
        page.goto(site.url(f"{address}?agent=Claude"))
        expect(page.locator("section", has_text="By session")).to_contain_text("Claude Code")
        page.goto(site.url(f"{address}?agent=pi"))
        expect(page.locator(".empty")).to_contain_text(nothing)


def test_the_id_of_a_session_in_several_files_opens_the_one_that_a_resume_takes(home, site, page):
    codex = CodexHome(home.path)
    codex.revert(first := codex.session())
    site.sync()

    page.goto(site.url(f"/sessions/{first.stem[-36:]}"))

    expect(page.locator(".user .text").last).to_have_text("USER_3")
    page.locator("aside p", has_text="It continues").get_by_role("link").click()
    expect(page.locator(".user .text")).to_have_text(["USER_1", "USER_2"])


def test_a_repair_shows_what_it_changed_outside_the_transcript(home, site, page):
    codex = CodexHome(home.path)
    codex.open_once(path := codex.session(), history_mode="legacy")
    [repair] = site.ask("fix", targets=[str(path)], cwd="/")["repairs"]

    page.goto(site.url(f"/repairs/{repair['id']}"))

    expect(page.locator("#diff")).to_contain_text("The transcript itself is as it was")
    expect(page.locator("#outside")).to_contain_text("history_mode from legacy to paginated")
