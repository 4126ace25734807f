"""From the search form to the marked phrase. `TEST_PHRASES=200` draws more phrases."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.builder import SESSION, broken_chain, result
from tests.features.search.asking import chat
from tests.features.search.phrases import draw, letters, needs_public, place_public

PHRASES = int(os.environ.get("TEST_PHRASES", "6"))
# In the window, and under nothing else.
IS_SEEN = """mark => {
  const box = [...mark.getClientRects()].find((each) => each.width > 1);
  return document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2) === mark;
}"""


def search_for(page, query):
    page.get_by_role("searchbox").fill(query)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def follow(page, link):
    with page.expect_navigation():
        link.click()


@needs_public
@pytest.mark.timeout(60 + 10 * PHRASES)
def test_random_phrases_open_marked_and_on_screen(home, site, page):
    place_public(home)
    site.sync(mode="observe")
    page.goto(site.url("/sessions"))
    for number, phrase in enumerate(draw(home.projects, PHRASES, seed=1)):
        search_for(page, f'"{phrase.text}"' if number % 2 else phrase.text)
        name = Path(phrase.path).stem
        follow(page, page.locator(f'a[href^="/sessions/{name}."][href$="#L{phrase.line}"]').first)
        mark = page.locator(f"#L{phrase.line} #match")
        assert letters(mark.text_content()) == letters(phrase.text)
        assert mark.evaluate(IS_SEEN), phrase


@pytest.mark.parametrize("width", [1280, 360])
def test_a_hit_deep_in_an_old_version_or_a_stored_result_is_on_screen(home, site, page, width):
    page.set_viewport_size({"width": width, "height": 700})
    transcript = chat("hello")
    transcript.user(result("t1", "filler line\n" * 9000 + "<b>buried</b> needle\n" + "more\n" * 9000))
    home.write(transcript, f"{SESSION}.jsonl")
    site.sync(mode="observe")
    home.write(chat("hello", "again"), f"{SESSION}.jsonl")
    home.write(b"x" * 90_000 + b"\n" * 50 + b"y" * 50_000 + b" stored output", f"{SESSION}/tool-results/t1.txt")
    site.sync(mode="observe")
    page.goto(site.url("/sessions"))

    for query, place in [("<b>buried</b> needle", "Line 3 of version 1"), ("stored output", "Line 51 of t1.txt")]:
        search_for(page, query)
        follow(page, page.locator("a.snippet"))
        expect(page.locator("#match")).to_have_text(query)
        assert page.locator("#match").evaluate(IS_SEEN)
        expect(page.get_by_label("Place")).to_contain_text(place)
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    follow(page, page.get_by_text("earlier characters"))
    expect(page.locator("#match")).to_have_count(0)
    follow(page, page.get_by_text("Open the conversation"))
    expect(page.get_by_label("Conversation")).to_contain_text("again")


def test_a_search_under_a_tab_says_so_and_may_be_long(home, site, page):
    passage = " ".join(f"word{number}" for number in range(40))
    home.write(chat("hello", passage))
    home.write(broken_chain())
    site.sync()
    page.goto(site.url("/sessions?state=repaired"))

    search_for(page, passage)

    expect(page.locator("#narrowed")).to_contain_text("only “Repaired”. 1 more under All.")
    expect(page.get_by_text("No session matches under this filter")).to_be_visible()
    follow(page, page.get_by_text("Search everything"))
    expect(page.locator("a.snippet")).to_have_count(1)
    expect(page.locator("#narrowed")).to_have_count(0)


def test_the_form_shows_the_filters_that_apply_and_a_bad_date_beside_it(home, site, page):
    home.write(chat("walrus", cwd="/work/shop/api"))
    site.sync()

    page.goto(site.url("/sessions?q=walrus&project=/work/shop&since=20y&until=2040-01-31"))
    search_for(page, "walrus")
    expect(page.locator("#sessions > li")).to_have_count(1)
    expect(page.get_by_label("Project")).to_have_value("/work/shop")
    expect(page.get_by_label("From")).to_have_value("20y")
    expect(page.locator("input[name=until]")).to_have_value("2040-01-31")

    page.get_by_label("From").fill("soon")
    with page.expect_navigation() as navigation:
        page.keyboard.press("Enter")
    assert navigation.value.status == 400
    expect(page.locator("form.filters + [role=alert]")).to_contain_text("'soon' is no time")
    expect(page.get_by_label("From")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("searchbox")).to_have_value("walrus")
    expect(page.locator("#sessions")).to_have_count(0)


def test_the_closest_sessions_are_shown_with_the_missing_word(home, site, page):
    home.write(chat("hello", "stripe webhooks fail"))
    site.sync()
    page.goto(site.url("/sessions"))

    search_for(page, "stripe <b>kafka</b>")

    expect(page.locator("#closest")).to_be_visible()
    expect(page.locator(".missing")).to_have_text("Missing: <b>kafka</b>")
    follow(page, page.locator("a.snippet"))
    expect(page.locator("#match")).to_have_text("stripe")


def test_every_route_takes_a_short_id_and_a_forgotten_session_is_not_found(home, site, page):
    home.write(chat("walrus"), f"{SESSION}.jsonl")
    home.write(chat("other"), f"{SESSION[:4]}-other.jsonl")
    site.sync()
    key = site.ask("search", query="walrus")["sessions"][0]["key"]
    routes = ("/sessions/{}", "/sessions/{}/lines?line=1", "/sessions?session={}", "/sessions?q=walrus&session={}")

    for route in routes:
        assert page.goto(site.url(route.format(SESSION[:8]))).status == 200
        expect(page.locator("main")).to_contain_text("walrus")
        expect(page.locator("main")).not_to_contain_text("-other")
        page.goto(site.url(route.format(SESSION[:4])))
        expect(page.locator(".rows > li")).to_have_count(2)
    assert home.riffd("forget", "--yes", SESSION).code == 0
    for route in routes:
        assert [page.goto(site.url(route.format(name))).status for name in (SESSION[:8], key)] == [404, 404]
