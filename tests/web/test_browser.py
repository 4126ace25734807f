"""The real command, a real daemon and Debian's Chromium."""

import re

from playwright.sync_api import expect

from tests.builder import broken_chain, turns
from tests.web.serving import start_dashboard

SCRIPT = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"


def about(prompt):
    transcript = broken_chain()
    transcript.records[0]["message"]["content"] = prompt
    return transcript


def test_find_a_session_by_keyboard_and_open_its_repair(home, page):
    home.write(about("Migrate the invoices table"))
    home.write(turns())
    _, url = start_dashboard(home)
    daemon = home.daemon()
    [repair] = daemon.wait_until(repairs=1)["latest_repairs"]
    page.goto(url)

    page.keyboard.press("/")
    page.keyboard.type("invoice\n")
    expect(page.locator("#sessions > li")).to_have_count(1)
    expect(page.locator("mark")).to_have_text("invoices")
    page.get_by_role("link", name="Migrate the invoices table", exact=True).press("Enter")
    expect(page.locator("#L11")).to_contain_text("Repaired: broken-chain")
    expect(page.get_by_text("OUT_t1")).to_be_hidden()
    page.locator("#L3 summary").press("Enter")
    expect(page.get_by_text("OUT_t1")).to_be_visible()
    page.get_by_role("link", name="See the repair").press("Enter")

    expect(page.locator("del")).to_have_text("00000000-0000-4000-8000-000000000000")
    expect(page.locator("ins")).to_have_text(broken_chain().records[9]["uuid"])
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"riffd undo {repair['id']}"


def test_a_daemon_starts_under_an_open_page_and_its_repair_arrives_there_as_text(home, page):
    page.goto(start_dashboard(home)[1])
    expect(page.get_by_text("Daemon stopped")).to_be_visible()
    page.evaluate("window.isSameDocument = true")

    home.daemon()
    expect(page.get_by_text("Daemon running")).to_be_visible()
    expect(page.get_by_text("No repairs yet")).to_be_visible()
    home.write(about(f"x{SCRIPT}"))

    expect(page.locator("#feed .title")).to_have_text(f"x{SCRIPT}")
    expect(page.get_by_role("link", name="Messages brought back")).to_contain_text("10")
    assert page.evaluate("Chart.getChart(document.querySelector('canvas')).data.datasets[0].data.at(-1)") == 1
    assert page.evaluate("[window.isSameDocument, window.ran]") == [True, None]

    page.locator("#feed .title").click()
    page.get_by_role("link", name=SCRIPT).click()
    expect(page.locator("#L1 .text")).to_have_text(f"x{SCRIPT}")
    expect(page.locator("main script, main img")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_every_page_fits_a_narrow_screen_and_keeps_the_chosen_theme(home, page):
    home.write(about("unbreakable" * 40))
    _, url = start_dashboard(home)
    assert home.riffd("run", "--once").code == 0
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 246, 248)")
    page.get_by_role("button", name="light and dark").click()

    for link in ("Sessions", "unbreakable", "See the repair", "Repairs", "Duplicates", "Waste", "Overview"):
        page.get_by_role("link", name=re.compile(f"^{link}")).first.click()
        page.wait_for_load_state()
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 20)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, link
