"""`riffd demo`."""

import os

import click

from riffd.api import output
from riffd.api.output import JsonObject, json_option, say
from riffd.base.text import counted
from riffd.cli.viewing import interrupt_on_termination, no_open_option, port_option, serve_dashboard


@click.command()
@click.option("--dashboard", "browse", is_flag=True, help="Keep it running, to browse in the dashboard.")
@no_open_option
@port_option
@json_option
def demo(browse: bool, no_open: bool, port: int | None, as_json: bool) -> None:
    """Watch riffd repair some made-up sessions. It touches none of yours."""
    from riffd.cli.playground import demo_program, playground

    if not browse and (no_open or port is not None):
        raise click.UsageError("--no-open and --port go with --dashboard")
    if browse and as_json:
        raise click.UsageError("--json does not go with --dashboard")
    own_environment = dict(os.environ)
    interrupt_on_termination()
    with playground() as report:
        output.show(report, as_json, _show_demo)
        if browse:
            serve_dashboard(port, None if no_open else own_environment, demo_program())
    if not (browse or as_json):
        say("Browse all this with ", ("riffd demo --dashboard", "cyan"), ".")
        say("Check your own sessions with ", ("riffd scan", "cyan"), ", which only reads.")


def _show_demo(report: JsonObject) -> None:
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


def _show_outcome(session: JsonObject, report: JsonObject) -> None:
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
        say(f"          {', '.join(each['rules'])}: {each['reason'].partition('; ')[0]}")
    for repair in repairs:
        for operation in repair["operations"]:
            say("          ", (operation["rule"], "yellow"), f" at line {operation['line']}: {operation['reason']}")
            say((f"          → {operation['action']}", "dim"))
        if repair["messages_back"]:
            say((f"          A resume now loads {counted(repair['messages_back'], 'more message')}.", "green"))
