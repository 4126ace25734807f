"""Commands for looking around: dashboard, search, metrics, demo."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

import click

from riffd.api.results import Searched, SessionCard
from riffd.cli import output
from riffd.cli.output import Part, View, ago, json_option, say, short_session
from riffd.text import counted

_SEARCH_RESULTS = 10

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


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--all", "everything", is_flag=True, help="Replies, tool output and subagents too. It reads the archive.")
@click.option(
    "-n", "--limit", type=click.IntRange(0), help="Show at most this many; 0 is all.  [default: 10, or all with --json]"
)
@json_option
def search(words: tuple[str, ...], everything: bool, limit: int | None, as_json: bool) -> int:
    """Find a past session by its prompts and title. Exits 1 if none."""
    limit = limit if limit is not None else 0 if as_json else _SEARCH_RESULTS
    result = output.ask("search", query=" ".join(words), everything=everything, limit=limit)
    output.show(result, as_json, lambda result: _show_search(result, everything))
    return 0 if result["total"] else 1


def _show_search(result: Searched, everything: bool) -> None:
    for number, session in enumerate(result["sessions"]):
        if number:
            say()
        _show_match(session)
    output.say_how_many_more(result["total"] - len(result["sessions"]))
    if not result["searched"]:
        say("No sessions yet.")
    elif not result["total"]:
        advice = "" if everything else " --all looks through replies and tool output too."
        say(f"No match in {counted(result['searched'], 'session')}.{advice}")
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)


def _show_match(session: SessionCard) -> None:
    project = os.path.basename(session["project"] or "")
    facts = filter(None, [short_session(session["path"]), project, ago(session["modified_at"])])
    state = ("  archive only" if session["archive_only"] else "", "magenta")
    say((session["title"] or "Untitled session", "bold"), (f"  {', '.join(facts)}", "dim"), state)
    for snippet in session["snippets"]:
        parts: list[Part] = [(f"  {snippet['source']}: ", "dim")]
        text, position = snippet["text"], 0
        for start, end in snippet["matches"]:
            parts += [text[position:start], (text[start:end], "bold yellow")]
            position = end
        say(*parts, text[position:])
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
