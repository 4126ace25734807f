"""`riffd sessions`."""

import click

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import ago, json_option, say, short_session
from riffd.api.requests import SessionsRequest
from riffd.api.results import Sessions
from riffd.base.text import size_in_words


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
    result = output.ask(SessionsRequest(subagents=subagents or as_json, archived=archived, limit=limit, agent=agent))
    output.show(result, as_json, lambda result: _show_sessions(result, archived, versions))


def _show_sessions(result: Sessions, archived: bool, versions: bool) -> None:
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)
    if not result["sessions"]:
        return say("No session survives in the archive alone." if archived else "No sessions yet.")
    rows: list[list[Part]] = []
    has_machines = any(each.get("from_elsewhere") for each in result["sessions"])
    for each in result["sessions"]:
        health = each["health"]
        state = ("archive only", "magenta") if each["archive_only"] else (health, output.SEVERITY_STYLES[health])
        state = (f"open on {host}", "cyan") if (host := each.get("open_on")) else state
        project, title = output.project_label(each), (each["title"] or "")[:60]
        rows.append(
            [
                short_session(each["path"]),
                each.get("agent", "claude"),
                ago(each["modified_at"]),
                f"{each['messages']:,}",
                state,
                *[each.get("machine", "")] * has_machines,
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
                *[""] * has_machines,
                size_in_words(v["size"]),
                "",
            ]
            for v in each["versions"] * versions
        ]
    headers = ["Session", "Agent", "Changed", "Messages", "State", *["Machine"] * has_machines, "Project", "Title"]
    output.table(headers, rows, flexible=["Project", "Title"])
    return output.say_how_many_more(result["total"] - len(result["sessions"]))
