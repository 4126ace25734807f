"""`riffd service`: install and remove the background service."""

import os
import sys

import click

from riffd.cli import output
from riffd.cli.output import View, json_option, say, short_path
from riffd.text import counted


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
    output.section("Next", [[command] for command in result["next"]])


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
        output.section("Next", [["systemctl --user stop riffd"], ["systemctl --user daemon-reload"]])
