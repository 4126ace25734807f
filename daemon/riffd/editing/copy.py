"""Plans and writes a repaired conversation, or one of its branches, as a new session. The original is only read."""

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.editing.plan import Choice, Plan, plan_repair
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
