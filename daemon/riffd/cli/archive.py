"""Commands for the archive: sessions, export, forget."""

import os
import sys

import click

from riffd import paths
from riffd.api.results import Erased, Located, Sessions
from riffd.cli import completion, output
from riffd.cli.output import Part, ago, json_option, say, short_path, short_session
from riffd.text import counted, size_in_words

version_option = click.option(
    "--version", type=click.IntRange(1), metavar="N", help="This version, not the newest that holds messages."
)


@click.command()
@click.option("--archived", is_flag=True, help="Only those that survive in the archive alone.")
@click.option("--subagents", is_flag=True, help="Subagents' transcripts too. --json always has them.")
@click.option("--versions", is_flag=True, help="Each archived version too.")
@output.agent_option
@output.limit_option
@json_option
def sessions(
    archived: bool, subagents: bool, versions: bool, agent: str | None, limit: int | None, as_json: bool
) -> None:
    """List the sessions that riffd knows, newest first."""
    limit = output.limit_for(limit, as_json)
    result = output.ask(
        "sessions", subagents=subagents or as_json, archived=archived, limit=limit, **output.given(agent=agent)
    )
    output.show(result, as_json, lambda result: _show_sessions(result, archived, versions))


def _show_sessions(result: Sessions, archived: bool, versions: bool) -> None:
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)
    if not result["sessions"]:
        return say("No session survives in the archive alone." if archived else "No sessions yet.")
    rows: list[list[Part]] = []
    for each in result["sessions"]:
        health = each["health"]
        state = ("archive only", "magenta") if each["archive_only"] else (health, output.SEVERITY_STYLES[health])
        state = (f"open on {host}", "cyan") if (host := each.get("open_on")) else state
        project, title = os.path.basename(each["project"] or ""), (each["title"] or "")[:60]
        rows.append(
            [
                short_session(each["path"]),
                each.get("agent", "claude"),
                ago(each["modified_at"]),
                f"{each['messages']:,}",
                state,
                project,
                title,
            ]
        )
        rows += [
            [
                "",
                "",
                ago(v["saved_at"]),
                f"{v['messages']:,}",
                (f"version {v['version']}", "dim"),
                size_in_words(v["size"]),
                "",
            ]
            for v in each["versions"] * versions
        ]
    output.table(
        ["Session", "Agent", "Changed", "Messages", "State", "Project", "Title"], rows, flexible=["Project", "Title"]
    )
    return output.say_how_many_more(result["total"] - len(result["sessions"]))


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

    from riffd import durable

    if from_database and version is not None:
        raise click.UsageError("--version picks from the archive, so it does not go with --from-database")
    markdown = form != "jsonl" if form else (destination or "").endswith(".md")
    options = {
        "session": session,
        "cwd": output.working_folder(),
        "markdown": markdown,
        "version": version,
        "from_database": from_database,
    }
    if destination not in (None, "-"):
        result = output.ask("export", output=os.path.abspath(destination), **options)
        return say(f"Wrote {short_path(result['path'])}.", stderr=True)
    durable.make_private_folder(paths.data_folder())
    with tempfile.TemporaryDirectory(prefix="export-", dir=paths.data_folder()) as folder:
        exported = open(output.ask("export", output=f"{folder}/session", **options)["path"], "rb")  # noqa: SIM115
    with exported:  # Already unlinked, so a reader that stalls keeps no copy on the disk.
        return shutil.copyfileobj(exported, sys.stdout.buffer)


@click.command()
@click.argument("session", shell_complete=completion.sessions)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is asked.")
@click.option(
    "--lift", is_flag=True, help="Archive and repair a forgotten session again. What was erased stays erased."
)
@json_option
def forget(session: str, yes: bool, lift: bool, as_json: bool) -> int:
    """Erase a session from the archive and the database, for good."""
    if lift:
        output.show(output.ask("lift", session=session, cwd=output.working_folder()), as_json, _show_lifted)
        return 0
    if not yes and sys.stdin.isatty():
        session = output.ask("locate", session=session, cwd=output.working_folder())
        say(f"This erases the archived copies and undo data of {short_path(session)}.", stderr=True)
        if (paths.data_folder() / "sync" / "key").exists():
            say(("Sync is on, so your other machines erase theirs too.", "bold yellow"), stderr=True)
        if not os.path.exists(session):
            say(("The transcript is gone, so these are its only copies.", "bold yellow"), stderr=True)
        if not click.confirm("riffd will no longer archive or repair it. Forget it?", err=True):
            say("Nothing was erased.", stderr=True)
            return 1
    output.show(output.ask("forget", session=session, cwd=output.working_folder()), as_json, _show_forgotten)
    return 0


def _show_forgotten(result: Erased) -> None:
    say(("Forgot ", "bold green"), f"{short_path(result['path'])} ({counted(len(result['files']), 'archived file')}).")
    say(
        "riffd will not archive or repair it again, unless you run `riffd forget --lift`.",
        " The transcript itself is still there." * result["on_disk"],
    )
    if not result["database_updated"]:
        say(("The database is unavailable. Its rows go as soon as it is back.", "yellow"))
    if (synced := result.get("synced")) is not None:
        when = "" if synced else ", once this one reaches the server"
        say(f"Your other machines erase it from their archives too{when}. Their transcripts stay.")
    output.say_remaining_machines(result.get("remaining", ()))


def _show_lifted(result: Located) -> None:
    fate = "It is archived and repaired again." if result["on_disk"] else "It will be archived if it comes back."
    say(f"{short_path(result['path'])} is no longer forgotten. {fate}")
