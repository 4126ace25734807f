"""Commands for looking around: dashboard, search, metrics, demo."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

import click

from riffd.api.search_results import FoundSession, Searched
from riffd.cli import output
from riffd.cli.output import Part, View, ago, json_option, say
from riffd.text import counted, short_id

_SEARCH_RESULTS = 10
_LINES_NAMED = 8

_no_open_option = click.option("--no-open", is_flag=True, help="Print the URL, and open no browser.")
_port_option = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 is any free one.  [default: 7433, if it is free]"
)


@click.command()
@_no_open_option
@_port_option
def dashboard(no_open: bool, port: int | None) -> None:
    """Browse sessions and repairs in a local web page."""
    from riffd.sessions.configured import load_settings

    load_settings()  # A bad setting is reported here, and not on every page.
    _stop_like_ctrl_c()
    _serve(port, None if no_open else os.environ)


def _stop_like_ctrl_c() -> None:
    """So that everything is put away, however the command is ended."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _serve(port: int | None, browser_environment: Mapping[str, str] | None) -> None:
    import subprocess

    from riffd import logs

    def on_ready(url: str) -> None:
        print(url, flush=True)
        say(("Anyone on this machine who has that URL can read these transcripts. Ctrl-C stops.", "dim"), stderr=True)
        if browser_environment is not None:
            # In a process of its own, since a browser may block, and must outlive the dashboard.
            command, none = [sys.executable, "-P", "-m", "webbrowser", "-t", url], subprocess.DEVNULL
            subprocess.Popen(command, env=browser_environment, stdin=none, stdout=none, stderr=none, process_group=0)

    logs.configure("warning")
    with suppress(KeyboardInterrupt):
        click.get_current_context().obj(port, on_ready)  # The entry point joins the two front ends.


def _project(context: click.Context, option: click.Parameter, typed: str | None) -> str | None:
    is_path = typed is not None and ("/" in typed or typed in (".", "..", "~"))
    return os.path.realpath(os.path.expanduser(typed)) if typed and is_path else typed


@click.command()
@click.argument("words", nargs=-1, required=True)
@output.agent_option
@click.option("--project", metavar="DIR", callback=_project, help="Only in this folder or below, or one of this name.")
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="Only what the user, assistant or tool said.")
@click.option("--since", metavar="TIME", help="Such as 2h, 3d, yesterday or 2026-01-31.")
@click.option("--until", metavar="TIME", help="The same. A day counts to its end.")
@click.option("--session", metavar="SESSION", help="Only in this session, with up to 200 of its lines.")
@click.option("--all", "everything", is_flag=True, help="Inside words too, and wait for the whole index. Slower.")
@click.option(
    "-n", "--limit", type=click.IntRange(0), help="Show at most this many; 0 is all.  [default: 10, or all with --json]"
)
@json_option
def search(
    words: tuple[str, ...], roles: tuple[str, ...], everything: bool, limit: int | None, as_json: bool, **chosen: str
) -> int:
    """Find anything that riffd has archived. Exits 1 if there is none.

    A session must hold all WORDS. For a phrase, keep its quotes from the shell: '"like this"'.
    """
    limit = limit if limit is not None else 0 if as_json else _SEARCH_RESULTS
    filters = output.given(**chosen, role=",".join(roles))
    is_path = chosen["session"] and os.path.exists(chosen["session"]) and not os.path.isdir(chosen["session"])
    arguments = filters | ({"session": os.path.abspath(chosen["session"])} if is_path else {})
    result = output.ask("search", query=" ".join(words), everything=everything, limit=limit, **arguments)
    output.show(result, as_json, lambda result: _show_search(result, filters))
    return 0 if result["total"] else 1


def _show_search(result: Searched, filters: Mapping[str, object]) -> None:
    for number, session in enumerate(result["sessions"]):
        if number:
            say()
        _show_match(session)
    output.say_how_many_more(result["total"] - len(result["sessions"]))
    narrowed = "".join(f" --{name} {value}" for name, value in filters.items())
    if not (result["searched"] or narrowed or result["notes"]):
        say("No sessions yet.")
    elif not result["total"]:
        say(f"No match in {counted(result['searched'], 'session')}{narrowed and f', with{narrowed}'}.")
        say(("The ids of records, and encoded data such as images, are not searched.", "dim"))
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)


def _show_match(session: FoundSession) -> None:
    """A daemon of the first release sends fewer fields."""
    project, name = os.path.basename(session["project"] or ""), short_id(session["id"])
    facts = filter(None, [name, session.get("agent"), project, ago(session["modified_at"])])
    states = ["subagent"] * session["is_subagent"] + ["archive only"] * session["archive_only"]
    state = ("".join(f"  {each}" for each in states), "magenta")
    say((session["title"] or "Untitled session", "bold"), (f"  {', '.join(facts)}", "dim"), state)
    for snippet in session["snippets"]:
        place = " of ".join(filter(None, [f"line {snippet['line']}", snippet.get("where")]))
        parts: list[Part] = [(f"  {snippet['source']}, {place}: ", "dim")]
        text, position = snippet["text"], 0
        for start, end in snippet["matches"]:
            parts += [text[position:start], (text[start:end], "bold yellow")]
            position = end
        say(*parts, text[position:])
    if (more := session.get("hits", 0) - len(session["snippets"])) > 0:
        lines = [str(hit["line"]) for hit in session["also"] if not hit["where"]][:_LINES_NAMED]
        named = f", at line {', '.join(lines)}{'…' * (more > len(lines))}" if lines else ""
        say((f"  and {more:,} more{named}; --session {name} shows them", "dim"))
    say("  ", (session["command"], "cyan"))


@click.command()
@click.option(
    "-o", "--output", "destination", type=click.Path(dir_okay=False), help="Replace this file in one step, not stdout."
)
@json_option
def metrics(destination: str | None, as_json: bool) -> None:
    """Print Prometheus metrics."""
    from riffd.api.prometheus import exposition, write_textfile

    if destination is not None and as_json:
        raise click.UsageError("--output writes Prometheus text, so it does not go with --json")
    figures = output.ask("metrics")
    if destination is None:
        return output.show(figures, as_json, lambda figures: click.echo(exposition(figures), nl=False))
    return write_textfile(figures, destination)


@click.command()
@click.option("--dashboard", "browse", is_flag=True, help="Keep it running, to browse in the dashboard.")
@_no_open_option
@_port_option
@json_option
def demo(browse: bool, no_open: bool, port: int | None, as_json: bool) -> None:
    """Watch riffd repair some made-up sessions. It touches none of yours."""
    from riffd.cli.playground import playground

    if not browse and (no_open or port is not None):
        raise click.UsageError("--no-open and --port go with --dashboard")
    if browse and as_json:
        raise click.UsageError("--json does not go with --dashboard")
    own_environment = dict(os.environ)
    _stop_like_ctrl_c()
    with playground() as report:
        output.show(report, as_json, _show_demo)
        if browse:
            _serve(port, None if no_open else own_environment)
    if not (browse or as_json):
        say("Browse all this with ", ("riffd demo --dashboard", "cyan"), ".")
        say("Check your own sessions with ", ("riffd scan", "cyan"), ", which only reads.")


def _show_demo(report: View) -> None:
    sessions = report["sessions"]
    say(f"The daemon ran on {counted(len(sessions), 'made-up session')} in a temporary folder.")
    say()
    for session in sessions:
        _show_outcome(session, report)
    say()
    back = counted(report["messages_back"], "message")
    say((f"{counted(len(report['repairs']), 'repair')} brought back {back}.", "bold"), " Each can be undone.")
    wasted = f"{counted(report['wasted_calls'], 'wasted read')} (about {counted(report['wasted_tokens'], 'token')})"
    say(f"It also noticed {counted(report['duplicated_responses'], 'duplicated response')} and {wasted}.")
    say()


def _show_outcome(session: View, report: View) -> None:
    repairs = [repair for repair in report["repairs"] if repair["path"] == session["path"]]
    waiting = [each for each in report["waiting"] if each["path"] == session["path"]]
    if session["archive_only"]:
        say(("saved     ", "bold magenta"), (session["title"], "bold"))
        say(f"          Deleted from the disk. The archive has its {counted(session['messages'], 'message')}.")
    elif repairs or waiting:
        say(("waiting   ", "bold yellow") if waiting else ("repaired  ", "bold green"), (session["title"], "bold"))
    else:
        say(("healthy   ", "dim"), session["title"])
    for each in waiting:
        say(f"          {', '.join(each['rules'])}: {each['reason']}")
    for repair in repairs:
        for operation in repair["operations"]:
            say("          ", (operation["rule"], "yellow"), f" at line {operation['line']}: {operation['reason']}")
            say((f"          → {operation['action']}", "dim"))
        if repair["messages_back"]:
            say((f"          A resume now loads {counted(repair['messages_back'], 'more message')}.", "green"))
