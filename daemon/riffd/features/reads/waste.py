"""Totals repeated reads, whether they come from the database or directly from transcripts."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypedDict

_UNKNOWN = "(unknown)"


class Waste(NamedTuple):
    """One wasted call, as one session holds it."""

    call: Hashable
    """The call's id, time and path, which it keeps in a fork or a copy. Some providers reuse ids."""
    day: str | None
    agent: str | None
    session: str | None
    project: str | None
    file: str | None
    tool: str | None
    tokens: int


class Total(TypedDict):
    name: str
    calls: int
    tokens: int


class SessionTotal(Total):
    agent: str | None


class WasteReport(TypedDict):
    wasted_calls: int
    wasted_tokens: int
    by_day: list[Total]
    by_agent: list[Total]
    by_session: list[SessionTotal]
    by_project: list[Total]
    by_file: list[Total]
    by_tool: list[Total]
    legitimate: dict[str, int]


def report(waste: Iterable[Waste], legitimate: Mapping[str, int]) -> WasteReport:
    """A call that several sessions hold counts for each of them, and once in every other total."""
    held = list({(each.session, each.call): each for each in waste}.values())
    waste = list({each.call: each for each in held}.values())
    agents = {each.session: each.agent for each in held}
    return {
        "wasted_calls": len(waste),
        "wasted_tokens": sum(each.tokens for each in waste),
        "by_day": sorted(_totals(waste, "day"), key=lambda total: total["name"]),
        "by_agent": _totals(waste, "agent"),
        "by_session": [{**total, "agent": agents.get(total["name"])} for total in _totals(held, "session")],
        "by_project": _totals(waste, "project"),
        "by_file": _totals(waste, "file"),
        "by_tool": _totals(waste, "tool"),
        "legitimate": dict(Counter(dict(sorted(legitimate.items()))).most_common()),
    }


def _totals(waste: list[Waste], field: str) -> list[Total]:
    calls, tokens = Counter[str](), Counter[str]()
    for each in waste:
        calls[name := getattr(each, field) or _UNKNOWN] += 1
        tokens[name] += each.tokens
    totals: list[Total] = [{"name": name, "calls": count, "tokens": tokens[name]} for name, count in calls.items()]
    return sorted(totals, key=lambda total: (-total["tokens"], -total["calls"], total["name"]))
