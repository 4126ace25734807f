"""What `riffd status` and `riffd prune` say about the archive's limits."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from riffd.api.feature import HealthFinding
from riffd.base.settings import ArchiveSettings
from riffd.base.text import counted, size_in_words
from riffd.features.erase.consent import awaits_consent_to_upgrade
from riffd.features.erase.pruning import PrunePlan, PrunePlanner
from riffd.storage.journal import Journal

_REPORTED_DAYS = 7


def limit_findings(planner: PrunePlanner, journal: Journal, limits: ArchiveSettings) -> Iterator[HealthFinding]:
    since = datetime.now(UTC) - timedelta(days=_REPORTED_DAYS)
    if erased := sum(each.only_copies for each in journal.prunes if each.at > since):
        message = (
            f"The archive's limits have erased the only copy of {counted(erased, 'session')} in the last "
            f"{_REPORTED_DAYS} days. The daemon's log names each."
        )
        yield HealthFinding(kind="only_copies_pruned", severity="notice", message=message, command=None)
    if limits.max_megabytes or limits.max_days:
        plan = planner.plan(limits)
        yield from unmet_limits(plan, limits)
        if plan.awaiting_consent:
            message = consent_question(journal, len(plan.awaiting_consent))
            yield HealthFinding(kind="limits_need_consent", severity="warning", message=message, command="riffd prune")


def consent_question(journal: Journal, versions: int) -> str:
    cause = (
        "Since the upgrade, `max_days` counts from a session's last activity, and a moved or synced session can expire"
        if awaits_consent_to_upgrade(journal)
        else "This data folder was restored from a backup, and `riffd restore --all` has not put its sessions back"
    )
    return f"{cause}. The limits would now erase {counted(versions, 'more version')}, which riffd keeps until you agree"


def unmet_limits(plan: PrunePlan, limits: ArchiveSettings) -> Iterator[HealthFinding]:
    spared = (
        "repaired and excluded sessions"
        if limits.prune_only_copies
        else "only copies, since `prune_only_copies` is false"
    )
    if plan.excess_bytes:
        message = (
            f"The archive stays {size_in_words(plan.excess_bytes)} above its limit of {limits.max_megabytes:g} MB, "
            f"because the limit spares transcripts that are still on the disk, and {spared}. "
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
