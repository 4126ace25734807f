"""Duplication rates, from one small tally a session."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from msgspec import Struct

from riffd.transcript.passages.findings import RepeatKind, Stage


class Rate(TypedDict):
    name: str
    responses: int
    duplicates: int
    rate: float


class SessionRate(Rate):
    path: str


class Rates(TypedDict):
    responses: int
    duplicated: int
    findings: int
    resolved: int
    rate: float
    by_day: list[Rate]
    by_model: list[Rate]
    by_type: list[Rate]
    by_stage: list[Rate]


class Share(Struct, array_like=True, gc=False):
    total: int = 0
    duplicated: int = 0


Shares = dict[str, Share]


class Tally(Struct, array_like=True, gc=False):
    responses: int = 0
    duplicated: int = 0
    findings: int = 0
    resolved: int = 0
    days: Shares = {}
    models: Shares = {}
    types: Shares = {}
    """Counts records, since a prompt or a result is no response."""
    stages: dict[str, int] = {}
    """Responses with a finding of each stage."""


def share_of(shares: Shares, name: str) -> Share:
    return shares.get(name) or shares.setdefault(name, Share())


def rate(duplicated: int, total: int) -> float:
    return round(duplicated / total, 6) if total else 0.0


def _rate_of(name: str, share: Share) -> Rate:
    total, duplicated = share.total, share.duplicated
    return {"name": name, "responses": total, "duplicates": duplicated, "rate": rate(duplicated, total)}


def session_rate(session_id: str, path: str, tally: Tally) -> SessionRate:
    return {**_rate_of(session_id, Share(tally.responses, tally.duplicated)), "path": path}


def worst_sessions(tallies: Mapping[str, Tally], limit: int) -> list[str]:
    """The keys of those with the most duplicated responses. A limit of 0 gives all."""
    ranked = sorted((-t.duplicated, -t.findings, -t.responses, key) for key, t in tallies.items() if t.types)
    return [key for *_, key in ranked[: limit or None]]


def rates_view(tallies: Iterable[Tally]) -> Rates:
    """The totals, and every breakdown but that by session."""
    total = Tally()
    for tally in tallies:
        total.responses += tally.responses
        total.duplicated += tally.duplicated
        total.findings += tally.findings
        total.resolved += tally.resolved
        _add(total.days, tally.days)
        _add(total.models, tally.models)
        _add(total.types, tally.types)
        for stage, count in tally.stages.items():
            total.stages[stage] = total.stages.get(stage, 0) + count
    models = sorted(total.models.items(), key=lambda item: (-item[1].duplicated, -item[1].total, item[0]))
    stages = [(stage.value, total.stages[stage]) for stage in Stage if stage in total.stages]
    return {
        "responses": total.responses,
        "duplicated": total.duplicated,
        "findings": total.findings,
        "resolved": total.resolved,
        "rate": rate(total.duplicated, total.responses),
        "by_day": [_rate_of(day, share) for day, share in sorted(total.days.items())],
        "by_model": [_rate_of(model, share) for model, share in models],
        "by_type": [_rate_of(kind.value, total.types[kind]) for kind in RepeatKind if kind in total.types],
        "by_stage": [_rate_of(stage, Share(total.responses, count)) for stage, count in stages],
    }


def _add(total: Shares, more: Shares) -> None:
    for name, share in more.items():
        so_far = share_of(total, name)
        so_far.total += share.total
        so_far.duplicated += share.duplicated
