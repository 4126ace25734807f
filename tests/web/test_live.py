"""Open pages follow what happens, and say so when they cannot. A real daemon, and a real browser."""

import signal
import socket
from contextlib import ExitStack, suppress

import pytest
from playwright.sync_api import expect

from riffd import hook
from riffd.api import client
from riffd.base import system
from tests.builder import broken_chain, turns
from tests.facade import request
from tests.web.serving import serving
from tests.web.test_app import PAGES


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(client._PATIENCE_SECONDS, "pulse", 2)
    monkeypatch.setattr(client, "_SECONDS_BETWEEN_PULSES", 0.1)


def warning(page):
    return page.locator(".strip:visible")


def test_every_page_says_that_the_daemon_has_stopped(home, site, page):
    path, daemon = home.write(broken_chain()), home.daemon()
    [repair] = daemon.wait_until(repairs=1)["latest_repairs"]
    page.goto(site.url(f"/sessions/{path.stem}"))
    expect(warning(page)).to_have_count(0)

    daemon.stop()

    expect(warning(page)).to_contain_text("The daemon is not running")
    for address in (*PAGES, f"/repairs/{repair['id']}", "/nowhere"):
        page.goto(site.url(address))
        assert "The daemon is not running" in warning(page).inner_text(), address


def test_a_hung_daemon_is_named_on_an_open_page_and_on_a_new_one_which_then_recovers(home, site, page, impatient):
    path, daemon = home.write(turns()), home.daemon()
    daemon.wait_until(sessions=1)
    page.goto(site.url())

    daemon.process.send_signal(signal.SIGSTOP)

    expect(warning(page)).to_contain_text("The daemon does not answer")
    expect(page.locator("h1")).to_have_text("Overview")
    expect(page.get_by_text("Daemon running")).to_be_hidden()
    assert page.goto(site.url(f"/sessions/{path.stem}")).status == 503
    expect(warning(page)).to_contain_text("The daemon does not answer")
    with pytest.raises(client.HungDaemonError):
        client.ask_daemon(request("repairs_page"))  # It hung after the page's pulse was taken.

    daemon.process.send_signal(signal.SIGCONT)

    expect(page.locator("h1")).to_have_text("USER_1")
    expect(warning(page)).to_have_count(0)


def test_a_daemon_whose_queue_is_full_counts_as_hung(home):
    home.data.mkdir(parents=True)
    with ExitStack() as stack, system.socket_address(home.data / hook.SOCKET_NAME) as address:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen(1)
        with suppress(BlockingIOError):
            while True:
                (waiting := stack.enter_context(socket.socket(socket.AF_UNIX))).setblocking(False)
                waiting.connect(address)

        with pytest.raises(client.HungDaemonError):
            client.ask_daemon(request("pulse"))


def test_a_dashboard_that_has_ended_is_named_instead(page):
    with serving() as site:
        page.goto(site.url("/repairs"), wait_until="networkidle")

    expect(warning(page)).to_contain_text("The dashboard does not answer")


def test_a_page_says_that_it_waits_for_a_selection_which_stays_whole(home, site, page):
    daemon = home.daemon()
    page.goto(site.url("/repairs"))
    page.get_by_text("No repairs yet").select_text()

    home.write(broken_chain())

    expect(page.get_by_text("waits while text is selected")).to_be_visible()
    daemon.wait_until(repairs=1)
    daemon.stop()
    expect(warning(page)).to_contain_text("The daemon is not running")
    assert page.evaluate("getSelection().toString()") == "No repairs yet"
    page.get_by_role("button", name="Update now").click()
    expect(page.locator(".rows > li")).to_have_count(1)
    expect(page.get_by_text("waits while text is selected")).to_be_hidden()


@pytest.mark.parametrize("has_daemon", [True, False], ids=["with a daemon", "without"])
def test_the_repair_and_its_session_follow_an_undo(home, site, page, browser, has_daemon):
    path = home.write(broken_chain())
    home.daemon().wait_until(repairs=1) if has_daemon else site.sync()
    [repair] = site.ask("repairs")["repairs"]
    page.goto(site.url(f"/sessions/{path.stem}"))
    page.locator("#L3 summary").click()
    expect(page.locator(".loads")).to_have_text("15 of 15 messages would load")
    with browser.new_page() as other:
        other.goto(site.url(f"/repairs/{repair['id']}"))

        site.ask("undo", repair_id=repair["id"])

        expect(other.get_by_text("It was undone by")).to_be_visible()
        expect(other.get_by_text("riffd undo")).to_have_count(0)
    expect(page.locator(".loads")).to_have_text("5 of 15 messages would load")
    expect(page.locator("#L11")).to_contain_text("Open issue: broken-chain")


def test_an_update_keeps_what_was_typed_and_unfolded_and_a_forgotten_session_leaves_the_screen(home, site, page):
    daemon = home.daemon()
    page.goto(site.url("/sessions"))
    page.get_by_role("searchbox").fill("half a thou")
    path = home.write(turns(1))
    expect(page.get_by_role("link", name="USER_1")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("half a thou")
    expect(page.get_by_role("searchbox")).to_be_focused()

    page.get_by_role("link", name="USER_1").click()
    page.locator("#L3 summary").click()
    home.write(turns(2), path.name)
    expect(page.get_by_text("DONE_2")).to_be_visible()
    expect(page.get_by_text("OUT_t1")).to_be_visible()

    daemon.ask("forget", session=path.stem, cwd="/")
    expect(page.locator("h1")).to_have_text("Not found")
