"""Renders a transcript's Markdown and code as inert HTML, within a limit on the cost of each page.

Text that is past a limit is shown as it was written, so a limit never hides anything.
"""

import re
import time
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from riffd.base.text import printable_lines

_PAGE_CPU_SECONDS = 2.0
_MOST_MARKDOWN_CHARACTERS = 60_000
_MOST_BRACKETS = 1_000
"""The parser looks for a link at every opening bracket, which makes a run of them its slowest input."""
_MOST_NESTING = 40
_MOST_CODE_CHARACTERS = 20_000
_LONGEST_CODE_LINE = 500
"""A lexer's regular expressions cannot be interrupted, and some are very slow on a long line."""
_LANGUAGES = frozenset(
    "bash sh zsh shell console powershell python py javascript js jsx typescript ts tsx json jsonl yaml yml toml ini "  # noqa: SIM905
    "html xml css scss sql go rust rs c cpp c++ csharp cs java kotlin swift ruby rb php elixir ex erlang haskell lua "
    "scala dart r zig nix diff make makefile dockerfile docker terraform hcl graphql proto protobuf".split()
)
_NEWLINE = re.compile(r"\r\n?|\n")
_HEADING_SHIFT = 2
"""The page's own headings have the first two levels."""

_deadline: ContextVar[float] = ContextVar("markup_deadline", default=float("inf"))


def start_page() -> None:
    """Start the page's budget. Call this on the thread that renders the page."""
    _deadline.set(time.thread_time() + _PAGE_CPU_SECONDS)


def markdown(text: str) -> Markup | None:
    """Return None if the text is past a limit, or if the parser would drop a part of it."""
    if len(text) > _MOST_MARKDOWN_CHARACTERS or text.count("[") > _MOST_BRACKETS or _is_out_of_time():
        return None
    parser = _parser()
    tokens = parser.parse(text)
    if any(token.level >= _MOST_NESTING - 1 for token in tokens):  # The parser drops what is nested deeper.
        return None
    if "|" in text and _has_surplus_cells(text, tokens):
        return None
    _adapt(tokens)
    # Control characters are spelt out last, because an entity such as `&#x202e;` can produce one.
    return Markup(printable_lines(parser.renderer.render(tokens, parser.options, {})))


def code(text: str, language: str) -> Markup:
    return Markup(printable_lines(_highlighted(text, language) or escape(text)))


def _is_out_of_time() -> bool:
    return time.thread_time() > _deadline.get()


def _has_surplus_cells(text: str, tokens: Sequence[Token]) -> bool:
    """A table drops the cells that its header lacks. A `|` in a code span, as in `a || b`, makes such cells."""
    lines = _NEWLINE.split(text)
    for first, end in (token.map for token in tokens if token.type == "table_open" and token.map):
        columns = lines[first + 1].strip("> \t|").count("|") + 1
        rows = (escapedSplit(line.lstrip("> \t").removeprefix("|")) for line in lines[first + 2 : end])
        if any(cell.strip() for row in rows for cell in row[columns:]):
            return True
    return False


def _adapt(tokens: Sequence[Token]) -> None:
    link_tags: list[str] = []
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, int(token.tag[1]) + _HEADING_SHIFT)}"
        elif token.type == "link_open":  # The title shows where a link really leads.
            if (target := str(token.attrs["href"])).lower().startswith(("http://", "https://")):
                token.attrs = {"href": target, "title": target, "rel": "noopener noreferrer", "target": "_blank"}
            else:
                token.tag, token.attrs = "span", {"class": "reference", "title": target}
            link_tags.append(token.tag)
        elif token.type == "link_close":
            token.tag = link_tags.pop()
        elif style := token.attrs.pop("style", None):  # The content security policy forbids a style attribute.
            token.attrSet("class", str(style).replace("text-align:", "align-"))
        _adapt(token.children or ())


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Agents often link to local files. `_adapt` turns every link that is not to the web into text."""
        return True


@cache
def _parser() -> MarkdownIt:
    """An image would be a request to another host, and a reference definition would vanish from the text."""
    options = {"html": False, "linkify": False, "breaks": True, "maxNesting": _MOST_NESTING, "highlight": _highlighted}
    parser = _Parser("js-default", options).disable(["image", "reference"])
    parser.parse("text")  # The first parse compiles the rules, which is not safe while another thread parses.
    return parser


def _highlighted(text: str, language: str, attributes: str = "") -> str:
    """Return an empty string if the code stays plain."""
    if language.lower() not in _LANGUAGES or len(text) > _MOST_CODE_CHARACTERS or _is_out_of_time():
        return ""
    if max(map(len, text.split("\n"))) > _LONGEST_CODE_LINE:
        return ""
    try:
        return highlight(text, _lexer(language.lower()), _formatter())
    except ClassNotFound:  # Releases of Pygments differ in the names that they know.
        return ""


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name({"yml": "yaml", "jsonl": "json"}.get(language, language), stripnl=False)


@cache
def _formatter() -> "HtmlFormatter[str]":
    return HtmlFormatter(nowrap=True, classprefix="t-")
