"""Plans and writes a repaired conversation, or one of its branches, as a new session. The original is only read."""

import shlex

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.editing.plan import Choice, Plan, plan_repair
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.transcript.agent import Inspector


def plan_copy(
    source: Source, inspector: Inspector, branch: int, choose: Choice, *, last_accepted: bool = False
) -> Plan:
    """Branch 1 is the one that a resume loads. `riffd explain` numbers the others."""
    (checker := inspector.read(source)).finish()
    outline = checker.outline(source)
    leaves = [each.leaf for each in outline.branches] or [""]
    if last_accepted:
        if outline.last_accepted is None:
            raise RiffdError("it does not end in a refusal that follows an accepted turn; try without --last-accepted")
        leaves = [outline.last_accepted.uuid]
    if not 1 <= branch <= len(leaves):
        raise RiffdError(f"there is no branch {branch}: it has {len(leaves)}, and `riffd explain` shows them")
    # Structural fixes come first, because records cannot be removed until the bytes and links are repaired.
    structural = {rule.name for rule in inspector.rules if rule.is_structural}
    structurally_fixed = plan_repair(source, inspector, lambda issue: choose(issue) and issue.rule in structural)
    repaired = plan_repair(
        inspector.agent.writer.only_branch(structurally_fixed.result, leaves[branch - 1]), inspector, choose
    )
    return Plan(repaired.result, (*structurally_fixed.fixed, *repaired.fixed), repaired.remaining)


def write_copy(original_path: str, source: Source) -> str:
    path, parts = agent_of(original_path).writer.as_new_session(original_path, source)
    durable.write_durably(path, parts, replace=False)
    return path


def refuse_copy_of_erased(journal: Journal, path: str, entry: Entry | None) -> None:
    """A copy is a new session, so it would be archived and synced with the text that the user has asked to erase."""
    if journal.is_forgotten(path):
        lift = shlex.join(["riffd", "forget", "--lift", path])
        raise RiffdError(f"{path} was forgotten, and its copy would be archived; `{lift}` allows that")
    is_withheld = entry is not None and journal.jobs.is_withheld(entry)
    if is_withheld or any(path in job.waiting for job in journal.redaction_jobs):
        raise RiffdError(f"a redaction of {path} is not finished; `riffd status` says what it is waiting for")
