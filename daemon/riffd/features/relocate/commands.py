"""Commands that move sessions or take them out of the archive: restore, move, export."""

import os
import shlex
import sys
from functools import partial

import click

from riffd.api import completion, output
from riffd.api.output import json_option, say, short_path, short_session, version_option
from riffd.base import paths
from riffd.base.text import counted
from riffd.features.relocate.requests import (
    ExportRequest,
    Moved,
    MoveRequest,
    Restored,
    RestoredMany,
    RestoreManyRequest,
    RestoreRequest,
)

_dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")


@click.command()
@click.argument("sessions", nargs=-1, metavar="[SESSION]...", shell_complete=completion.sessions)
@click.option("--all", "everything", is_flag=True, help="Every session that is missing on this machine.")
@click.option("--project", metavar="DIR", type=click.Path(), help="Only those of this project and its subfolders.")
@click.option("--to", metavar="DIR", type=click.Path(), help="Into this project, not the one that they were in.")
@output.agent_option
@version_option
@click.option("--force", is_flag=True, help="Replace a transcript that exists. It stays in the archive.")
@_dry_run_option
@json_option
def restore(
    sessions: tuple[str, ...],
    everything: bool,
    project: str | None,
    to: str | None,
    agent: str | None,
    version: int | None,
    force: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Bring sessions back from the archive, with their side files."""
    if sessions and everything:
        raise click.UsageError("give SESSION or --all, not both")
    if not (sessions or everything or project):
        raise click.UsageError("Missing argument 'SESSION'. --all restores every session.")
    cwd = output.working_folder()
    if len(sessions) == 1 and project is None and agent is None:
        one = RestoreRequest(session=sessions[0], version=version, cwd=cwd, force=force, to=to, dry_run=dry_run)
        output.show(output.ask(one), as_json, _show_restored)
        return 0
    if version is not None:
        raise click.UsageError("--version goes with one SESSION")
    many = RestoreManyRequest(
        sessions=list(sessions), project=project, agent=agent, cwd=cwd, force=force, to=to, dry_run=dry_run
    )
    result = output.ask_with_progress("Restoring", many)
    output.show(result, as_json, _show_restored_many)
    return 1 if result["skipped"] else 0


def _show_restored(result: Restored) -> None:
    for path in result["restored"]:
        say(("Would restore " if result.get("dry_run") else "Restored ", "bold green"), short_path(path))
    if not result["restored"]:
        say(f"{short_path(result['path'])} is already there, as archived.")
    for note in result.get("notes", ()):
        say((note, "yellow"))
    if fuller := result["fuller_version"]:
        say((f"Version {fuller} holds more messages. `--version {fuller} --force` restores that one.", "yellow"))
    if not result.get("dry_run"):
        say("Resume it with: ", (result["resume"], "cyan"))


def _list_sessions(places: list[tuple[str, str]]) -> None:
    for parts in output.first_lines([[f"{short_session(path)}  {short_path(place)}"] for path, place in places]):
        say("  ", *parts)


def _show_restored_many(result: RestoredMany) -> None:
    written = [session for session in result["sessions"] if session["restored"]]
    _list_sessions([(session["path"], session["project"] or session["path"]) for session in written])
    for each in result["skipped"]:
        say(("Skipped ", "yellow"), f"{short_path(each['path'])}: {each['reason']}.", stderr=True)
    for note in dict.fromkeys(note for session in result["sessions"] for note in session["notes"]):
        say((note, "yellow"))
    if written:
        files = counted(len({path for session in written for path in session["restored"]}), "file")
        verb = "Would restore " if result["dry_run"] else "Restored "
        say((verb, "bold green"), f"{counted(len(written), 'session')} ({files}).")
    elif not result["skipped"]:
        say("Nothing to restore: no such session is missing here.")
    if fuller := sum(session["fuller_version"] is not None for session in written):
        say(
            (f"For {fuller:,} of them an older version holds more messages; see `riffd sessions --versions`.", "yellow")
        )


@click.command()
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@_dry_run_option
@output.force_option
@json_option
def move(old: str, new: str, dry_run: bool, force: bool, as_json: bool) -> int:
    """Take a project's sessions and memory to its new folder.

    OLD and NEW are the folder that you work in, before and after. Move that yourself, first or afterwards.
    Exits 1 if anything was skipped, or there was nothing to move.
    """
    request = MoveRequest(old=old, new=new, cwd=output.working_folder(), dry_run=dry_run, force=force)
    result = output.ask_with_progress("Moving", request)
    output.show(result, as_json, _show_moved)
    return 1 if result["skipped"] or not (result["moved"] or result["memory"]) else 0


def _show_moved(result: Moved) -> None:
    _list_sessions([(each["from"], each["to"]) for each in result["moved"]])
    for left in result["skipped"]:
        say(("Skipped ", "yellow"), f"{short_path(left['path'])}: {left['reason']}.")
    if result["moved"] or result["memory"]:
        what = counted(len(result["moved"]), "session") + " and the project's memory" * bool(result["memory"])
        say(("Would move " if result["dry_run"] else "Moved ", "bold green"), f"{what} to {short_path(result['new'])}.")
    elif not result["skipped"]:
        return say(f"No session is in {short_path(result['old'])}. `riffd sessions` shows each one's project.")
    for note in result["notes"]:
        say((note, "yellow"))
    if any(left["session"] for left in result["skipped"]):
        say("For the rest, later: ", (shlex.join(["riffd", "move", result["old"], result["new"]]), "cyan"))
    return say("To take it back: ", (f"riffd undo {result['id']}", "cyan")) if result["id"] else None


@click.command()
@click.argument("session", shell_complete=completion.sessions)
@click.option(
    "-f", "--format", "form", type=click.Choice(["jsonl", "markdown", "md"]), help="[default: jsonl, or by -o]"
)
@click.option("-o", "--output", "destination", type=click.Path(dir_okay=False), help="A new file, instead of stdout.")
@version_option
@click.option("--from-database", is_flag=True, help="The session's last repaired bytes, from the database alone.")
def export(session: str, form: str | None, destination: str | None, version: int | None, from_database: bool) -> None:
    """Write a session as exact JSONL or as readable Markdown."""
    import shutil
    import tempfile

    from riffd.base import durable

    if from_database and version is not None:
        raise click.UsageError("--version picks from the archive, so it does not go with --from-database")
    markdown = form != "jsonl" if form else (destination or "").endswith(".md")
    cwd = output.working_folder()
    export_to = partial(
        ExportRequest, session=session, cwd=cwd, markdown=markdown, version=version, from_database=from_database
    )
    if destination not in (None, "-"):
        result = output.ask(export_to(output=os.path.abspath(destination)))
        return say(f"Wrote {short_path(result['path'])}.", stderr=True)
    durable.make_private_folder(paths.data_folder())
    with tempfile.TemporaryDirectory(prefix="export-", dir=paths.data_folder()) as folder:
        exported = open(output.ask(export_to(output=f"{folder}/session"))["path"], "rb")  # noqa: SIM115
    with exported:  # The file is already unlinked, so a stalled reader leaves no copy on the disk.
        return shutil.copyfileobj(exported, sys.stdout.buffer)
