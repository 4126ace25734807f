"""Codex's database no longer agrees with the rollout.

Its row names a place where the file no longer is, a file that a revert has taken over from, the wrong history mode, or
a provider that is gone. A correct file then does not resume. Or its display cache is ahead of the file, and freezes.
The fix changes only those values, and clears that cache, which Codex fills again. If a later Codex has removed a table
or column that riffd uses, riffd names it, and repairs no rollout until you upgrade riffd or turn this rule off.
"""

from collections.abc import Iterator

from riffd.agents.codex.home_context import HomeContext
from riffd.agents.codex.rows import database_corrections
from riffd.transcript.issues import Finding, Fix, Rule, Severity

_FAULTS = {
    "rollout_path": ("names another file for the session", Severity.BLOCKS_RESUME),
    "history_mode": ("has another history mode for the session than its header", Severity.BLOCKS_RESUME),
    "model_provider": ("names a provider for the session that is no longer set up", Severity.BLOCKS_RESUME),
    "screen": ("has read past the end of the file, so the client displays no new turns", Severity.MINOR),
}


def find(context: HomeContext) -> Iterator[Finding]:
    for edit in (edit for edit in database_corrections(context) if edit.what in _FAULTS):
        fault, severity = _FAULTS[edit.what]
        summary = f"set `{edit.what}` in its row" if edit.after else "clear its display cache"
        yield Finding(f"{edit.what} {edit.before}", 1, f"Codex's database {fault}.", Fix(summary, ()), severity)


RULE = Rule(
    "codex-stale-database",
    990,
    find,
    (Severity.BLOCKS_RESUME, Severity.MINOR),
    "Correct the database row, or clear the display cache",
    checks_external_state=True,
)
