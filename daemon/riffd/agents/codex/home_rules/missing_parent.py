"""A fork or a revert continues from a rollout that no longer exists.

It holds no copy of the turns that it inherits, so Codex does not load it. `riffd restore` of either session brings
the other back from the archive.
"""

from collections.abc import Iterator

from riffd.agents.codex.home_context import HomeContext
from riffd.transcript.issues import Finding, Rule, Severity


def find(context: HomeContext) -> Iterator[Finding]:
    for base, path in context.location.ancestors(context.header):
        if path is None:
            message = f"It continues from the rollout {base.thread_id[:36]!a}, which is missing."
            yield Finding(base.thread_id, 1, f"{message} Try `riffd restore {context.header.id}`.")


RULE = Rule("codex-missing-parent", 900, find, (Severity.BLOCKS_RESUME,), checks_external_state=True)
