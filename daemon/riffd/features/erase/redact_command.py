"""`riffd redact`. The secret never appears in an argument, a message or a log."""

import re
import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import json_option, say, short_path
from riffd.base.errors import RiffdError
from riffd.base.text import counted, short_id
from riffd.features.erase.requests import (
    RedactFoundRequest,
    RedactRequest,
)

if TYPE_CHECKING:
    from riffd.features.erase.requests import FileWithSecret, FoundRedaction, Redaction

_MAX_INPUT_BYTES = 1 << 17
_BEYOND_REACH = (
    "Revoke it in any case. Beyond riffd's reach are: what the model's provider has received; backups, exports and "
    "snapshots; freed blocks on the disk; your shell's history; images; and encrypted or compressed copies."
)


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.option("--found", is_flag=True, help="Remove what `riffd secrets` lists: all of it, or the IDs that follow.")
@click.option("--dry-run", is_flag=True, help="Only show where it is.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. Without a terminal, nothing is removed without it.")
@json_option
@click.pass_context
def redact(context: click.Context, found: bool, dry_run: bool, yes: bool, as_json: bool) -> int:
    """Remove a secret from every transcript and copy, for good.

    The secret is read from stdin, or asked for. Exits with 1 if a session or the database still holds it.
    """
    if found:
        return _redact_found(context.args, dry_run, yes, as_json)
    if context.args:  # Click's own error message would print the secret.
        raise click.UsageError(
            "redact takes the secret on stdin, and no other argument than --dry-run, --yes and --json. "
            "If that was the secret, it is in your shell's history now"
        )
    secret = _read_secret()
    if dry_run or not yes:
        scanned = output.ask(RedactRequest(secret=secret, dry_run=True))
        if dry_run or not as_json:
            output.show(scanned, as_json, _show)
        if dry_run:
            return 0
        if not _is_confirmed(scanned):
            say("Nothing was removed.", stderr=True)
            return 1
    result = output.ask(RedactRequest(secret=secret))
    output.show(result, as_json, _show if yes else _show_outcome)
    return int(_is_incomplete(result))


def _redact_found(ids: list[str], dry_run: bool, yes: bool, as_json: bool) -> int:
    if not all(re.fullmatch("[0-9a-f]{8}", each) for each in ids):
        raise click.UsageError(
            "redact --found takes only the IDs that `riffd secrets` lists, --dry-run, --yes and --json"
        )
    skipped = []
    if dry_run or not yes:
        scanned = output.ask_with_progress("Searching", RedactFoundRequest(ids=ids, dry_run=True))
        if dry_run or not as_json or not scanned["secrets"]:
            output.show(scanned, as_json, _show_found)
        if dry_run or not scanned["secrets"]:
            return int(not dry_run and bool(scanned["skipped"]))
        if not _is_confirmed(scanned):
            say("Nothing was removed.", stderr=True)
            return 1
        # The user has agreed to these, and not to any that are found meanwhile.
        ids, skipped = [each["id"] for each in scanned["secrets"]], scanned["skipped"]
    result = output.ask_with_progress("Redacting", RedactFoundRequest(ids=ids))
    result["skipped"] += skipped
    output.show(result, as_json, partial(_show_found, with_files=yes))
    return int(_is_incomplete(result) or bool(result["skipped"]))


def _is_incomplete(result: "Redaction") -> bool:
    is_left = any(file["left"] for session in result["sessions"] for file in session["files"])
    return is_left or not result["database_updated"] or any(file["waiting"] for file in _files(result))


def _show_found(result: "FoundRedaction", *, with_files: bool = True) -> None:
    if result["secrets"]:
        (_show if with_files else _show_outcome)(result)
        lines: list[list[Part]] = [[(e["id"], "cyan"), f"  {e['kind']}  {e['preview']}"] for e in result["secrets"]]
        output.section("Revoke each of these", lines)
    elif not result["skipped"]:
        say("No secret was found, so there is nothing to remove.")
    lines = [[(e["id"], "cyan"), f"  {e['kind']}  {e['preview']}: {e['reason']}"] for e in result["skipped"]]
    output.section("Skipped; revoke these too, or dismiss a false alarm with `riffd secrets --dismiss ID`", lines)


def _read_secret() -> str:
    if sys.stdin and sys.stdin.isatty():
        return str(click.prompt("The secret (it is not shown)", hide_input=True, err=True))
    return output.read_stdin(_MAX_INPUT_BYTES)


def _is_confirmed(found: "Redaction") -> bool:
    """Ask for confirmation on the terminal, because stdin was used for the secret."""
    elsewhere = ", and any on your other machines" if found["awaited_machines"] else ""
    where = f"{counted(found['occurrences'], 'occurrence')} here{elsewhere}"
    try:
        with open("/dev/tty", "rb+", buffering=0) as terminal:
            terminal.write(f"Remove {where}? There is no undo. [y/N]: ".encode())
            return terminal.readline().strip().lower() in (b"y", b"yes")
    except OSError:
        raise RiffdError("there is no terminal to ask, so nothing was removed; --yes gives your consent") from None


def _files(result: "Redaction") -> list["FileWithSecret"]:
    return [*(file for session in result["sessions"] for file in session["files"]), *result["other_files"]]


def _row(name: str, file: "FileWithSecret") -> list[Part]:
    archived = counted(len(file["archived"]), "file") if file["archived"] else ""
    lines = ", ".join(map(str, file["lines"][:5])) + ", …" * bool(file["lines"][5:])
    return [name, f"{file['on_disk']:,}" if file["on_disk"] else "", archived, lines, short_path(file["path"])]


def _show(result: "Redaction") -> None:
    rows = [_row(short_id(each["session"]), file) for each in result["sessions"] for file in each["files"]]
    rows += [_row("", file) for file in result["other_files"] if file["occurrences"]]
    if rows:
        output.table(["Session", "On disk", "In the archive", "Lines", "File"], rows, flexible=["File"])
    if not result["dry_run"]:
        return _show_outcome(result)
    if rows:
        say(f"Found {counted(result['occurrences'], 'occurrence')} in {counted(len(rows), 'file')}.")
    else:
        say("It is in no transcript, side file or archived version on this machine.")
    return _show_caveats(result)


def _show_outcome(result: "Redaction") -> None:
    if done := [file for file in _files(result) if not (file["waiting"] or file["left"])]:
        count = counted(sum(file["occurrences"] for file in done), "occurrence")
        say(("Removed ", "bold green"), f"{count} from {counted(len(done), 'file')}, with their archived versions.")
    elif not result["occurrences"]:
        say("It was in no transcript, side file or archived version on this machine.")
    if not result["database_updated"]:
        say(("The database is unavailable. Its rows go as soon as riffd reaches it.", "yellow"))
    if result["synced"] is False:
        say(("The sync server was not reached. It and your other machines follow when it is.", "yellow"))
    output.say_remaining_machines(result["remaining"])
    _show_caveats(result)


def _show_caveats(result: "Redaction") -> None:
    for file in _files(result):
        if file["waiting"]:
            say(("Waits: ", "bold yellow"), f"{short_path(file['path'])}: {file['waiting']}.")
        elif file["left"]:
            say(("Left as it is: ", "bold yellow"), f"{short_path(file['path'])}: {file['left']}.")
    if any(file["waiting"] for file in _files(result)) and not result["dry_run"]:
        say("Close the client. The daemon then finishes this, or else riffd's next start does.")
    if removed := sum(session["thinking_removed"] for session in result["sessions"]):
        say(f"It is inside {counted(removed, 'signed thinking block')}. Such a block goes whole, with its reasoning.")
    if later := sum(session["thinking_after"] for session in result["sessions"]):
        say(
            f"It comes before {counted(later, 'signed thinking block')}, which may hold it in encrypted form. "
            "A model that ties them to the earlier text no longer accepts them: a resume loses that reasoning. "
            "If Claude Code is refused for it, `riffd fix --unsafe` removes them."
        )
    say(_BEYOND_REACH)
