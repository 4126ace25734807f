"""The dashboard's account of sync, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.features.sync.conftest import host, ssh  # noqa: F401
from tests.features.sync.homes import Host, pair
from tests.features.sync.machines import SESSION
from tests.features.sync.ssh import install_riffd, kill, ssh_of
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
    expect(card).to_contain_text(f"Also continued on {HOST}")
    expect(card).to_contain_text("only-there")
    expect(card).to_contain_text("ASK_alice.")
    expect(card).to_contain_text("ASK_1.")
    expect(card).to_contain_text("Last seen")
    card.get_by_role("link").nth(1).click()
    expect(page.locator("main")).to_contain_text("ASK_bob")


@pytest.fixture(params=["server", "ssh"])
def linked(request, tmp_path):
    """Two machines in a group, and a function that takes their relay out of reach."""
    if request.param == "server":
        make = request.getfixturevalue("host")
        pair(alice := make("alice"), bob := make("bob"))
        yield alice, bob, lambda daemon: request.getfixturevalue("server").kill()
        return
    stand_in, alice, bob = request.getfixturevalue("ssh"), Host(tmp_path / "alice", None), Host(tmp_path / "bob", None)
    stand_in.add("bob", bob.home)
    install_riffd(bob.home)
    assert alice.riffd("sync", "connect", "bob").code == 0

    def cut(daemon):
        stand_in.behave("echo 'ssh: connect to host bob port 22: Connection refused' >&2; exit 255")
        kill(ssh_of(daemon))

    yield alice, bob, cut
    for each in (alice, bob):
        each.home.stop_everything()


def test_a_machine_is_up_to_date_only_while_that_is_known(linked, page):
    alice, bob, cut = linked
    daemon, others_daemon = alice.home.daemon(), bob.home.daemon()
    page.route("**/?token=*", lambda route: route.fulfill(response=(sent := route.fetch()), body=without_timer(sent)))
    page.goto(start_dashboard(alice.home)[1])
    badge, within = page.locator("#sync .badge"), {"timeout": 30_000}
    expect(badge).to_have_text("Up to date", **within)

    others_daemon.stop()
    alice.talk("1")
    expect(badge).to_contain_text("behind", ignore_case=True, **within)
    assert "bob is behind" in alice.riffd("status").out
    bob.home.daemon()
    expect(badge).to_have_text("Up to date", **within)

    daemon.stop()
    expect(badge).to_have_text("Unknown", **within)
    assert "up to date" not in alice.riffd("status").out
    daemon = alice.home.daemon()
    expect(badge).to_have_text("Up to date", **within)

    cut(daemon)
    expect(badge).to_have_text("Unknown", **within)
    expect(page.locator(".health .good", has_text="Sync")).to_have_count(0)
    expect(page.locator("#needs-you li")).to_have_count(1)
    text = alice.riffd("status").out
    assert text.count("Connection refused") == 1, text
    assert "Errno" not in text + page.content()


def without_timer(response):
    """Only the pulse is left to refresh the page."""
    return response.text().replace('data-refresh-seconds="10"', 'data-refresh-seconds="600"')
