"""The template environment. Every value is escaped, and its control characters are spelt out."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from riffd import __version__
from riffd.agents import AGENTS
from riffd.api.results import Page
from riffd.base.text import counted, for_session, printable_lines, short_id, size_in_words
from riffd.features import FEATURES
from riffd.transcript.times import parse_time
from riffd.web import charts, diffs, markup

chosen_agent: ContextVar[str | None] = ContextVar("chosen_agent", default=None)
"""The current request's agent filter, which every link to a page keeps."""


def url(token: str, /, *path: str, **query: object) -> str:
    kept = {} if path[:1] in (("static",), ("metrics",)) else {"agent": chosen_agent.get()}
    given = {name: value for name, value in {**kept, **query, "token": token}.items() if value}
    return f"/{'/'.join(quote(part, safe='') for part in path)}?{urlencode(given)}"


class _Environment(Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look for a dictionary's key first. Jinja tries the attribute first, at the cost of an exception each time."""
        return obj[attribute] if type(obj) is dict and attribute in obj else super().getattr(obj, attribute)


def environment(token: str, tabs: Sequence[str], demo_program: str | None) -> Environment:
    """`demo_program` is the command that takes the place of `riffd` on the demo's pages."""
    package = Path(__file__).parents[1]
    folders = [package / "web", *(package / "features" / name for name in FEATURES)]
    templates = _Environment(
        loader=FileSystemLoader([folder / "templates" for folder in folders]),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    titles = {agent.name: agent.title for agent in AGENTS}
    templates.globals.update(
        url=partial(url, token), token=token, version=__version__, daily=charts.daily, agents=titles, tabs=tabs
    )
    templates.globals["demo"] = demo_program is not None
    templates.filters.update(
        ago=_ago,
        clock=_clock,
        code=markup.code,
        counted=counted,
        folder=lambda path: os.path.basename(path.rstrip("/")) or path,
        for_session=for_session,
        from_home=_from_home,
        highlighted=_highlighted,
        hunks=diffs.hunks,
        markdown=markup.markdown,
        number="{:,}".format,
        percent="{:.1%}".format,
        quoted=shlex.quote,
        runnable=partial(_runnable, demo_program or "riffd"),
        runs=_runs,
        sentence=sentence,
        short_id=short_id,
        size=size_in_words,
    )
    for name in templates.list_templates():  # Compile them now, so that no first request has to wait.
        templates.get_template(name)
    return templates


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _runnable(program: str, text: str) -> str:
    return f"{program} {text.removeprefix('riffd ')}" if text.startswith("riffd ") else text


def _visible(value: object) -> object:
    is_suspect = isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable()
    return printable_lines(str(value)) if is_suspect else value


def _clock(time: str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Format a timestamp in this machine's time zone."""
    try:
        return parsed.astimezone().strftime(form) if (parsed := parse_time(time)) else ""
    except (OverflowError, ValueError):
        return ""


def _ago(time: str) -> str:
    seconds = (datetime.now(UTC) - parsed).total_seconds() if (parsed := parse_time(time)) else 0
    if abs(seconds) < 60:
        return "just now"
    for unit, size, limit in (("min", 60, 60), ("h", 3600, 24), ("d", 86400, 30)):
        if 0 < seconds < size * limit:
            return f"{seconds // size:.0f} {unit} ago"
    return _clock(time, "%Y-%m-%d")


def _from_home(path: str) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) and home != "/" else path


def _highlighted(snippet: Page) -> Iterator[tuple[str, str]]:
    """Yield each match with the text before it."""
    text, position = snippet["text"], 0
    for start, end in snippet["matches"]:
        yield text[position:start], text[start:end]
        position = end
    yield text[position:], ""


def _runs(records: Sequence[Page]) -> list[list[Page]]:
    """Group the adjacent records that a resume treats alike."""
    return [list(run) for _, run in groupby(records, key=lambda record: (record["standing"], record["branch"]))]
