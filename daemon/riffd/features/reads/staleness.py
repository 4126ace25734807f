"""Estimates from a user's own repeats how long an output stays fresh. See docs/reference/repeated-reads.md."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypedDict

STEPS = (30, 60, 120, 240, 480, 960, 1920)
DEFAULT_SECONDS = 120
MAX_OBSERVATIONS = 2000
MIN_REPEATS = 20
TOLERATED_SHARE = 0.25
"""The share of a band's repeats that may be needed before that age counts as stale.

It is low because flagging a needed call costs more than letting a needless one pass.
"""


class Observation(NamedTuple):
    call: str | None
    seconds: float
    has_changed: bool | None
    was_told: bool
    insists_on: str | None


class AgeBand(TypedDict):
    """The repeats that came more than `over` and at most `up_to` seconds after the output."""

    over: int
    up_to: int
    repeats: int
    changed: int
    told: int
    asked_again: int


def bands_of(observations: Iterable[Observation]) -> list[AgeBand]:
    calls = {each.call: each for each in observations}.values()  # A fork holds its parent's calls too.
    insisted_on = {each.insists_on for each in calls}
    bands = [AgeBand(over=a, up_to=b, repeats=0, changed=0, told=0, asked_again=0) for a, b in pairwise(STEPS)]
    for each in calls:
        if each.has_changed is not None and STEPS[0] < each.seconds <= STEPS[-1]:
            band = bands[bisect_left(STEPS, each.seconds) - 1]
            band["repeats"] += 1
            band["changed"] += each.has_changed
            band["told"] += each.was_told
            band["asked_again"] += each.was_told and each.call in insisted_on
    return bands


def needed_share(band: AgeBand) -> float | None:
    """Estimates the share of a band's repeats that were needed, or returns None without enough evidence.

    The signalled repeats serve as a sample of all repeats whose output was unchanged.
    """
    if band["repeats"] < MIN_REPEATS:
        return None
    changed = band["changed"] / band["repeats"]
    return changed + (1 - changed) * band["asked_again"] / max(band["told"], MIN_REPEATS)


def learned_seconds(bands: Sequence[AgeBand]) -> int:
    """Steps down from the default through bands whose repeats were needed, or else up through the other bands."""
    is_needed = {b["over"]: share > TOLERATED_SHARE for b in bands if (share := needed_share(b)) is not None}
    step = STEPS.index(DEFAULT_SECONDS)
    while step and is_needed.get(STEPS[step - 1]):
        step -= 1
    while is_needed.get(STEPS[step]) is False:
        step += 1
    return STEPS[step]


class StalenessReport(TypedDict):
    seconds: float
    is_auto: bool
    evidence: list[AgeBand]
