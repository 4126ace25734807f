"""`riffd forget` and `riffd prune`."""

import os
import shlex
import sys
from collections.abc import Sequence
from datetime import datetime

import click

from riffd.api import completion, output
from riffd.api.feature import Part
from riffd.api.output import json_option, say, short_path
from riffd.api.results import LocatedSession
from riffd.base import paths
from riffd.base.errors import RiffdError
from riffd.base.text import counted, one_line_preview, short_id, size_in_words
from riffd.features.erase.requests import (
    Erased,
    ErasedMany,
    ErasedPart,
    ForgetManyRequest,
    ForgetRequest,
    LiftRequest,
    LocateRequest,
    PruneRequest,
    PruneResult,
)

_TITLE_LENGTH = 50


@click.command()
@click.argument("session", required=False, shell_complete=completion.sessions)
@output.project_option
@click.option("--before", metavar="TIME", help="Only if the last message is older than this, such as 1y or 2026-01-31.")
@click.option("--dry-run", is_flag=True, help="With --project or --before: only list the sessions.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. For one SESSION, only a terminal is asked.")
@click.option(
    "--lift", is_flag=True, help="Archive and repair a forgotten session again. What was erased stays erased."
)
@json_option
def forget(
    session: str | None, project: str | None, before: str | None, dry_run: bool, yes: bool, lift: bool, as_json: bool
) -> int:
    """Erase sessions from the archive and the database, for good.

    Name one SESSION, or choose several with --project and --before. Their transcripts stay where they are.
    """
    filters = [each for each in (project, before) if each is not None]
    if not all(map(str.strip, filters)):  # An unset shell variable must not widen the choice.
        raise click.UsageError("--project and --before need a value")
    if (session is None) == (not filters) or (filters and lift) or (dry_run and not filters):
        raise click.UsageError("Give one SESSION, or else --project or --before. --dry-run goes only with those two.")
    if session is None:
        return _forget_many(project or "", before or "", dry_run, yes, as_json)
    if lift:
        output.show(output.ask(LiftRequest(session=session, cwd=output.working_folder())), as_json, _show_lifted)
        return 0
    if not yes and sys.stdin.isatty():
        session = output.ask(LocateRequest(session=session, cwd=output.working_folder()))
        say(f"This erases the archived copies and undo data of {short_path(session)}.", stderr=True)
        if not os.path.exists(session):
            say(("The transcript is gone, so these are its only copies.", "bold yellow"), stderr=True)
        if not _is_confirmed("riffd will no longer archive or repair it. Forget it?"):
            return 1
    output.show(output.ask(ForgetRequest(session=session, cwd=output.working_folder())), as_json, _show_forgotten)
    return 0


def _is_confirmed(question: str) -> bool:
    if (paths.data_folder() / "sync" / "key").exists():
        say(("Sync is on, so your other machines erase their copies too.", "bold yellow"), stderr=True)
    if not (is_confirmed := click.confirm(question, err=True)):
        say("Nothing was erased.", stderr=True)
    return is_confirmed


def _forget_many(project: str, before: str, dry_run: bool, yes: bool, as_json: bool) -> int:
    listed = output.ask(ForgetManyRequest(project=project, before=before, dry_run=True))
    if dry_run or not listed["sessions"]:
        output.show(listed | {"dry_run": dry_run}, as_json, _show_chosen)
        return 0
    if not as_json:
        _show_chosen(listed)
    sessions = counted(len(listed["sessions"]), "session")
    if not (yes or (sys.stdin.isatty() and not as_json)):
        raise RiffdError(f"nothing was erased, since riffd cannot ask here; --yes forgets the {sessions}")
    if not (yes or _is_confirmed(f"riffd will no longer archive or repair them. Forget {sessions}?")):
        return 1
    agreed = [each["path"] for each in listed["sessions"]]
    result = output.ask(ForgetManyRequest(project=project, before=before, paths=agreed))
    output.show(result, as_json, _show_many_forgotten)
    return 0


def _show_parts(parts: Sequence[ErasedPart]) -> None:
    """Show one row for each session, those with an only copy last, where the question follows."""
    by_session: dict[str, list[ErasedPart]] = {}
    for part in parts:
        by_session.setdefault(part["session"], []).append(part)
    rows: list[list[Part]] = [
        [
            (short_id(session), "cyan"),
            output.ago(own[0]["last_message_at"]),
            size_in_words(sum(each["bytes"] for each in own)),
            ("the only copy", "bold yellow") if any(each["only_copy"] for each in own) else "a spare copy",
            one_line_preview(own[0]["title"] or "", _TITLE_LENGTH),
            short_path(own[0]["project"] or ""),
        ]
        for session, own in sorted(by_session.items(), key=lambda each: any(part["only_copy"] for part in each[1]))
    ]
    output.table(
        ["Session", "Last message", "Size", "What goes", "Title", "Project"], rows, flexible=["Title", "Project"]
    )


def _show_chosen(result: ErasedMany) -> None:
    for path in result["kept"]:
        say(f"{short_path(path)} stays, because a fork that stays continues from it.")
    if not (sessions := result["sessions"]):
        return say("No archived session matches.")
    _show_parts(sessions)
    size = size_in_words(sum(each["bytes"] for each in sessions))
    age = (
        f" from before {datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}" if (time := result["before"]) else ""
    )
    say(f"That is {counted(len(sessions), 'session')}{age}, with {size} in the archive.")
    return _warn_of_only_copies(sum(each["only_copy"] for each in sessions), "The archive has the only copy of")


def _warn_of_only_copies(sessions: int, lead: str) -> None:
    if sessions:
        say((f"{lead} {counted(sessions, 'session')}.", "bold yellow"))


def _show_many_forgotten(result: ErasedMany) -> None:
    say(("Forgot ", "bold green"), f"{counted(len(result['sessions']), 'session')}.")
    _show_what_remains(result)


def _show_forgotten(result: Erased) -> None:
    say(("Forgot ", "bold green"), f"{short_path(result['path'])} ({counted(len(result['files']), 'archived file')}).")
    say(
        "riffd will not archive or repair it again, unless you run ",
        f"`riffd forget --lift {shlex.quote(result['path'])}`.",
        " The transcript itself is still there." * result["on_disk"],
    )
    _show_what_remains(result)


def _show_what_remains(result: Erased | ErasedMany) -> None:
    if not result["database_updated"]:
        say(("The database is unavailable. Its rows go as soon as it is back.", "yellow"))
    if (synced := result["synced"]) is not None:
        when = "" if synced else ", once this one reaches the server"
        say(f"Your other machines erase it from their archives too{when}. Their transcripts stay.")
    output.say_remaining_machines(result["remaining"])
    for path in result["conversions"]:
        say(
            ("A conversion links it to a session that holds the same text: ", "yellow"),
            (f"riffd forget {shlex.quote(path)}", "cyan"),
        )


def _show_lifted(result: LocatedSession) -> None:
    fate = "It is archived and repaired again." if result["on_disk"] else "It will be archived if it comes back."
    say(f"{short_path(result['path'])} is no longer forgotten. {fate}")


@click.command()
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first, and agree to what riffd has held back for consent.")
@json_option
def prune(dry_run: bool, yes: bool, as_json: bool) -> int:
    """Apply the archive's limits now, and shrink the caches.

    The limits are `max_megabytes` and `max_days` under [archive]. A terminal is asked before an only copy goes.
    """
    if not (dry_run or yes or as_json) and sys.stdin.isatty():
        plan = output.ask(PruneRequest(dry_run=True))
        if plan["only_copies"] or plan["awaiting_consent"]:
            _show_pruned(output.ask(PruneRequest(dry_run=True, with_consent=True)))
            if reason := plan["consent_reason"]:
                say((f"{reason}.", "yellow"))
            if not click.confirm("There is no undo. Erase these?", err=True):
                say("Nothing was erased.", stderr=True)
                return 1
            output.show(output.ask(PruneRequest(with_consent=bool(plan["awaiting_consent"]))), as_json, _show_outcome)
            return 0
    output.show(output.ask(PruneRequest(dry_run=dry_run, with_consent=yes)), as_json, _show_pruned)
    return 0


def _show_pruned(result: PruneResult) -> None:
    if result["versions"]:
        _show_parts(result["versions"])
    _show_outcome(result)


def _show_outcome(result: PruneResult) -> None:
    if result["versions"]:
        what = f"{counted(len(result['versions']), 'version')}, with {size_in_words(result['bytes'])} in the archive."
        say(("Would erase " if result["dry_run"] else "Erased ", "bold green"), what)
        _warn_of_only_copies(result["only_copies"], f"That {'is' if result['dry_run'] else 'was'} the only copy of")
    elif result["has_limits"]:
        say("The limits have nothing to erase.")
    else:
        config = short_path(str(paths.config_file()))
        say(f"No limit is set. Set `max_megabytes` or `max_days` under [archive] in {config}.")
    before, now = size_in_words(result["disk_bytes_before"]), size_in_words(result["disk_bytes"])
    say(f"riffd uses {now} in all" + f", where it used {before}" * (now != before) + ".")
    if reason := result["consent_reason"]:
        say((f"{reason}.", "yellow"))
        say("`riffd prune --dry-run --yes` lists them, and `riffd prune --yes` agrees.")
    for warning in result["warnings"]:
        say((warning, "yellow"))
