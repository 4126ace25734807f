"""Commands for repeated reads: waste, hook."""

import shlex
import sys
from collections.abc import Callable
from typing import Any

import click

from riffd.api import output
from riffd.api.output import JsonObject, json_option, limit_for, say, short_path, short_session
from riffd.base.text import counted, size_in_words
from riffd.features.reads.requests import WasteRequest
from riffd.features.reads.staleness import DEFAULT_SECONDS

_GROUPS: dict[str, Callable[[str], str]] = {
    "session": short_session,
    "project": short_path,
    "file": short_path,
    "tool": str,
    "day": str,
}


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH|SESSION]...")
@output.agent_option
@output.limit_option
@json_option
def waste(paths: tuple[str, ...], agent: str | None, limit: int | None, as_json: bool) -> int:
    """Count the calls and tokens that repeated reads wasted.

    PATH is a transcript or a folder, which is only read. Without one or a SESSION, the totals are those of every
    session in the database.
    """
    result: dict[str, Any] = _scan(paths, agent) if paths else {**output.ask(WasteRequest(agent=agent))}
    if kept := limit_for(limit, as_json):
        result |= {f"by_{group}": result[f"by_{group}"][:kept] for group in _GROUPS if group != "day"}
        result["by_day"] = result["by_day"][-kept:]
    output.show(result, as_json, _show_waste)
    return 2 if result.get("skipped") else 0


def _scan(paths: tuple[str, ...], agent: str | None) -> JsonObject:
    from riffd.features.reads.scanning import scan_waste
    from riffd.ingest.named_files import places_named
    from riffd.storage.load_settings import load_settings

    places = places_named(paths, settings := load_settings())
    with output.progress("Reading", None) as advance:
        return dict(scan_waste(places, settings, advance, agent))


def _show_waste(result: JsonObject) -> None:
    where = f" in {counted(result['files'], 'transcript')}" if "files" in result else ""
    if result["wasted_calls"]:
        calls, tokens = counted(result["wasted_calls"], "wasted call"), counted(result["wasted_tokens"], "token")
        say((calls, "bold yellow"), f"{where}, about {tokens}.")
        agents = {"agent": str} if len(result.get("by_agent", ())) > 1 else {}
        for group, shorten in {**agents, **_GROUPS}.items():
            say()
            rows = ([shorten(t["name"]), f"{t['calls']:,}", f"{t['tokens']:,}"] for t in result[f"by_{group}"])
            output.table([group.title(), "Calls", "Tokens"], rows, flexible=[group.title()])
    else:
        say(("No wasted reads", "green"), f"{where}.")
    if result["legitimate"]:
        say()
        output.table(["Legitimate repeats", "Calls"], ([why, f"{n:,}"] for why, n in result["legitimate"].items()))
    if result.get("staleness", {}).get("is_auto"):
        _show_staleness(result["staleness"])
    output.say_skipped(result.get("skipped", ()))
    if result.get("backlog_bytes"):
        say(f"The daemon has {size_in_words(result['backlog_bytes'])} still to read, so these may grow.", stderr=True)


def _show_staleness(staleness: JsonObject) -> None:
    from riffd.features.reads.staleness import TOLERATED_SHARE, needed_share

    shares = [needed_share(band) for band in staleness["evidence"]]
    why = "by the repeats below" if any(share is not None for share in shares) else "until there is enough evidence"
    say()
    say("An output is stale after ", (f"{staleness['seconds']:,.0f} s", "bold"), f", {why}.")
    rows = [
        [
            f"{band['over']:,} to {band['up_to']:,} s",
            *(f"{band[count]:,}" for count in ("repeats", "changed", "told", "asked_again")),
            "too few" if share is None else f"{share:.0%}",
        ]
        for band, share in zip(staleness["evidence"], shares, strict=True)
        if band["repeats"]
    ]
    if rows:
        output.table(["Age", "Repeats", "Changed", "Told", "Asked again", "Needed"], rows)
        rule = f"From {DEFAULT_SECONDS} s it goes down through ages of which over {TOLERATED_SHARE:.0%} were needed"
        say((f"{rule}, or else up through the others.", "dim"))


def hook_command() -> str:
    """Returns the hook's shell command.

    `-S` skips the site packages, for a fast start. `|| true` is needed because Python exits with 2 if the script is
    missing, and that code would block tool calls.
    """
    from riffd import hook as script
    from riffd.base import paths

    words = [sys.executable, "-I", "-S", script.__file__, str(paths.data_folder())]
    return f"{shlex.join(words)} || true{script.COMMAND_END}"


@click.group()
def hook() -> None:
    """Tell the agent when it repeats a read for nothing.

    With no command, this answers the Claude Code hook payload on stdin. It asks the running daemon, and in any
    trouble prints nothing and exits 0.
    """


@hook.command()
@json_option
def install(as_json: bool) -> None:
    """Add riffd's hook to the client's settings.json."""
    from riffd.agents import agent_hooks

    command = hook_command()
    output.show({**agent_hooks().set_command(command), "command": command}, as_json, _show_installed)


@hook.command()
@json_option
def uninstall(as_json: bool) -> None:
    """Remove riffd's hook from the client's settings.json."""
    from riffd.agents import agent_hooks

    output.show(agent_hooks().set_command(None), as_json, _show_uninstalled)


def _show_installed(result: JsonObject) -> None:
    _show_change(result, "Added the hook to" if result["changed"] else "The hook is already in")
    say("It works in sessions that start from now on, while the daemon runs (`riffd status`).")


def _show_uninstalled(result: JsonObject) -> None:
    _show_change(result, "Removed the hook from" if result["changed"] else "The hook is not in")


def _show_change(result: JsonObject, what: str) -> None:
    say(f"{what} {short_path(result['settings'])}.")
    if result["backup"]:
        say(f"The file as it was is in {short_path(result['backup'])}.")
