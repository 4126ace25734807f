"""`riffd status`: is everything safe, what was repaired, and what needs the user."""

import json
import os

import click

from riffd.api.results import AgentView, LatestRepair, MissingProject, StageView, Status, Waiting
from riffd.cli import output, sync
from riffd.cli.outdated import outdated
from riffd.cli.output import Part, ago, json_option, say, short_path, short_session
from riffd.sessions.results import ExclusionView
from riffd.text import counted, gist, short_id, size_in_words

Line = list[Part]

_LISTED = 5
_TITLE_LENGTH = 60
_STAGES = {
    "checking": "Stage 1 of 2, checking and archiving, newest first",
    "tables": "Stage 2 of 2, filling the database's tables",
}
_HARM = {"blocks_resume": "blocks a resume", "loses_history": "loses history"}


@click.command()
@json_option
def status(as_json: bool) -> int:
    """Say if all is safe, what was repaired and what needs you.

    Exits 3 if no daemon runs.
    """
    result = output.ask("status")
    result["outdated"] = outdated(result)
    output.show(result, as_json, _show_status if "build" in result else _show_first_release)
    return 0 if result["running"] else 3


def _show_status(status: Status) -> None:
    trouble = [*_outdated_lines(status), *_fault_lines(status), *_warning_lines(status), *_move_lines(status)]
    _show_state(status)
    _show_labelled([("Safe", _safety(status)), ("Repaired", _repaired(status)), ("Needs you", _needs(status, trouble))])
    if (stage := status["stage"]) is not None:
        _show_labelled([("Working", _progress(stage))])
    output.section("Needs you", [*trouble, *_damaged_lines(status, "needs_you")])
    output.section("Not erased everywhere yet", sync.erasure_lines(status.get("erasures", ())))
    output.section("To be repaired", _damaged_lines(status, "will_be_repaired"))
    output.section("Latest repairs", list(map(_repair_line, status["latest_repairs"])))
    output.section("Newly watched", _news([agent for agent in status["agents"] if agent["new"]]))
    say()
    _show_labelled(_details(status))


def _show_first_release(status: Status) -> None:
    """Its daemon tells less, and is best restarted."""
    _show_state(status)
    issues = f"{status['issues_open']:,} open" + "; `riffd scan` lists them" * bool(status["issues_open"])
    archived = counted(status["sessions"], "transcript")
    _show_labelled([("Archived", [archived]), ("Repaired", _repaired(status)), ("Issues", [issues])])
    alerts: list[Line] = [[(alert["message"], "yellow")] for alert in status["warnings"]]
    output.section("Needs you", [*_outdated_lines(status), *_fault_lines(status), *alerts])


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


def _outdated_lines(status: Status) -> list[Line]:
    lines: list[Line] = [[(each["message"], "yellow")] for each in status["outdated"]]
    return [*lines, ["Restart the daemon to bring it up to date."]] if lines else []


def _fault_lines(status: Status) -> list[Line]:
    faults = [f"{short_path(error['subject'])}: {error['message']}" for error in status["errors"]]
    if (error := status["database"]["error"]) and not any(error in fault for fault in faults):
        faults.append(error)
    if status.get("unhealed_damage"):
        faults.append("riffd has found damage in its own records that it could not heal; see `riffd verify`.")
    return [[(fault, "red")] for fault in faults]


def _warning_lines(status: Status) -> list[Line]:
    warnings = [
        *(f"{short_path(each['path'])}: {each['reason']}" for each in status["observing"]),
        *(each["warning"] for each in status["exclude"] if each["warning"]),
        *status["database"].get("warnings", ()),
        *(alert["message"] for alert in status["warnings"]),
    ]
    return [[(warning, "yellow")] for warning in warnings]


def _move_lines(status: Status) -> list[Line]:
    return [
        [f"{short_path(each['project'])} has moved without its {counted(each['sessions'], 'session')}: ", (run, "cyan")]
        for each in status["missing_projects"]
        if (run := each["command"])
    ]


def _damaged_lines(status: Status, fate: str) -> list[Line]:
    listed = [each for each in status["waiting"] if each["fate"] == fate][:_LISTED]
    lines = [line for each in listed for line in _about_damage(each)]
    if more := status["sessions_by_fate"][fate] - len(listed):
        lines.append([(f"{'and ' * bool(listed)}{more:,} more; `riffd scan` lists the issues", "dim")])
    return lines


def _about_damage(damaged: Waiting) -> list[Line]:
    name = short_id(damaged["session"])
    harm = (_HARM[damaged["severity"]], output.SEVERITY_STYLES[damaged["severity"]])
    reason = damaged["reason"].replace("`riffd explain`", f"`riffd explain {name}`")
    project = f"  in {os.path.basename(damaged['project'])}" if damaged["project"] else ""
    return [
        [(name, "cyan"), f"  {_title(damaged['title'])}", (project, "dim")],
        ["    ", harm, f" ({', '.join(damaged['rules'])}): {reason.replace('`riffd fix`', f'`riffd fix {name}`')}"],
    ]


def _title(title: str | None) -> str:
    return gist(title, _TITLE_LENGTH) if title else "(untitled)"


def _repair_line(repair: LatestRepair) -> Line:
    what = f"undo of {repair['undoes']}" if repair["undoes"] else ", ".join(repair["rules"])
    if repair["session"] is None:
        subject = short_path(repair["path"]) if repair["rules"] == ["move"] else short_session(repair["path"])
    else:
        subject = _title(repair["title"]) if repair["title"] else short_id(repair["session"])
    return [(repair["id"], "cyan"), f"  {subject}", (f"  {what}, {ago(repair['at'])}", "dim")]


def _news(agents: list[AgentView]) -> list[Line]:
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
            [", ".join(map(short_path, status.get("config_files", ()))) or "the defaults; there is no config file"],
        ),
        ("Archive", [f"{archive}; deleted sessions are kept until `riffd forget`"]),
        ("Database", _database_line(status)),
        ("Search", [f"{size_in_words(size)} of index"] if (size := status["search_index"]["bytes"]) else []),
        ("Sync", sync.summary(status["sync"]) if status["sync"] else []),
        ("Left alone", [left_alone] if others else []),
        ("Gone", _gone_line([each for each in status["missing_projects"] if not each["command"]])),
    ]
    return [(label, parts) for label, parts in lines if parts]


def _database_line(status: Status) -> Line:
    database = status["database"]
    where = database["address"] if database["bytes"] is None else f"{size_in_words(database['bytes'])}, embedded"
    return [("healthy", "green") if database["healthy"] else ("unavailable", "red"), f" ({where})"]


def sessions_and_subagents(transcripts: int, subagents: int) -> str:
    """As `riffd sessions` and the dashboard count."""
    return counted(transcripts - subagents, "session") + f" and {counted(subagents, 'subagent')}" * bool(subagents)


def _agents_line(agents: list[AgentView]) -> Line:
    def described(agent: AgentView) -> str:
        notes = [f"{agent['sessions']:,}"] * bool(agent["sessions"]) + [agent["state"]] * (agent["state"] != "watched")
        return f"{agent['title']} ({', '.join(notes)})" if notes else agent["title"]

    known = [agent for agent in agents if agent["state"] != "not installed" or agent["sessions"]]
    return [", ".join(map(described, known)) or "none is installed"]


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _exclusion_line(exclusion: ExclusionView) -> Line:
    where = _first_few([os.path.basename(folder) for folder in exclusion["folders"]])
    line: Line = [
        f"{exclusion['entry']}: ",
        f"{counted(exclusion['files'], 'file')} in {where}" if where else "no file",
    ]
    if archived := exclusion.get("archived_sessions"):
        line.append(f"; {counted(archived, 'session')} archived earlier, hidden and kept until `riffd forget`")
    return line


def _gone_line(projects: list[MissingProject]) -> Line:
    where = _first_few([os.path.basename(each["project"]) for each in projects])
    return [f"the project folder of {where}; if it has moved, see `riffd move`"] if projects else []
