"""The command that shows the bus: events."""

import json
import re
from datetime import UTC, date, datetime, time, timedelta

import click

from riffd.cli import output

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    given = text.strip().lower()
    try:
        if (ago := re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)(?: ago)?", given)) and ago[2] in _UNITS:
            return datetime.now(UTC) - timedelta(seconds=float(ago[1]) * _UNITS[ago[2]])
        if re.match(r"\d\d:", given):
            return datetime.combine(date.today(), time.fromisoformat(given.upper())).astimezone()
        return datetime.fromisoformat(given.upper()).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is no time; try 10m, 2h, 3d, 14:30 or 2026-01-31T14:30") from None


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
    from riffd.api import events as log

    for event in log.events(since=since, follow=follow):
        if agent is None or event.get("agent") in (agent, None):
            print(json.dumps(event), flush=follow)
