"""`riffd service`: install and remove the background service."""

import os
import sys
import time
from functools import partial
from typing import TYPE_CHECKING

import click

from riffd.api import output
from riffd.api.output import JsonObject, json_option, say, short_path
from riffd.api.requests import StatusRequest
from riffd.base import paths, system
from riffd.base.errors import RiffdError, describe
from riffd.base.text import counted

if TYPE_CHECKING:
    from riffd.cli.supervisor import Supervisor

_START_SECONDS = 60
_POLL_SECONDS = 0.2


@click.group()
def service() -> None:
    """Install or remove the background service."""


@service.command()
@click.option("--start", is_flag=True, help="Also enable and start it, or restart it if it is running.")
@click.option("--reset", is_flag=True, help="Drop the RIFFD_* variables of the installed service.")
@json_option
def install(start: bool, reset: bool, as_json: bool) -> None:
    """Write the systemd user unit, or on macOS the launchd agent."""
    from riffd.cli.supervisor import environment, keeping_settings
    from riffd.features.repair.scan import scan_places
    from riffd.storage.load_settings import load_settings

    supervisor = _supervisor()
    with keeping_settings({} if reset else supervisor.installed_variables()) as kept:
        settings = load_settings()
        variables = environment(settings)
    with output.progress("Scanning", None) as advance:
        scanned = scan_places([str(folder) for folder in settings.folders if folder.exists()], settings, advance)
    would_repair = [
        file.path
        for file in scanned
        if settings.mode == "auto" and not file.is_subagent
        if any(issue.fix == "safe" and issue.severity != "minor" for issue in file.issues)
    ]
    backup = supervisor.write(_daemon_command(), variables)
    daemon = _start(supervisor) if start else _running_daemon()
    steps = [] if start else supervisor.to_restart if daemon or backup else supervisor.to_start
    result = {
        "unit": str(supervisor.path),
        "backup": backup and str(backup),
        "mode": settings.mode,
        "variables": list(variables),
        "kept": kept,
        "config": str(paths.config_file()),
        "example_config": str(paths.shipped_file("config", "riffd.example.toml")),
        "files": len(scanned),
        "would_repair": len(would_repair),
        "started": start,
        "daemon": daemon,
        "next": [*steps, "riffd status"],
    }
    output.show(result, as_json, partial(_show_installed, supervisor))


def _show_installed(supervisor: "Supervisor", result: JsonObject) -> None:
    say(f"Wrote {short_path(result['unit'])}, for {result['mode']} mode. It sets {', '.join(result['variables'])}.")
    if kept := ", ".join(result["kept"]):
        say(f"It keeps {kept} from the installed service. `riffd service install --reset` drops what it kept.")
    if result["backup"]:
        say((f"It replaces a different unit, which is saved as {short_path(result['backup'])}", "yellow"))
    advice = " `riffd scan` lists the issues, and every repair can be undone." if result["would_repair"] else ""
    forecast = "This start will repair" if result["started"] else "A first start would repair"
    say(f"{forecast} {result['would_repair']:,} of {counted(result['files'], 'transcript')}.{advice}")
    say(f"Settings go in {short_path(result['config'])}, as in {short_path(result['example_config'])}.")
    say(supervisor.note)
    if result["started"]:
        say((f"It is running (pid {result['daemon']['pid']}), in {result['daemon']['mode']} mode.", "green"))
    elif result["daemon"]:
        say((f"{_still_running(result['daemon'])} None of this applies until it is restarted.", "bold yellow"))
    elif result["backup"]:  # The old service may use another data folder, whose daemon was not queried.
        say(("If the service is running, it keeps its old settings until it is restarted.", "bold yellow"))
    title = "Next" if result["started"] else "Next, add --start to this command, or run"
    output.section(title, [[command] for command in result["next"]])


@service.command()
@click.option("--stop", is_flag=True, help="Also stop it.")
@json_option
def uninstall(stop: bool, as_json: bool) -> None:
    """Remove the unit or the agent. The archive and the database stay."""
    supervisor = _supervisor()
    existed = supervisor.path.exists()
    if stop:
        supervisor.uninstall()
    else:
        supervisor.remove()
    daemon = _running_daemon()
    result = {
        "unit": str(supervisor.path),
        "removed": existed,
        "data": str(paths.data_folder()),
        "daemon": daemon,
        "next": supervisor.to_stop if (existed or daemon) and not stop else [],
    }
    output.show(result, as_json, _show_uninstalled)


def _show_uninstalled(result: JsonObject) -> None:
    say(f"{'Removed' if result['removed'] else 'There is no'} {short_path(result['unit'])}.")
    say(f"Your archive and audit trail stay in {short_path(result['data'])}.")
    if result["daemon"]:
        say((_still_running(result["daemon"]), "bold yellow"))
    output.section("Next, add --stop to this command, or run", [[command] for command in result["next"]])


def _supervisor() -> "Supervisor":
    from riffd.cli.launchd import Launchd
    from riffd.cli.systemd import Systemd

    return Launchd() if system.has_launchd() else Systemd()


def _daemon_command() -> list[str]:
    script = os.path.abspath(sys.argv[0])
    is_script = os.path.basename(script) == "riffd" and os.access(script, os.X_OK)
    return [script, "run"] if is_script else [sys.executable, "-m", "riffd", "run"]


def _running_daemon() -> JsonObject | None:
    """Return the pid and mode of this data folder's daemon. Both are None if the daemon does not answer."""
    from riffd.api import client

    try:
        status = client.ask_daemon(StatusRequest())
    except client.NoDaemonError:
        return None
    except RiffdError:
        return {"pid": None, "mode": None}
    return {"pid": status["pid"], "mode": status["mode"]}


def _still_running(daemon: JsonObject) -> str:
    if daemon["pid"] is None:
        return "A daemon is still running, and does not answer."
    edits = ", so it still edits transcripts" if daemon["mode"] == "auto" else ""
    return f"The daemon (pid {daemon['pid']}) is still running in {daemon['mode']} mode{edits}."


def _start(supervisor: "Supervisor") -> JsonObject:
    """Start the service, and return the new daemon's pid and mode once it answers."""
    with output.progress("Starting", None):
        try:
            supervisor.stop()
        except (RiffdError, OSError) as error:
            raise RiffdError(f"wrote {supervisor.path}, but cannot start it: {describe(error)}") from None
        if other := _running_daemon():
            raise RiffdError(f"{_still_running(other)} The service did not start it: stop it, and run this again")
        try:
            supervisor.start()
        except RiffdError as error:
            raise RiffdError(f"{error}\n`{supervisor.log_command}` shows the daemon's log") from None
        deadline = time.monotonic() + _START_SECONDS
        while not (daemon := _running_daemon()) or daemon["pid"] is None:
            if time.monotonic() > deadline:
                raise RiffdError(f"the service was started, but does not answer; see `{supervisor.log_command}`")
            time.sleep(_POLL_SECONDS)
    return daemon
