"""Commands for sync: connect, init, join, status, key, rekey and leave, and the two that `ssh` runs on a host."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable

import click
import msgspec

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import first_lines, json_option, say, section, short_path, short_session
from riffd.api.results import ErasureView
from riffd.base import paths
from riffd.base.errors import RiffdError
from riffd.base.text import counted, short_id
from riffd.features.sync.requests import (
    REPLY_PREFIX,
    Connected,
    Joined,
    LeftGroup,
    MachineView,
    NewKey,
    Rekeyed,
    SyncAcceptRequest,
    SyncConnectRequest,
    SyncInitRequest,
    SyncJoinRequest,
    SyncKeyRequest,
    SyncLeaveRequest,
    SyncRekeyRequest,
    SyncStatus,
    SyncStatusRequest,
)

_MAX_KEY_BYTES = 4096


@click.group()
def sync() -> None:
    """Start a session on one machine, and continue it on another."""


@sync.command()
@click.argument("host")
@click.option("--riffd", "riffd_path", metavar="PATH", default="", help="Where riffd is on HOST, if it is not found.")
@json_option
def connect(host: str, riffd_path: str, as_json: bool) -> None:
    """Sync with a machine that you reach by SSH. That is the whole setup.

    HOST is what you would give to ssh, and needs only riffd. Run the same command on each further machine.
    """
    _warn_of_secrets()
    request = SyncConnectRequest(host=host, riffd=riffd_path, agent_socket=os.environ.get("SSH_AUTH_SOCK") or None)
    output.show(result := output.ask(request), as_json, _show_joined)
    for warning in result["warnings"]:
        say((warning, "yellow"), stderr=True)
    _say_which_daemons_are_missing(result, host)


def _say_which_daemons_are_missing(result: Connected, host: str) -> None:
    if not result["running"]:
        say("No daemon is running here: `riffd service install` starts one, which keeps in sync.", stderr=True)
    if not result["host_running"]:
        say(
            f"No daemon is running on {host} with the data folder {result['host_data_folder']}. It relays for your "
            "other machines without one, but syncs its own sessions only with one: log in with "
            f"`ssh {shlex.quote(host)}`, and run `riffd service install`.",
            stderr=True,
        )


@sync.command(hidden=True)
def accept() -> None:
    """Answer a `riffd sync connect` on another machine. The request is one line of JSON on stdin."""
    try:
        request = msgspec.json.decode(sys.stdin.buffer.readline(_MAX_KEY_BYTES), type=SyncAcceptRequest)
    except msgspec.DecodeError:
        raise RiffdError("the request on stdin is missing or not valid; does a login script read stdin?") from None
    print(f"\n{REPLY_PREFIX}{json.dumps(output.ask(request))}")


@sync.command(hidden=True)
def relay() -> None:
    """Connect stdin and stdout to this machine's relay, for another machine's daemon."""
    from riffd.surreal import relay_socket

    relay_socket.bridge(paths.data_folder() / relay_socket.FOLDER_NAME)


@sync.command()
@json_option
def init(as_json: bool) -> None:
    """Start a group on a SurrealDB server, and print its key."""
    _warn_of_secrets()
    result = output.ask(SyncInitRequest())
    output.show(result, as_json, lambda result: _show_key(result, "Sync is on."))
    _say_what_the_server_holds(result)


def _warn_of_secrets() -> None:
    """The import is deferred, because `riffd status` loads this module too."""
    from riffd.features.secrets.commands import warn_before_sync

    warn_before_sync()


def _show_key(result: NewKey, what_happened: str) -> None:
    """The key alone goes to stdout, so that it can be piped."""
    say((what_happened, "bold green"), " Give this key to `riffd sync join` on each other machine:", stderr=True)
    say((result["key"], "cyan"))
    say("Whoever has it and reaches the server can read and write all your sessions.", stderr=True)


def _say_what_the_server_holds(result: Joined) -> None:
    if result["tables_on_relay"]:
        _say_what_the_tables_hold(result)
    if not result["running"]:
        say("No daemon is running: `riffd run` keeps in sync, and `riffd run --once` does so once.", stderr=True)


def _say_what_the_tables_hold(result: Joined) -> None:
    tables = (
        "session ids, paths, project folders, git remotes and branches, host names, models, times, "
        "and the files that were read again"
    )
    say(f"What sync sends to {result['server']} is encrypted. riffd's queryable tables there are not.", stderr=True)
    if result["store_text"]:
        text = "titles, prompts, the start of every message, and the whole of each repaired transcript"
        say((f"They hold {text}, as well as {tables}.", "yellow"), stderr=True)
        say("`store_text = false` under [database], on every machine, keeps the text out of them.", stderr=True)
    else:
        say(
            f"They hold no conversation text, unless you set `store_text = true`, but they do hold {tables}.",
            stderr=True,
        )


@sync.command()
@json_option
def join(as_json: bool) -> None:
    """Join a group on a SurrealDB server. The key is read from stdin."""
    if sys.stdin and sys.stdin.isatty():
        key = click.prompt("The key from `riffd sync init`", hide_input=True, err=True)
    else:
        key = output.read_stdin(_MAX_KEY_BYTES)
    _warn_of_secrets()
    output.show(result := output.ask(SyncJoinRequest(key=key)), as_json, _show_joined)
    _say_what_the_server_holds(result)


def _show_joined(result: Joined) -> None:
    say(("Sync is on", "bold green"), f", with {', '.join(result['machines']) or 'no other machine yet'}.")


@sync.command()
@json_option
def key(as_json: bool) -> None:
    """Print the key again."""
    output.show(output.ask(SyncKeyRequest()), as_json, lambda result: say(result["key"]))


@sync.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is asked.")
@json_option
def rekey(yes: bool, as_json: bool) -> int:
    """Replace the key, and shut out every machine that has only the old one."""
    question = "Every other machine stops syncing until it joins with the new key. Replace it?"
    if not yes and sys.stdin.isatty() and not click.confirm(question, err=True):
        say("The key stays as it is.", stderr=True)
        return 1
    output.show(result := output.ask(SyncRekeyRequest()), as_json, _show_rekeyed)
    if _is_server(result):
        say("If a machine was lost, change the database's password too.", stderr=True)
    else:
        lost = "If a machine was lost, remove its SSH key from the host now, or it can fetch the new key."
        say((lost, "yellow"), stderr=True)
    return 0


def _is_server(result: Joined) -> bool:
    return result["server"].startswith(("ws://", "wss://"))


def _show_rekeyed(result: Rekeyed) -> None:
    if _is_server(result):
        return _show_key(result, "The key is replaced.")
    command = f"riffd sync connect {shlex.quote(result['server']) if result['host_has_key'] is not None else 'HOST'}"
    where = "here first, since the host lacks the key, and then on" if result["host_has_key"] is False else "on"
    say(("The key is replaced.", "bold green"), f" Run `{command}` {where} each other machine.", stderr=True)
    return say((result["key"], "cyan"))


@sync.command()
@json_option
def leave(as_json: bool) -> None:
    """Stop syncing this machine. Its sessions stay, here and on the others."""
    output.show(output.ask(SyncLeaveRequest()), as_json, _show_left)


def _show_left(result: LeftGroup) -> None:
    say(("Sync is off", "bold green"), ", and the key is gone from this machine. Its sessions stay.")
    if not result["others_told"]:
        say(("The other machines could not be told, and may lack what was written here last.", "yellow"))


@sync.command()
@json_option
def status(as_json: bool) -> int:
    """Show the machines, and what remains to be sent or received. Exits 2 if sync is failing."""
    output.show(result := output.ask(SyncStatusRequest()), as_json, _show_status)
    return 2 if result["error"] else 0


def summary(status: SyncStatus) -> list[Part]:
    """Return the one-line summary, which `riffd status` also shows."""
    if status["error"]:
        return [(status["error"], "red")]
    if status["next_step"]:
        return [(status["next_step"], "yellow")]
    others = [each["host"] for each in status["machines"] if not (each["is_this"] or each["has_left"])]
    counts = (
        (status["to_send"], "to send"),
        (status["to_take"], "to receive"),
        (sum(len(each["sessions"]) for each in status["waiting_for_project"]), "waiting for a project folder"),
        (len(status["diverged"]), "diverged"),
    )
    facts = [f"{count:,} {what}" for count, what in counts if count]
    for standing, words in (("behind", "is behind"), ("unknown", "has not been seen recently")):
        hosts = (each["host"] for each in status["machines"] if each["standing"] == standing and not each["is_this"])
        facts += (f"{host} {words}" for host in hosts) if status["is_current"] else ()
    facts += [] if status["is_current"] else ["not connected"]
    company = f"with {', '.join(others)}" if others else "no other machine yet"
    return [f"{company}; ", (", ".join(facts), "yellow") if facts else ("up to date", "green")]


def _show_status(status: SyncStatus) -> None:
    def named(session: str) -> str:
        title = status["titles"].get(session)
        return f"{short_id(session)} “{title[:50]}”" if title else short_id(session)

    if not status["on"]:
        return say("Sync is off. `riffd sync connect HOST` syncs this machine with one that you reach by SSH.")
    say(("Sync", "bold"), f" through {status['server']}: " if status["server"] else ": ", *summary(status))
    if status["machines"]:
        say()
        rows = (_machine_row(machine, named) for machine in status["machines"])
        output.table(["Machine", "Last seen", "To receive", "Open sessions"], rows, flexible=["Open sessions"])
    section("Warnings", first_lines([[(warning, "yellow")] for warning in status["warnings"]]))
    waiting: list[list[Part]] = [
        [w["name"], f" of {named(w['session'])}" if w["session"] else "", f" from {w['machine']}: {w['reason']}"]
        for w in status["waiting"]
    ]
    section("Not received yet", first_lines(waiting))
    section("Not erased everywhere yet", erasure_lines(status["erasures"]))
    projects: list[list[Part]] = [
        [
            f"{each['project'] or '(no project)'} on {each['machine']}: ",
            ", ".join(map(named, each["sessions"][:5])),
            f" and {len(each['sessions']) - 5:,} more" * (len(each["sessions"]) > 5),
            f". Several clones match: {', '.join(each['clones'])}" if each["clones"][1:] else "",
        ]
        for each in status["waiting_for_project"]
    ]
    hint = "Run `riffd resume` in a clone, map the folder in `sync.paths`, or use `riffd restore` with --to."
    section("Waiting in the archive for a project folder", projects and [*first_lines(projects), [(hint, "dim")]])
    diverged: list[list[Part]] = [
        [
            named(d["session"]) if d["copy_session"] and d["session"] else short_session(d["path"]),
            " has been merged, so you can delete "
            if d["is_merged"]
            else f" also continued on {d['machine']}; that version is ",
            (d["copy_session"] or short_path(d["copy_path"]), "cyan"),
        ]
        for d in status["diverged"]
    ]
    return section("Diverged", first_lines(diverged))


def erasure_lines(jobs: Iterable[ErasureView]) -> list[list[Part]]:
    return first_lines(
        [
            [(f"{job['kind']}, {output.ago(job['at'])}: ", "dim"), place["reason"]]
            for job in jobs
            for place in job["remaining"]
        ]
    )


_WITHOUT_A_COUNT = {"up_to_date": "nothing", "left": "nothing", "behind": "unsent changes", "unknown": "unknown"}


def _machine_row(machine: MachineView, named: Callable[[str], str]) -> list[Part]:
    seconds = machine["seconds_since_seen"]
    seen = "unknown" if seconds is None else f"{output.duration(seconds)} ago"
    return [
        machine["host"],
        "this machine" if machine["is_this"] else f"left {seen}" if machine["has_left"] else seen,
        counted(machine["to_take"], "file") if machine["to_take"] else _WITHOUT_A_COUNT[machine["standing"]],
        ", ".join(map(named, machine["open_sessions"])),
    ]
