"""Commands for watching riffd: dashboard, metrics."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

import click

from riffd.api import output
from riffd.api.output import json_option, say
from riffd.api.requests import MetricsRequest

no_open_option = click.option("--no-open", is_flag=True, help="Print the URL, and open no browser.")
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 is any free one.  [default: 7433, if it is free]"
)


@click.command()
@no_open_option
@port_option
def dashboard(no_open: bool, port: int | None) -> None:
    """Browse sessions and repairs in a local web page."""
    from riffd.storage.load_settings import load_settings

    load_settings()  # A bad setting is reported here, and not on every page.
    interrupt_on_termination()
    serve_dashboard(port, None if no_open else os.environ)


def interrupt_on_termination() -> None:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that cleanup runs however the command is ended."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def serve_dashboard(
    port: int | None, browser_environment: Mapping[str, str] | None, demo_program: str | None = None
) -> None:
    import subprocess

    from riffd.base import logs
    from riffd.web.server import serve

    def on_ready(url: str) -> None:
        print(url, flush=True)
        say(("Anyone on this machine who has that URL can read these transcripts. Ctrl-C stops.", "dim"), stderr=True)
        if browser_environment is not None:
            # This uses a separate process, since a browser may block, and must outlive the dashboard.
            command, none = [sys.executable, "-P", "-m", "webbrowser", "-t", url], subprocess.DEVNULL
            subprocess.Popen(command, env=browser_environment, stdin=none, stdout=none, stderr=none, process_group=0)

    logs.configure("warning")
    with suppress(KeyboardInterrupt):
        serve(port, on_ready, demo_program)


@click.command()
@click.option(
    "-o", "--output", "destination", type=click.Path(dir_okay=False), help="Replace this file in one step, not stdout."
)
@json_option
def metrics(destination: str | None, as_json: bool) -> None:
    """Print Prometheus metrics."""
    from riffd.daemon.prometheus import exposition, write_textfile

    if destination is not None and as_json:
        raise click.UsageError("--output writes Prometheus text, so it does not go with --json")
    figures = output.ask(MetricsRequest())
    if destination is None:
        return output.show(figures, as_json, lambda figures: click.echo(exposition(figures), nl=False))
    return write_textfile(figures, destination)
