"""What `riffd status` and `riffd prune` say about the archive's limits."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from riffd.api.feature import HealthFinding
from riffd.base.settings import ArchiveSettings
from riffd.base.text import counted, size_in_words
from riffd.features.erase.pruning import PrunePlan, needs_consent, plan_prune
from riffd.storage.catalog import Catalog
from riffd.storage.journal import Journal

_REPORTED_DAYS = 7


def limit_findings(catalog: Catalog, journal: Journal, limits: ArchiveSettings) -> Iterator[HealthFinding]:
    since = datetime.now(UTC) - timedelta(days=_REPORTED_DAYS)
    if erased := sum(each.only_copies for each in journal.prunes if each.at > since):
        message = (
            f"The archive's limits have erased the only copy of {counted(erased, 'session')} in the last "
            f"{_REPORTED_DAYS} days. The daemon's log names each."
        )
        yield HealthFinding(kind="only_copies_pruned", severity="notice", message=message, command=None)
    if limits.max_megabytes or limits.max_days:
        plan = plan_prune(catalog, journal.originals, limits, has_consent=not needs_consent(journal))
        yield from unmet_limits(plan, limits)
        if plan.awaiting_consent:
            message = (
                "`max_days` now counts from a session's last activity, and no longer from its archiving. That would "
                f"erase {counted(len(plan.awaiting_consent), 'more version')}, which riffd keeps until you agree"
            )
            yield HealthFinding(kind="age_limit_changed", severity="warning", message=message, command="riffd prune")


def unmet_limits(plan: PrunePlan, limits: ArchiveSettings) -> Iterator[HealthFinding]:
    spared = "repaired sessions" if limits.prune_only_copies else "only copies, since `prune_only_copies` is false"
    if plan.excess_bytes:
        message = (
            f"The archive stays {size_in_words(plan.excess_bytes)} above its limit of {limits.max_megabytes:g} MB, "
            f"because the limit spares transcripts that are still on the disk, undo data, and {spared}. "
            "Raise `max_megabytes`, or see `riffd forget --help`."
        )
        yield HealthFinding(kind="size_limit_unmet", severity="warning", message=message, command=None)
    if plan.old_sessions_kept:
        message = (
            f"The archive keeps {counted(plan.old_sessions_kept, 'deleted session')} older than its limit of "
            f"{limits.max_days:g} days, because the limit spares {spared}. "
            f"`riffd forget --before {limits.max_days:g}d --dry-run` lists what is that old."
        )
        yield HealthFinding(kind="age_limit_unmet", severity="notice", message=message, command=None)
