"""`riffd status`: whether everything is safe, what was repaired, and what needs the user."""

import json
import os
from collections.abc import Iterable

import click

from riffd import __version__
from riffd.api import output
from riffd.api.feature import Line
from riffd.api.health import answers
from riffd.api.output import ago, json_option, say, short_path, short_session
from riffd.api.requests import StatusRequest
from riffd.api.results import AgentView, DiskView, ExclusionView, LatestRepair, StageView, Status, Waiting
from riffd.base.text import counted, first_few, one_line_preview, short_id, size_in_words, with_session
from riffd.features import feature_classes

_STYLES = {"error": "red", "warning": "yellow", "notice": "dim"}
_TONES = {"good": "green", "warn": "bold yellow", "": ""}

_RESTART = "Restart the daemon to bring it up to date."
_RESTART_SERVICE = "If it is a service, run `riffd service install --start`."
_LISTED = 10
_TITLE_LENGTH = 60
_STAGES = {
    "checking": "Stage 1 of 2, checking and archiving, newest first",
    "tables": "Stage 2 of 2, filling the database's tables",
}
_SEVERITY_LABELS = {"blocks_resume": "blocks a resume", "loses_history": "loses history"}


@click.command()
@json_option
def status(as_json: bool) -> int:
    """Say if all is safe, what was repaired and what needs you.

    Exits 3 if no daemon runs.
    """
    from riffd.base.build import BUILD

    result = output.ask(StatusRequest())
    if result["running"] and result.get("build") != BUILD:
        return _report_other_build(result, as_json)
    if result["running"] and (mode := os.environ.get("RIFFD_MODE", result["mode"])) != result["mode"]:
        message = f"RIFFD_MODE is {mode} here, but the daemon runs in {result['mode']} mode."
        result["outdated"].append({"what": "settings", "message": message})
        result["findings"].append(
            {"kind": "outdated", "severity": "warning", "message": f"{message} {_RESTART}", "command": None}
        )
    output.show(result, as_json, _show_status)
    return 0 if result["running"] else 3


def _report_other_build(status: Status, as_json: bool) -> int:
    which = f"another build of {__version__}" if status["version"] == __version__ else status["version"]
    message = f"This command is riffd {__version__}, but the daemon runs {which}."
    status["outdated"] = [{"what": "version", "message": message}]
    output.show(status, as_json, lambda _: say((f"{message} {_RESTART} {_RESTART_SERVICE}", "yellow")))
    return 0


def _show_status(status: Status) -> None:
    _show_state(status)
    _show_labelled([(each.question, [(each.verdict, _TONES[each.tone]), each.rest]) for each in answers(status)])
    if (stage := status["stage"]) is not None:
        _show_labelled([("Working", _progress(stage))])
    output.section("Needs you", [*_damaged_lines(status, "needs_you"), *_finding_lines(status, "error", "warning")])
    output.section("Also note", _finding_lines(status, "notice"))
    output.section("To be repaired", _damaged_lines(status, "will_be_repaired"))
    output.section("Latest repairs", list(map(_repair_line, status["repaired"]["latest"])))
    output.section("Newly watched", _new_agent_lines([agent for agent in status["agents"] if agent["new"]]))
    say()
    _show_labelled(_details(status))


def _show_state(status: Status) -> None:
    if status["running"]:
        uptime = output.duration(status["uptime_seconds"] or 0)
        say(("● riffd is running", "bold green"), f" (pid {status['pid']}, up {uptime}, {status['mode']} mode)")
    else:
        say(("○ riffd is not running", "bold"), ". Start it with `riffd run`, or see `riffd service install`.")


def _show_labelled(lines: list[tuple[str, Line]]) -> None:
    for label, parts in lines:
        say((f"  {label:<11}", "dim"), *parts)


def _progress(stage: StageView) -> Line:
    share = f"{100 * stage['done_bytes'] // stage['total_bytes']:.0f}% of {size_in_words(stage['total_bytes'])}"
    estimate = "" if stage["seconds_left"] is None else f", about {output.duration(max(1, stage['seconds_left']))} left"
    return [f"{_STAGES[stage['name']]}: ", (f"{share}{estimate}", "bold"), "."]


def _finding_lines(status: Status, *severities: str) -> list[Line]:
    """Damaged sessions have a list of their own."""
    home = os.path.join(os.path.expanduser("~"), "")
    return [
        [
            (finding["message"].replace(home, "~/", finding["message"].startswith(home)), _STYLES[finding["severity"]]),
            *([": ", (finding["command"], "cyan")] if finding["command"] else ()),
        ]
        for finding in status["findings"]
        if finding["severity"] in severities and finding["kind"] != "damaged_sessions"
    ]


def _damaged_lines(status: Status, fate: str) -> list[Line]:
    listed = [each for each in status["waiting"] if each["fate"] == fate][:_LISTED]
    lines = [line for each in listed for line in _damaged_session_lines(each)]
    if more := status["sessions_by_fate"][fate] - len(listed):
        lines.append([(f"{'and ' * bool(listed)}{more:,} more; `riffd scan` lists the issues", "dim")])
    return lines


def _damaged_session_lines(damaged: Waiting) -> list[Line]:
    name = short_id(damaged["session"])
    harm = (_SEVERITY_LABELS[damaged["severity"]], output.SEVERITY_STYLES[damaged["severity"]])
    reason = with_session(damaged["reason"], damaged["argument"])
    project = f"  in {os.path.basename(damaged['project'])}" if damaged["project"] else ""
    return [
        [(name, "cyan"), f"  {_title(damaged['title'])}", (project, "dim")],
        ["    ", harm, f" ({', '.join(damaged['rules'])}): {reason}"],
    ]


def _title(title: str | None) -> str:
    return one_line_preview(title, _TITLE_LENGTH) if title else "(untitled)"


def _repair_line(repair: LatestRepair) -> Line:
    what = f"undo of {repair['undoes']}" if repair["undoes"] else ", ".join(repair["rules"])
    if repair["session"] is None:
        subject = short_session(repair["path"])
    else:
        subject = _title(repair["title"]) if repair["title"] else short_id(repair["session"])
    return [(repair["id"], "cyan"), f"  {subject}", (f"  {what}, {ago(repair['at'])}", "dim")]


def _new_agent_lines(agents: list[AgentView]) -> list[Line]:
    titles, names = ", ".join(each["title"] for each in agents), json.dumps([each["name"] for each in agents])
    return [
        [f"{titles}. An old session is edited only if it is blocked or loses history."],
        [(f"To switch that off, put disabled = {names} under [agents] in config.toml.", "dim")],
    ] * bool(agents)


def _details(status: Status) -> list[tuple[str, Line]]:
    others = status["sessions_by_fate"]["left_alone"]
    left_alone = f"{counted(others, 'transcript')} with minor issues, or a subagent's; `riffd scan` lists them"
    folders: list[Line] = [[f"{short_path(each['path'])} ({each['state']})"] for each in status["folders"]]
    lines: list[tuple[str, Line]] = [
        ("Agents", _agents_line(status["agents"])),
        *(("Folder", parts) for parts in folders),
        *(("Excluded", _exclusion_line(each)) for each in status["exclude"]),
        (
            "Settings",
            [", ".join(map(short_path, status["config_files"])) or "the defaults; there is no config file"],
        ),
        *_disk_lines(status["disk"]),
        *(line for feature in feature_classes() for line in feature.status_lines(status)),
        ("Left alone", [left_alone] if others else []),
    ]
    return [(label, parts) for label, parts in lines if parts]


def _disk_lines(disk: DiskView) -> list[tuple[str, Line]]:
    def largest(sizes: Iterable[tuple[str, int]]) -> list[str]:
        return [f"{name} {size_in_words(size)}" for name, size in sorted(sizes, key=lambda each: -each[1]) if size]

    total = (
        f"{size_in_words(disk['bytes'])} in {short_path(disk['path'])}, with {size_in_words(disk['free_bytes'])} free"
    )
    parts = largest((name.replace("_", " "), size) for name, size in disk["parts"].items())
    projects = largest((os.path.basename(each["project"] or "") or "other", each["bytes"]) for each in disk["projects"])
    return [
        ("Disk", [total]),
        ("By part", [", ".join(parts)]),
        ("By project", [f"{first_few(projects)} (estimated)"] if projects else []),
    ]


def _agents_line(agents: list[AgentView]) -> Line:
    def described(agent: AgentView) -> str:
        notes = [f"{agent['sessions']:,}"] * bool(agent["sessions"]) + [agent["state"]] * (agent["state"] != "watched")
        return f"{agent['title']} ({', '.join(notes)})" if notes else agent["title"]

    known = [agent for agent in agents if agent["state"] != "not installed" or agent["sessions"]]
    return [", ".join(map(described, known)) or "none is installed"]


def _exclusion_line(exclusion: ExclusionView) -> Line:
    where = first_few([os.path.basename(folder) for folder in exclusion["folders"]])
    line: Line = [
        f"{exclusion['entry']}: ",
        f"{counted(exclusion['files'], 'file')} in {where}" if where else "no file",
    ]
    if archived := exclusion["archived_sessions"]:
        line.append(f"; {counted(archived, 'session')} archived earlier, hidden and kept until you forget them")
    return line
