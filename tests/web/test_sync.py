"""The dashboard's account of sync, in a real browser."""

from playwright.sync_api import expect

from tests.features.sync.conftest import host  # noqa: F401
from tests.features.sync.homes import pair
from tests.features.sync.machines import SESSION
from tests.web.serving import start_dashboard

HOST = "<img src=x>"


def test_the_overview_shows_the_machines_what_diverged_and_what_waits(host, page):  # noqa: F811
    alice, bob = host("alice"), host("bob", name=HOST)
    for each in (alice, bob):
        each.talk(each.home.path.name)
    bob.project = bob.home.path / "only-there"
    bob.talk("1", bob.path(f"{SESSION[:-1]}2"))
    pair(alice, bob)
    bob.run_once()
    alice.home.daemon()
    page.goto(start_dashboard(alice.home)[1])
    card = page.locator("#sync")
    expect(card).to_contain_text(f"Went on at {HOST} too")
    expect(card).to_contain_text("only-there")
    expect(card).to_contain_text("ASK_alice.")
    expect(card).to_contain_text("ASK_1.")
    expect(card).to_contain_text("Last seen")
    card.get_by_role("link").nth(1).click()
    expect(page.locator("main")).to_contain_text("ASK_bob")
