"""How a feature adds pages to the dashboard: a `ROUTES` list in its `pages.py`, and a `templates` folder beside it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from starlette.exceptions import HTTPException

from riffd.api.request import Requester
from riffd.api.results import Page

_LONGEST_NUMBER = 12

Rendering = tuple[str, Page]
"""A template's name, and its values. The value `http_status` replaces the response's 200."""


@dataclass(frozen=True)
class PageRequest:
    riffd: Requester
    path: Mapping[str, str]
    query: Mapping[str, str]
    agent: str | None
    """The agent that the user has filtered by."""

    def number(self, name: str) -> int:
        """Returns the query parameter as an integer, or zero if it is absent."""
        given = self.query.get(name) or "0"
        if not (given.isdecimal() and len(given) <= _LONGEST_NUMBER):
            raise HTTPException(400, f"The {name} must be a whole number, and “{given}” is none.")
        return int(given)


class Route(NamedTuple):
    path: str
    handler: Callable[[PageRequest], Awaitable[Rendering]]
    tab: int | None = None
    """The page's position in the navigation bar, if it has a tab."""


def one_of(kind: str, wanted: str, found: Page, hint: str = "") -> Rendering:
    """Render the page of one session or repair, or a list of choices if several match."""
    if "choices" not in found:
        return kind, found
    if not found["choices"]:
        raise HTTPException(404, f"There is no {kind} “{wanted}”.{hint}")
    return "choice", {**found, "section": f"{kind}s", "wanted": wanted}
