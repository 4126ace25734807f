"""The limits on what rendering may cost. The browser's tests show that the result is inert."""

import contextvars

import pytest

from riffd.web import markup


@pytest.mark.parametrize(
    "text",
    ["[" * 200_000, "[" * 2_000, "word " * 20_000, "> " * 100 + "deep", "".join(f"{'  ' * n}- x\n" for n in range(60))],
    ids=["long and slow", "slow", "long", "deep quote", "deep list"],
)
def test_text_that_is_costly_or_would_lose_words_is_not_rendered(text):
    assert markup.markdown(text) is None


def test_a_table_that_would_lose_a_cell_is_not_rendered():
    assert markup.markdown("| Type | Use |\n|---|---|\n| `str | None` | The name |") is None
    assert "<table>" in markup.markdown("> | Type | Use |\n> |---|---|\n> | `str \\| None` | The name |")


def test_a_list_of_twelve_levels_is_whole():
    assert markup.markdown("".join(f"{'  ' * n}- item{n}\n" for n in range(12))).count("item") == 12


@pytest.mark.parametrize("text", ["if <a>:\n" * 5_000, "if <a>" * 100], ids=["long", "wide"])
def test_costly_code_is_escaped_and_not_highlighted(text):
    assert "<" not in markup.code(text, "python")
    assert markup.code(text, "python").unescape() == text


def test_every_listed_language_has_a_lexer_that_keeps_the_text():
    for language in markup._LANGUAGES:
        assert markup._lexer(language)
        assert markup.code("$ a <b> & c\nlast", language).striptags() == "$ a <b> & c last", language


def test_a_page_that_has_used_its_time_shows_the_rest_as_plain_text(monkeypatch):
    def render():
        markup.start_page()
        return markup.markdown("**bold**"), markup.code("if x", "python")

    assert all("<" in each for each in contextvars.copy_context().run(render))
    monkeypatch.setattr(markup, "_PAGE_CPU_SECONDS", -1)
    assert contextvars.copy_context().run(render) == (None, "if x")
