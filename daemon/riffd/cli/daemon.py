"""Commands for the service itself: run, status, service."""

import json
import os
import sys

import click

from riffd.api.results import AgentView, ChangeView, Exclusion, MissingProject, Status
from riffd.cli import output, sync
from riffd.cli.output import Part, View, ago, json_option, say, short_path, short_session
from riffd.text import counted, size_in_words

_PROJECTS_SHOWN = 3


@click.command()
@click.option("--watch", multiple=True, metavar="DIR", type=click.Path(), help="A folder to watch. Repeat it for more.")
@click.option("--once", is_flag=True, help="Catch up, repair what can be repaired, and exit.")
@click.option("--mode", type=click.Choice(["auto", "observe"]), help="`observe` writes no transcript.")
@click.option("--json", "as_json", is_flag=True, help="With --once: print one JSON document.")
def run(watch: tuple[str, ...], once: bool, mode: str | None, as_json: bool) -> int:
    """Run the daemon in the foreground."""
    from functools import partial

    import anyio

    from riffd import logs
    from riffd.api.server import serve
    from riffd.service import daemon
    from riffd.sessions.configured import load_settings
    from riffd.settings import unknown_variables

    if as_json and not once:
        raise click.UsageError("--json goes with --once")
    settings = load_settings(**{name: value for name, value in (("watch", list(watch)), ("mode", mode)) if value})
    logs.configure(settings.log_level)
    for name in unknown_variables():
        say(f"riffd: {name} is no setting, and is ignored", stderr=True)
    if not once:
        anyio.run(daemon.run, settings, serve)
        return 0
    most = 0
    with output.progress("Catching up", None) as advance:

        def on_progress(backlog: int) -> None:
            nonlocal most
            most = max(most, backlog)
            advance(most - backlog, most)

        service = anyio.run(
            partial(daemon.run, settings, serve, once=True, on_progress=on_progress if sys.stderr.isatty() else None)
        )
    if service is None:
        say("It was stopped before it had caught up. `riffd repairs` lists any repairs that it made.", stderr=True)
        return 130
    sessions = service.copies.listed()
    repairs = sum(change.at.timestamp() >= service.backlog.started_at for change in service.journal.changes.values())
    issues = sum(len(entry.issues) for entry in service.catalog.entries.values())
    known = _sessions_and_subagents(len(sessions), sum(entry.is_subagent for entry in sessions))
    summary = f"{known}, {counted(repairs, 'repair')}, {counted(issues, 'open issue')}."
    output.show({"sessions": len(sessions), "repairs": repairs, "issues_open": issues}, as_json, lambda _: say(summary))
    missing = [
        folder
        for folder in (settings.folders if watch else service.scope.expected_folders)
        if not os.path.exists(folder)
    ]
    for folder in missing:
        say(f"{folder} does not exist.", stderr=True)
    return 2 if service.scheduler.failed or service.store.problem or service.sync.problem or (watch and missing) else 0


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
    _section("Newly watched", _news([agent for agent in status.get("agents", []) if agent["new"]]))
    _section("Warnings", [[(warning, "yellow")] for warning in warnings])
    _section("Errors", [[(f"{short_path(e['subject'])}: {e['message']}", "red")] for e in status["errors"]])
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
    _section("Not repaired yet", waiting)
    _section("Projects whose folder is gone", _missing_lines(status.get("missing_projects", [])))
    _section("Latest repairs", [_repair_line(repair) for repair in status["latest_repairs"]])


def _facts(status: Status) -> list[tuple[str, list[Part]]]:
    database, by_severity = status["database"], status["issues_by_severity"]
    known = _sessions_and_subagents(status["sessions"], status.get("subagents", 0))
    if kept := status["sessions_archive_only"]:
        known += f"; {_sessions_and_subagents(kept, status.get('subagents_archive_only', 0))} only in the archive"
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


def _sessions_and_subagents(transcripts: int, subagents: int) -> str:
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


def _section(title: str, lines: list[list[Part]]) -> None:
    if lines:
        say()
        say((title, "bold"))
    for parts in lines:
        say("  ", *parts)


@click.group()
def service() -> None:
    """Install or remove the systemd user service."""


@service.command()
@json_option
def install(as_json: bool) -> None:
    """Write the user unit. Nothing starts until you enable it."""
    from riffd import paths
    from riffd.api.scan import scan_places
    from riffd.cli import unit
    from riffd.sessions.configured import load_settings

    settings = load_settings()
    script = os.path.abspath(sys.argv[0])
    is_script = os.path.basename(script) == "riffd" and os.access(script, os.X_OK)
    with output.progress("Scanning", None) as advance:
        scanned = scan_places([str(folder) for folder in settings.folders if folder.exists()], settings, advance)
    would_repair = [
        file.path
        for file in scanned
        if settings.mode == "auto" and not file.is_subagent
        if any(issue.fix == "safe" and issue.severity != "minor" for issue in file.issues)
    ]
    variables = unit.environment(settings)
    backup = unit.install([script] if is_script else [sys.executable, "-m", "riffd"], variables)
    result = {
        "unit": str(unit.unit_path()),
        "backup": backup and str(backup),
        "mode": settings.mode,
        "variables": list(variables),
        "config": str(paths.config_file()),
        "example_config": str(paths.shipped_file("config", "riffd.example.toml")),
        "files": len(scanned),
        "would_repair": len(would_repair),
        "next": ["systemctl --user daemon-reload", "systemctl --user enable --now riffd", "riffd status"],
    }
    output.show(result, as_json, _show_installed)


def _show_installed(result: View) -> None:
    say(f"Wrote {short_path(result['unit'])}, for {result['mode']} mode. It sets {', '.join(result['variables'])}.")
    if result["backup"]:
        say((f"It replaces a different unit, whose settings no longer apply: {short_path(result['backup'])}", "yellow"))
    advice = " `riffd scan` lists the issues, and every repair can be undone." if result["would_repair"] else ""
    say(f"A first start would repair {result['would_repair']:,} of {counted(result['files'], 'transcript')}.{advice}")
    say(f"Settings go in {short_path(result['config'])}, as in {short_path(result['example_config'])}.")
    _section("Next", [[command] for command in result["next"]])


@service.command()
@json_option
def uninstall(as_json: bool) -> None:
    """Remove the user unit. The archive and the database stay."""
    from riffd import paths
    from riffd.cli import unit

    result = {"unit": str(unit.unit_path()), "removed": unit.uninstall(), "data": str(paths.data_folder())}
    output.show(result, as_json, _show_uninstalled)


def _show_uninstalled(result: View) -> None:
    say(f"{'Removed' if result['removed'] else 'There is no'} {short_path(result['unit'])}.")
    say(f"Your archive and audit trail stay in {short_path(result['data'])}.")
    if result["removed"]:
        _section("Next", [["systemctl --user stop riffd"], ["systemctl --user daemon-reload"]])
