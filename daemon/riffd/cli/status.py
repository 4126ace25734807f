"""`riffd status`: whether everything is safe, what was repaired, and what needs the user."""

import json
import os

import click

from riffd import __version__
from riffd.api import output
from riffd.api.feature import Line
from riffd.api.output import ago, json_option, say, short_path, short_session
from riffd.api.requests import StatusRequest
from riffd.api.results import AgentView, ExclusionView, LatestRepair, StageView, Status, Waiting
from riffd.base.text import counted, first_few, one_line_preview, short_id, size_in_words
from riffd.features import feature_classes

_STYLES = {"error": "red", "warning": "yellow", "notice": "dim"}

_RESTART = "Restart the daemon to bring it up to date."
_LISTED = 5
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
    output.show(status, as_json, lambda _: say((f"{message} {_RESTART}", "yellow")))
    return 0


def _show_status(status: Status) -> None:
    trouble = _finding_lines(status, "error", "warning")
    _show_state(status)
    _show_labelled([("Safe", _safety(status)), ("Repaired", _repaired(status)), ("Needs you", _needs(status, trouble))])
    if (stage := status["stage"]) is not None:
        _show_labelled([("Working", _progress(stage))])
    output.section("Needs you", [*trouble, *_damaged_lines(status, "needs_you")])
    output.section("Also note", output.first_lines(_finding_lines(status, "notice")))
    output.section("To be repaired", _damaged_lines(status, "will_be_repaired"))
    output.section("Latest repairs", list(map(_repair_line, status["latest_repairs"])))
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


def _safety(status: Status) -> Line:
    known, backlog = sessions_and_subagents(status["sessions"], status["subagents"]), status["backlog_bytes"]
    if files := _files_to_check(status):
        return [("Not yet", "yellow"), f": {known} archived, and {counted(files, 'file')} to go."]
    if backlog and not status["running"]:
        since = f"{known} archived, but {size_in_words(backlog)} more waits for riffd to run."
        first = f"{size_in_words(backlog)} of transcripts wait for a first start. `riffd scan` checks them now."
        return [("Not yet", "yellow"), f": {since if status['sessions'] else first}"]
    if status["errors"] or status["unhealed_damage"]:
        return [("In doubt", "yellow"), f": {known} archived, but see the errors below."]
    if not status["sessions"]:
        return ["Looking for transcripts." if backlog else "There is no transcript in the watched folders yet."]
    kept = sessions_and_subagents(status["sessions_archive_only"], status["subagents_archive_only"])
    only_here = f", {kept} only in the archive" * bool(status["sessions_archive_only"])
    if any(finding["kind"] == "secrets" for finding in status["findings"]):
        return [("In part", "yellow"), f": {known} checked and archived{only_here}, but secrets have leaked."]
    return [("Yes" if status["running"] else "So far", "green"), f": {known} checked and archived{only_here}."]


def _files_to_check(status: Status) -> int:
    return stage["files_left"] if (stage := status["stage"]) and stage["name"] == "checking" else 0


def _progress(stage: StageView) -> Line:
    share = f"{100 * stage['done_bytes'] // stage['total_bytes']:.0f}% of {size_in_words(stage['total_bytes'])}"
    estimate = "" if stage["seconds_left"] is None else f", about {output.duration(max(1, stage['seconds_left']))} left"
    return [f"{_STAGES[stage['name']]}: ", (f"{share}{estimate}", "bold"), "."]


def _repaired(status: Status) -> Line:
    if not status["repairs"]:
        return ["Nothing, since observe mode edits no transcript." if status["mode"] == "observe" else "Nothing yet."]
    back = f" brought back {counted(status['messages_back'], 'message')}" * bool(status["messages_back"])
    undone = f"; {status['undos']:,} undone" * bool(status["undos"])
    return [f"{counted(status['repairs'], 'repair')}{back}{undone}. `riffd undo ID` takes one back."]


def _needs(status: Status, trouble: list[Line]) -> Line:
    needs = [counted(sessions, "damaged session")] if (sessions := status["sessions_by_fate"]["needs_you"]) else []
    if not status["running"] and (waiting := status["sessions_by_fate"]["will_be_repaired"]):
        needs.append(f"a start of riffd, to repair {counted(waiting, 'session')}")
    needs += ["what is listed first below" if sessions else "what is listed below"] * bool(trouble)
    if needs:
        text = ", and ".join(needs)
        return [(f"{text[0].upper()}{text[1:]}.", "bold yellow")]
    is_early = _files_to_check(status) if status["running"] else status["backlog_bytes"]
    return ["Nothing so far."] if is_early else [("Nothing.", "green")]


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
    reason = damaged["reason"].replace("`riffd explain`", f"`riffd explain {name}`")
    project = f"  in {os.path.basename(damaged['project'])}" if damaged["project"] else ""
    return [
        [(name, "cyan"), f"  {_title(damaged['title'])}", (project, "dim")],
        ["    ", harm, f" ({', '.join(damaged['rules'])}): {reason.replace('`riffd fix`', f'`riffd fix {name}`')}"],
    ]


def _title(title: str | None) -> str:
    return one_line_preview(title, _TITLE_LENGTH) if title else "(untitled)"


def _repair_line(repair: LatestRepair) -> Line:
    what = f"undo of {repair['undoes']}" if repair["undoes"] else ", ".join(repair["rules"])
    if repair["session"] is None:
        subject = short_path(repair["path"]) if repair["rules"] == ["move"] else short_session(repair["path"])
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
    archive = f"{size_in_words(status['archive']['bytes'])} in {short_path(status['archive']['path'])}"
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
        ("Archive", [f"{archive}; deleted sessions are kept until `riffd forget`"]),
        *(line for feature in feature_classes() for line in feature.status_lines(status)),
        ("Left alone", [left_alone] if others else []),
    ]
    return [(label, parts) for label, parts in lines if parts]


def sessions_and_subagents(transcripts: int, subagents: int) -> str:
    """Count sessions and subagents separately, as `riffd sessions` and the dashboard do."""
    return counted(transcripts - subagents, "session") + f" and {counted(subagents, 'subagent')}" * bool(subagents)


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
        line.append(f"; {counted(archived, 'session')} archived earlier, hidden and kept until `riffd forget`")
    return line
