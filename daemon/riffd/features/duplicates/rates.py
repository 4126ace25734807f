"""Computes duplication rates from one small tally for each session."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from msgspec import Struct

from riffd.api.results import RefusalView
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


class DuplicateCount(Struct, array_like=True, gc=False):
    total: int = 0
    duplicated: int = 0


DuplicateCounts = dict[str, DuplicateCount]


class Tally(Struct, array_like=True, gc=False):
    responses: int = 0
    duplicated: int = 0
    findings: int = 0
    resolved: int = 0
    days: DuplicateCounts = {}
    models: DuplicateCounts = {}
    types: DuplicateCounts = {}
    """These count records, since a prompt or a tool result is not a response."""
    stages: dict[str, int] = {}
    """For each stage, the number of responses with a duplicate from that stage."""


def count_for(by_name: DuplicateCounts, name: str) -> DuplicateCount:
    return by_name.get(name) or by_name.setdefault(name, DuplicateCount())


def rate(duplicated: int, total: int) -> float:
    return round(duplicated / total, 6) if total else 0.0


def _rate_of(name: str, counts: DuplicateCount) -> Rate:
    total, duplicated = counts.total, counts.duplicated
    return {"name": name, "responses": total, "duplicates": duplicated, "rate": rate(duplicated, total)}


def session_rate(session_id: str, path: str, tally: Tally) -> SessionRate:
    return {**_rate_of(session_id, DuplicateCount(tally.responses, tally.duplicated)), "path": path}


def worst_sessions(tallies: Mapping[str, Tally], limit: int) -> list[str]:
    """Returns the keys of the sessions with the most duplicated responses. A limit of 0 returns all."""
    ranked = sorted((-t.duplicated, -t.findings, -t.responses, key) for key, t in tallies.items() if t.types)
    return [key for *_, key in ranked[: limit or None]]


def rates_view(tallies: Iterable[Tally]) -> Rates:
    """Returns the totals, and every breakdown except the one by session."""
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
        "by_day": [_rate_of(day, counts) for day, counts in sorted(total.days.items())],
        "by_model": [_rate_of(model, counts) for model, counts in models],
        "by_type": [_rate_of(kind.value, total.types[kind]) for kind in RepeatKind if kind in total.types],
        "by_stage": [_rate_of(stage, DuplicateCount(total.responses, count)) for stage, count in stages],
    }


def _add(total: DuplicateCounts, more: DuplicateCounts) -> None:
    for name, counts in more.items():
        so_far = count_for(total, name)
        so_far.total += counts.total
        so_far.duplicated += counts.duplicated


class DuplicateView(TypedDict):
    session: str
    path: str
    event_id: str
    response: str | None
    uuid: str
    line: int
    at: str
    model: str | None
    type: str
    method: str
    stage: str
    position: int
    length: int
    preview: str | None
    advice: str
    status: str
    repair: str | None


class DuplicatesReport(Rates):
    by_session: list[SessionRate]
    duplicates: list[DuplicateView]
    skipped: list[RefusalView]
