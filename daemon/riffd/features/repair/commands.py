"""Commands that change a transcript, and their audit trail: fix, repairs, undo."""

import shlex
from collections.abc import Iterable
from typing import Any

import click

from riffd.api import completion, output
from riffd.api.feature import Part
from riffd.api.output import ago, json_option, say, short_path, short_session
from riffd.api.results import ChangeView, Described, Undone
from riffd.base.text import counted, with_session
from riffd.features.repair.requests import (
    CopyRequest,
    FixRequest,
    FixResult,
    LatestRequest,
    Repairs,
    RepairsRequest,
    UndoRequest,
)

_OPERATIONS_SHOWN = 12
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("targets", nargs=-1, type=click.Path(), metavar="[PATH|SESSION]...")
@click.option("--dry-run", is_flag=True, help="Print the diff and write nothing.")
@click.option("--unsafe", is_flag=True, help="Also apply fixes that have a cost; `riffd explain` names it.")
@click.option("--duplicates", is_flag=True, help="With --unsafe: also remove text that a response repeats exactly.")
@click.option("--copy", is_flag=True, help="Write a new session and leave the original alone, even a live one.")
@click.option("--branch", type=click.IntRange(1), metavar="N", help="With --copy: a branch as `explain` numbers it.")
@click.option("--last-accepted", is_flag=True, help="With --copy: end at the last turn that the API accepted.")
@output.force_option
@output.agent_option
@json_option
def fix(
    targets: tuple[str, ...],
    dry_run: bool,
    unsafe: bool,
    duplicates: bool,
    copy: bool,
    branch: int | None,
    last_accepted: bool,
    force: bool,
    agent: str | None,
    as_json: bool,
) -> int:
    """Repair transcripts now. Exits 1 if issues remain.

    Without an argument it takes the latest session of the current project.
    """
    if branch is not None and not copy:
        raise click.UsageError("--branch goes with --copy")
    if last_accepted and (branch is not None or not copy):
        raise click.UsageError("--last-accepted goes with --copy, and not with --branch")
    if force and copy:
        raise click.UsageError("--copy works on a live session, so it needs no --force")
    if not targets:
        targets = (output.ask(LatestRequest(cwd=output.working_folder(), agent=agent)),)
        say((f"The project's latest session is {short_session(targets[0])}.", "dim"), stderr=True)
    shared: dict[str, Any] = {"targets": list(targets), "cwd": output.working_folder(), "duplicates": duplicates}
    request = (
        CopyRequest(**shared, dry_run=dry_run, unsafe=unsafe, branch=branch or 1, last_accepted=last_accepted)
        if copy
        else FixRequest(**shared, dry_run=dry_run, unsafe=unsafe, force=force, agent=agent)
    )
    try:
        result = output.ask(request)
    except KeyboardInterrupt:
        say("Interrupted. A running daemon finishes the job, and `riffd repairs` lists what was repaired.", stderr=True)
        raise
    output.show(result, as_json, _show_fix)
    if any(file["error"] for file in result["skipped"]):
        return 2
    return 1 if result["remaining"] or any(file["live"] for file in result["skipped"]) else 0


def _show_fix(result: FixResult) -> None:
    for repair in result["repairs"]:
        say(("Would repair " if result["dry_run"] else "Repaired ", "bold green"), short_path(repair["path"]))
        _show_operations(repair)
        if repair["id"]:
            say("  To take it back: ", (f"riffd undo {repair['id']}", "cyan"))
    for copy in result.get("copies", ()):
        repaired = f", with {', '.join(copy['rules'])} repaired" if copy["rules"] else ""
        say(("Copied " if copy["path"] else "Would copy ", "bold green"), f"{short_path(copy['from'])}{repaired}")
        if copy["path"]:
            say(f"  to {short_path(copy['path'])}")
            say("  Resume it with: ", (copy["resume"] or "", "cyan"))
    for issue in () if result["dry_run"] else result["remaining"]:
        output.show_issue(issue, f"{short_path(issue['path'])}:{issue['line']}")
    for file in result["skipped"]:
        reason = with_session(file["reason"], shlex.quote(file["path"]))
        say(("Skipped ", "yellow"), f"{short_path(file['path'])}: {reason}.", stderr=file["error"])
    if not (result["repairs"] or result["skipped"] or result.get("copies")):
        say(("Nothing to repair", "green"), f" in {counted(result['files'], 'transcript')}.")


def _show_operations(repair: Described) -> None:
    operations = repair["operations"]
    for each in operations[:_OPERATIONS_SHOWN]:
        say(f"  line {each['line']}: ", (each["rule"], "bold"), f": {each['reason']} ", (f"→ {each['action']}", "dim"))
    if len(operations) > _OPERATIONS_SHOWN:
        say(f"  and {len(operations) - _OPERATIONS_SHOWN:,} more")
    if repair["messages_back"]:
        say(f"  A resume loads {counted(repair['messages_back'], 'more message')} with it.")
    for line in (repair.get("diff") or "").split("\n") if repair.get("diff") else ():
        say((line, _DIFF_STYLES.get(line[:1], "")))


@click.command()
@click.argument("repair_id", required=False, metavar="[ID]", shell_complete=completion.repairs)
@click.option("--session", metavar="SESSION", help="Only this session's repairs.")
@output.agent_option
@output.limit_option
@json_option
def repairs(repair_id: str | None, session: str | None, agent: str | None, limit: int | None, as_json: bool) -> None:
    """List the audit trail, or show one repair's diff."""
    limit = output.limit_for(limit, as_json)
    result = output.ask(
        RepairsRequest(repair_id=repair_id, session=session, cwd=output.working_folder(), limit=limit, agent=agent)
    )
    output.show(result, as_json, _show_repair if repair_id else _show_repairs)


def _describe(repair: ChangeView) -> str:
    if repair["undoes"]:
        return f"undo of {repair['undoes']}"
    return ", ".join(repair["rules"]) + (" (undone)" if repair["undone_by"] else "")


def _show_repairs(result: Repairs) -> None:
    _show_trail(result)
    lines: list[list[Part]] = [
        [(each["id"], "cyan"), f"  {ago(each['at'])}  to the {each['agent']} session {each['session']}"]
        for each in result["conversions"]
    ]
    output.section("Conversions", lines)


def _show_trail(result: Repairs) -> None:
    if not result["repairs"]:
        return say("No repairs yet.")
    rows: Iterable[list[Part]] = (
        [(r["id"], "cyan"), ago(r["at"]), short_session(r["path"]), r["actor"], _describe(r)] for r in result["repairs"]
    )
    output.table(["ID", "When", "Session", "By", "What"], rows, flexible=["What"])
    return output.say_how_many_more(result["total"] - len(result["repairs"]))


def _show_repair(result: Repairs) -> None:
    repair = result["repairs"][0]
    who = "by the daemon" if repair["actor"] == "daemon" else "on request"
    say((repair["id"], "bold cyan"), f"  {_describe(repair)}, {who} at {repair['at']}")
    _show_operations(repair)
    if repair["diff"] is None:
        say(f"There is no diff: {repair['diff_error']}.")
    elif not (repair["undoes"] or repair["undone_by"]):
        say("To take it back: ", (f"riffd undo {repair['id']}", "cyan"))


@click.command()
@click.argument("repair_id", metavar="ID", shell_complete=completion.repairs)
@output.force_option
@json_option
def undo(repair_id: str, force: bool, as_json: bool) -> int:
    """Take a repair, a move or a conversion back. Exits 1 if that would lose anything."""
    result = output.ask(UndoRequest(repair_id=repair_id, force=force))
    output.show(result, as_json, _show_undo)
    return 1 if result["skipped"] else 0


def _show_undo(result: Undone) -> None:
    for refusal in result["skipped"]:
        say(f"riffd: cannot undo it in {short_path(refusal['path'])}: {refusal['reason']}", stderr=True)
    for path in result.get("removed", ()):
        say(("Undid the conversion", "bold green"), f", and deleted {short_path(path)}.")
    for change in result["repairs"]:
        if "moved" in result:
            back = f": {counted(len(result['moved']), 'session')} back in {short_path(change['path'])}."
            say((f"Undid {change['undoes']}", "bold green"), back)
            continue
        how = "byte for byte" if result["exact"] else "keeping what was written since"
        say((f"Undid {change['undoes']}", "bold green"), f" in {short_path(change['path'])}, {how}.")
        say(f"The daemon will not apply it again. `riffd fix {shlex.quote(change['path'])}` does.")
