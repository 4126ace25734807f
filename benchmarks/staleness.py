"""Learned against fixed `stale_seconds`, on generated users: `python -m benchmarks.staleness`.

Each user's sessions go through the real finder and learner, and what the hook says changes what their agent does next.
Only the generator knows why a call was repeated. Seeds below 1000 are for working on the rule, the rest for judging it.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import mean, stdev

from riffd.features.reads.finder import ReadFinder
from riffd.features.reads.history import RepeatedRead
from riffd.features.reads.staleness import (
    DEFAULT_SECONDS,
    MAX_OBSERVATIONS,
    STEPS,
    Observation,
    bands_of,
    learned_seconds,
)
from riffd.transcript.lookups import DENIAL
from riffd.transcript.records import Block, Call, Record, Result
from tests.judging import CLAUDE

_FIRST_HELD_OUT_SEED = 1000
_LEARNING_SESSIONS = 30
_SCORED_SESSIONS = 10
_HOOKS = ("no hook", "signals", "blocks")
_WEIGHTS = (1, 3)


@dataclass
class User:
    seed: int
    hook: str
    repeats: int
    """In a session."""
    pause: float
    """The median time before a repeat."""
    change_seconds: float
    """The mean time between changes that another program makes to a file."""
    memory_seconds: float
    """Half of the outputs of this age are ones that the agent has lost track of."""
    stubbornness: float
    """How often it asks again after a signal or a block, with no need to."""
    editing: float


def generate(seed: int) -> User:
    rng = random.Random(seed)

    def between(low: float, high: float) -> float:
        return low * (high / low) ** rng.random()

    hook, repeats = _HOOKS[seed % len(_HOOKS)], round(between(2, 40))
    times = between(30, 600), between(60, 86400), between(60, 7200)
    return User(seed, hook, repeats, *times, stubbornness=rng.uniform(0, 0.3), editing=rng.uniform(0, 0.5))


class Session:
    def __init__(self, user: User, number: int, stale_seconds: float) -> None:
        self.repeats: list[RepeatedRead] = []
        self.counts = Counter[str]()
        self._user, self._stale_seconds, self._name = user, stale_seconds, f"{user.seed}-{number}"
        self._finder = ReadFinder(CLAUDE, stale_seconds)
        self._records, self._now = 0, 1.8e9
        for file in range(user.repeats):
            self._read_twice(f"/app/{file}", random.Random(f"{self._name}-{file}"))

    def _read_twice(self, path: str, rng: random.Random) -> None:
        """Every threshold meets the same repeats, since all is drawn before the hook has its say."""
        user, age = self._user, rng.lognormvariate(math.log(self._user.pause), 1.3)
        chance_of_change = 1 - math.exp(-age / user.change_seconds)
        is_edited, has_changed = rng.random() < user.editing, rng.random() < chance_of_change
        has_cause_to_check = rng.random() < chance_of_change
        has_lost_track = rng.random() < 1 / (1 + (user.memory_seconds / age) ** 2)
        is_stubborn, retry_seconds = rng.random() < user.stubbornness, rng.lognormvariate(math.log(8), 0.9)
        self._call("Read", path, "old")
        self._now += age
        if is_edited:
            self._call("Edit", path, "done")
        if is_edited or has_changed:
            self._call("Read", path, "new")
            return
        is_told = user.hook != "no hook" and age <= self._stale_seconds
        is_blocked = is_told and user.hook == "blocks"
        self._call("Read", path, DENIAL if is_blocked else "old", is_signalled=is_told and not is_blocked)
        is_needed, is_waste = has_lost_track or has_cause_to_check, self.repeats[-1].is_waste
        self.counts.update(unchanged=1, doubted=is_needed and is_waste, missed=not (is_needed or is_waste))
        if (is_told and is_stubborn) or (is_blocked and has_lost_track):  # A signal comes with the output.
            self._now += retry_seconds
            self._call("Read", path, "old")

    def _call(self, tool: str, path: str, output: str, *, is_signalled: bool = False) -> None:
        call_id = f"{self._name}-{self._records}"
        self._write("assistant", [Call(call_id, tool, {"file_path": path}, "")])
        if is_signalled:
            self._write("attachment", [], call_id)
        self._write("user", [Result(call_id, output, output == DENIAL, output)])

    def _write(self, role: str, blocks: list[Block], signalled: str | None = None) -> None:
        self._records += 1
        at, uuid, parent = datetime.fromtimestamp(self._now, UTC).isoformat(), self._records, self._records - 1
        self.repeats += self._finder.feed(Record(str(uuid), str(parent), role, blocks, at, signalled_call=signalled))


def live_with(user: User, fixed: float | None) -> tuple[Counter[str], float]:
    """The counts of the last sessions, each judged before it is learned from, and the last threshold."""
    counts, seen, seconds = Counter[str](), dict[str | None, Observation](), fixed or DEFAULT_SECONDS
    for number in range(0 if fixed else -_LEARNING_SESSIONS, _SCORED_SESSIONS):
        session = Session(user, number, seconds)
        if number >= 0:
            counts += session.counts
        if not fixed:
            seen |= {each.call: each for each in _observations(session.repeats)}
            seconds = learned_seconds(bands_of(list(seen.values())[-MAX_OBSERVATIONS:]))
    return counts, seconds


def _observations(repeats: list[RepeatedRead]) -> Iterator[Observation]:
    for r in repeats:
        if r.has_changed is not None or r.insists_on:
            yield Observation(r.attempt.id, r.seconds, r.has_changed, r.is_blocked or r.is_signalled, r.insists_on)


def _cost(counts: Counter[str], weight: int) -> float:
    return 100 * (weight * counts["doubted"] + counts["missed"]) / max(1, counts["unchanged"])


def _compare(title: str, learned: list[Counter[str]], fixed: dict[int, list[Counter[str]]]) -> Iterator[str]:
    yield f"{title}, {len(learned)} users; for each 100 unchanged repeats, as the mean of users:"
    for name, users in {"auto": learned, **{f"{seconds} s": users for seconds, users in fixed.items()}}.items():
        doubted, missed = (
            mean(100 * c[kind] / max(1, c["unchanged"]) for c in users) for kind in ("doubted", "missed")
        )
        costs = "".join(f", cost at {w}:1 {mean(_cost(counts, w) for counts in users):5.1f}" for w in _WEIGHTS)
        yield f"  {name:>6}: needed but called waste {doubted:4.1f}, needless but let pass {missed:4.1f}{costs}"
    for weight in _WEIGHTS:
        gains = [_cost(a, weight) - _cost(b, weight) for a, b in zip(fixed[DEFAULT_SECONDS], learned, strict=True)]
        margin = 1.96 * stdev(gains) / math.sqrt(len(gains))
        sides = f"better for {sum(gain > 0 for gain in gains)}, worse for {sum(gain < 0 for gain in gains)}"
        yield f"  auto's gain over {DEFAULT_SECONDS} s at {weight}:1: {mean(gains):.1f} ± {margin:.1f} (95%), {sides}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.staleness", description=__doc__)
    parser.add_argument("--users", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=_FIRST_HELD_OUT_SEED)
    arguments = parser.parse_args()
    users = [generate(arguments.first_seed + number) for number in range(arguments.users)]
    learned = [live_with(user, None) for user in users]
    fixed = {seconds: [live_with(user, seconds)[0] for user in users] for seconds in STEPS}
    for hook in (None, *_HOOKS):
        chosen = [index for index, user in enumerate(users) if hook in (None, user.hook)]
        theirs = {seconds: [counts[index] for index in chosen] for seconds, counts in fixed.items()}
        print(*_compare(hook or "all", [learned[index][0] for index in chosen], theirs), sep="\n")
    print("users by learned value:", dict(sorted(Counter(seconds for _, seconds in learned).items())))


if __name__ == "__main__":
    main()
