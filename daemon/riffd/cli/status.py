"""`riffd status`: is everything safe, what was repaired, and what needs the user."""

import json
import os

import click

from riffd.api.results import AgentView, ChangeView, Exclusion, MissingProject, Status
from riffd.cli import output, sync
from riffd.cli.output import Part, ago, json_option, say, short_path, short_session
from riffd.text import counted, size_in_words

_PROJECTS_SHOWN = 3


@click.command()
@json_option
def status(as_json: bool) -> int:
    """Show health at a glance. Exits 3 if no daemon runs."""
    result = output.ask("status")
    output.show(result, as_json, _show_status)
    return 0 if result["running"] else 3


def _show_status(status: Status) -> None:
    if status["running"]:
        uptime = output.duration(status["uptime_seconds"] or 0)
        say(("● riffd is running", "bold green"), f" (pid {status['pid']}, up {uptime}, {status['mode']} mode)")
    else:
        say(("○ riffd is not running", "bold"), ". Start it with `riffd run`, or see `riffd service install`.")
    for label, parts in _facts(status):
        say((f"  {label:<10}", "dim"), *parts)
    warnings = [
        *(f"{short_path(each['path'])}: {each['reason']}" for each in status.get("observing", [])),
        *(each["warning"] for each in status.get("exclude", []) if each["warning"]),
        *(alert["message"] for alert in status["warnings"]),
    ]
    output.section("Newly watched", _news([agent for agent in status.get("agents", []) if agent["new"]]))
    output.section("Warnings", [[(warning, "yellow")] for warning in warnings])
    output.section("Errors", [[(f"{short_path(e['subject'])}: {e['message']}", "red")] for e in status["errors"]])
    waiting: list[list[Part]] = [
        [
            short_session(w["path"]),
            "  ",
            (", ".join(w["rules"]), output.SEVERITY_STYLES[w["severity"]]),
            f": {w['reason']}",
        ]
        for w in status["waiting"]
    ]
    more = status["sessions_with_issues"] - len(waiting)
    if more:
        waiting.append([f"and {more:,} more; `riffd scan` lists them"])
    output.section("Not repaired yet", waiting)
    output.section("Projects whose folder is gone", _missing_lines(status.get("missing_projects", [])))
    output.section("Latest repairs", [_repair_line(repair) for repair in status["latest_repairs"]])


def _facts(status: Status) -> list[tuple[str, list[Part]]]:
    database, by_severity = status["database"], status["issues_by_severity"]
    known = sessions_and_subagents(status["sessions"], status.get("subagents", 0))
    if kept := status["sessions_archive_only"]:
        known += f"; {sessions_and_subagents(kept, status.get('subagents_archive_only', 0))} only in the archive"
    issues: list[Part] = [f"{status['issues_open']:,} open" if status["issues_open"] else "none open"]
    issues += [(f"  {n:,} {severity}", output.SEVERITY_STYLES[severity]) for severity, n in by_severity.items() if n]
    where = "embedded" if database["embedded"] else database["address"]
    back = f", {counted(status['messages_back'], 'message')} brought back" if status["messages_back"] else ""
    folders: list[list[Part]] = [[f"{short_path(each['path'])} ({each['state']})"] for each in status["folders"]]
    return [
        *([("Agents", _agents_line(agents))] if (agents := status.get("agents")) else []),
        *(("Folder", parts) for parts in folders),
        *(("Excluded", _exclusion_line(each)) for each in status.get("exclude", [])),  # An older daemon has none.
        ("Sessions", [known]),
        ("Backlog", [size_in_words(status["backlog_bytes"]) if status["backlog_bytes"] else "none"]),
        (
            "Database",
            [("healthy", "green"), f" ({where})"] if database["healthy"] else [(database["error"] or "", "red")],
        ),
        ("Archive", [f"{size_in_words(status['archive']['bytes'])}; deleted sessions are kept until `riffd forget`"]),
        *([("Sync", sync.summary(synced))] if (synced := status.get("sync")) else []),
        ("Issues", issues),
        ("Repairs", [f"{status['repairs']:,}{back}"]),
    ]


def sessions_and_subagents(transcripts: int, subagents: int) -> str:
    """As `riffd sessions` and the dashboard count."""
    return counted(transcripts - subagents, "session") + f" and {counted(subagents, 'subagent')}" * bool(subagents)


def _agents_line(agents: list[AgentView]) -> list[Part]:
    def described(agent: AgentView) -> str:
        notes = [f"{agent['sessions']:,}"] * bool(agent["sessions"]) + [agent["state"]] * (agent["state"] != "watched")
        return f"{agent['title']} ({', '.join(notes)})" if notes else agent["title"]

    known = [agent for agent in agents if agent["state"] != "not installed" or agent["sessions"]]
    return [", ".join(map(described, known)) or "none is installed"]


def _news(agents: list[AgentView]) -> list[list[Part]]:
    titles, names = ", ".join(each["title"] for each in agents), json.dumps([each["name"] for each in agents])
    return [
        [f"{titles}. An old session is edited only if it is blocked or loses history."],
        [(f"To switch that off, put disabled = {names} under [agents] in config.toml.", "dim")],
    ] * bool(agents)


def _exclusion_line(exclusion: Exclusion) -> list[Part]:
    names = [os.path.basename(folder) for folder in exclusion["folders"]]
    where = ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
    return [f"{exclusion['entry']}: ", f"{counted(exclusion['files'], 'file')} in {where}" if names else "nothing"]


def _missing_lines(projects: list[MissingProject]) -> list[list[Part]]:
    shown = projects[: max(_PROJECTS_SHOWN, sum(each["command"] is not None for each in projects))]
    lines: list[list[Part]] = []
    for each in shown:
        place = f"{short_path(each['project'])} ({counted(each['sessions'], 'session')})"
        lines.append([place, ": ", (each["command"], "cyan")] if each["command"] else [place])
    if any(each["command"] is None for each in projects):
        more = f"and {len(projects) - len(shown):,} more. " if len(projects) > len(shown) else ""
        lines.append([(f"{more}If one has moved, `riffd move OLD NEW` takes its sessions along.", "dim")])
    return lines


def _repair_line(repair: ChangeView) -> list[Part]:
    what = f"undo of {repair['undoes']}" if repair["undoes"] else ", ".join(repair["rules"])
    return [(repair["id"], "cyan"), f"  {short_session(repair['path'])}  {what}", (f"  {ago(repair['at'])}", "dim")]
