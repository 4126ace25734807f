"""`riffd sessions`."""

import click

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import ago, json_option, say, short_session
from riffd.api.requests import SessionsRequest
from riffd.api.results import Sessions, SessionView
from riffd.base.text import size_in_words


@click.command()
@click.option("--archived", is_flag=True, help="Only those that survive in the archive alone.")
@click.option("--subagents", is_flag=True, help="Subagents' transcripts too. --json always has them.")
@click.option("--versions", is_flag=True, help="Each archived version too.")
@output.agent_option
@output.project_option
@output.since_option
@output.until_option
@output.limit_option
@json_option
def sessions(
    archived: bool, subagents: bool, versions: bool, limit: int | None, as_json: bool, **chosen: str | None
) -> None:
    """List the sessions that riffd knows, newest first."""
    limit = output.limit_for(limit, as_json)
    filters = {name: value for name, value in chosen.items() if value}
    result = output.ask(SessionsRequest(subagents=subagents or as_json, archived=archived, limit=limit, **filters))
    output.show(result, as_json, lambda result: _show_sessions(result, archived, versions, filters))


def _untitled(session: SessionView) -> str:
    return "Untitled session" if session["messages"] else "No messages"


def _show_sessions(result: Sessions, archived: bool, versions: bool, filters: dict[str, str]) -> None:
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)
    if not result["sessions"] and filters:
        narrowed = " ".join(f"--{name} {value}" for name, value in filters.items())
        return say(f"No session matches {'--archived ' * archived}{narrowed}.")
    if not result["sessions"]:
        return say("No session survives in the archive alone." if archived else "No sessions yet.")
    rows: list[list[Part]] = []
    has_machines = any(each.get("from_elsewhere") or each.get("diverged_from") for each in result["sessions"])
    for each in result["sessions"]:
        health = each["health"]
        state = ("archive only", "magenta") if each["archive_only"] else (health, output.SEVERITY_STYLES[health])
        state = ("diverged", "yellow") if each.get("diverged_from") and health == "healthy" else state
        state = (f"open on {host}", "cyan") if (host := each.get("open_on")) else state
        project, title = output.project_label(each), (each["title"] or _untitled(each))[:60]
        rows.append(
            [
                short_session(each["path"]),
                each.get("agent", "claude"),
                ago(each["last_message_at"]),
                f"{each['messages']:,}",
                state,
                *[_machine_label(each, state)] * has_machines,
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
    headers = ["Session", "Agent", "Active", "Messages", "State", *["Machine"] * has_machines, "Project", "Title"]
    output.table(headers, rows, flexible=["Project", "Title"])
    return output.say_how_many_more(result["total"] - len(result["sessions"]))


def _machine_label(session: SessionView, state: Part) -> str:
    is_unsaid = session.get("diverged_from") and state[0] != "diverged"
    return session.get("machine", "") + (", diverged" if is_unsaid else "")
