"""`riffd events`."""

import json
from datetime import datetime

import click

from riffd.api import output
from riffd.base.errors import RiffdError
from riffd.transcript.times import parse_user_time


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        return parse_user_time(text)
    except RiffdError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Wait for new events. Without --since, show only those.")
@click.option(
    "--since", metavar="TIME", callback=_moment, help="Such as 10m, 2h, 3d, 14:30, or a date and time in ISO 8601."
)
@output.agent_option
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the output is always JSON.")
def events(follow: bool, since: datetime | None, agent: str | None) -> None:
    """Show what happened, one JSON object a line.

    A time without a zone is local. A reader that falls too far behind gets the event "missed", with their count.
    """
    from riffd.cli import event_stream as log

    for event in log.events(since=since, follow=follow):
        if agent is None or event.get("agent") in (agent, None):
            print(json.dumps(event), flush=follow)
