"""Stops automatic repairs where one rule fires on most sessions of an untested client.

Real damage is rare, so such a pattern more likely means that the client has changed its format. The count is derived
from the catalog and the journal, and so it survives a restart without any state of its own.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from riffd.base.logs import Problems
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.transcript.formats import NEWEST_TESTED, ClientVersion

_MIN_SESSIONS = 3
"""A rule that fires on fewer sessions of one client version is no evidence of a format change."""
_LATEST_SESSIONS = 10
"""For a client that records no version, this many of the latest sessions represent its newest release."""


class Cohort(NamedTuple):
    """The sessions that one untested client wrote."""

    agent: str
    title: str
    version: ClientVersion | None
    """None for a client that records no version. The cohort is then every session begun since it was last tested."""

    def __str__(self) -> str:
        return f"{self.title} {self.version}" if self.version else self.title


class _Sample(NamedTuple):
    cohort: Cohort
    started_at: str
    rules: frozenset[str]
    """The rules that fire on the session, or did before a repair."""
    has_issues: bool


def cohort_of(entry: Entry) -> Cohort | None:
    """Returns None unless the session may come from a client that is newer than any tested one."""
    agent, summary = entry.agent, entry.summary
    if (tested := NEWEST_TESTED.get(agent.name)) is None or not (summary.messages and entry.is_main):
        return None
    if tested.current_on is not None:
        is_later = (summary.started_at or "")[: len(tested.current_on)] > tested.current_on
        return Cohort(agent.name, agent.title, None) if is_later else None
    version = ClientVersion.parse(summary.client_version)
    return Cohort(agent.name, agent.title, version) if version and version > tested.version else None


class CircuitBreaker:
    def __init__(self, catalog: Catalog, journal: Journal, problems: Problems) -> None:
        self._catalog = catalog
        self._journal = journal
        self._problems = problems
        self._samples: dict[str, _Sample] | None = None
        self._reasons: dict[Cohort, str] = {}
        self._reported: set[Cohort] = set()

    def stop_reason(self, entry: Entry) -> str | None:
        if (cohort := cohort_of(entry)) is None:
            return None
        if self._samples is None:
            self.update()
        return self._reasons.get(cohort)

    def update(self, changed_keys: Iterable[str] | None = None) -> bool:
        """Recounts these entries, or all if none are given. Returns whether repairs may resume for any cohort."""
        has_changed = self._samples is None or changed_keys is None
        if self._samples is None or changed_keys is None:
            self._samples, changed_keys = {}, self._catalog.entries
        for key in changed_keys:
            before, sample = self._samples.pop(key, None), self._sample(self._catalog.entries.get(key))
            has_changed |= sample != before
            if sample is not None:
                self._samples[key] = sample
        stopped = set(self._reasons)
        if has_changed:
            self._reasons = _reasons_to_stop(self._samples.values())
        return bool(stopped - self._reasons.keys())

    def report(self) -> None:
        """Lists each stopped cohort in `status`, for as long as one of its sessions has an issue."""
        samples = self._samples.values() if self._samples and self._reasons else ()
        stopped = {sample.cohort for sample in samples if sample.has_issues and sample.cohort in self._reasons}
        for cohort in self._reported - stopped:
            self._problems.clear(f"repairing sessions of {cohort}")
        for cohort in stopped:
            self._problems.report(f"repairing sessions of {cohort}", self._reasons[cohort])
        self._reported = stopped

    def _sample(self, entry: Entry | None) -> _Sample | None:
        if entry is None or (cohort := cohort_of(entry)) is None:
            return None
        repaired = [issue for repair in self._journal.repairs(entry.key) for issue in repair.issues]
        if not (entry.on_disk or repaired):
            return None  # Its issues were dropped when its file was deleted, so it must not count as healthy.
        rules = frozenset(issue.rule for issue in (*entry.issues, *repaired))
        return _Sample(cohort, entry.summary.started_at or "", rules, bool(entry.issues))


def _reasons_to_stop(samples: Iterable[_Sample]) -> dict[Cohort, str]:
    cohorts: dict[Cohort, list[_Sample]] = {}
    for sample in samples:
        cohorts.setdefault(sample.cohort, []).append(sample)
    reasons: dict[Cohort, str] = {}
    suspects: set[tuple[str, str]] = set()
    for cohort in sorted(cohorts):
        counted, minimum = cohorts[cohort], _MIN_SESSIONS
        if cohort.version is None:
            counted = sorted(counted, key=lambda sample: sample.started_at)[-_LATEST_SESSIONS:]
            minimum = _LATEST_SESSIONS // 2 + 1
        for rule, hits in sorted(Counter(rule for sample in counted for rule in sample.rules).items()):
            # A later release needs no minimum for a rule that has stopped an earlier one.
            if 2 * hits > len(counted) and (hits >= minimum or (cohort.agent, rule) in suspects):
                suspects.add((cohort.agent, rule))
                reasons.setdefault(cohort, _reason(cohort, rule, hits, counted))
    return reasons


def _reason(cohort: Cohort, rule: str, hits: int, counted: Sequence[_Sample]) -> str:
    tested = NEWEST_TESTED[cohort.agent].version
    sessions = (
        f"{len(counted)} sessions of {cohort}, which is"
        if cohort.version
        else f"the latest {len(counted)} sessions of {cohort}, which may be"
    )
    return (
        f"automatic repairs are stopped, because `{rule}` fires on {hits} of {sessions} newer than the tested {tested} "
        "and may have changed its format; upgrade riffd"
    )
