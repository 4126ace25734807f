"""`riffd run`: the daemon in the foreground."""

import gc
import os
import sys

import click

from riffd.cli import output
from riffd.cli.output import say
from riffd.cli.status import sessions_and_subagents
from riffd.text import counted


@click.command()
@click.option("--watch", multiple=True, metavar="DIR", type=click.Path(), help="A folder to watch. Repeat it for more.")
@click.option("--once", is_flag=True, help="Catch up, repair what can be repaired, and exit.")
@click.option("--mode", type=click.Choice(["auto", "observe"]), help="`observe` writes no transcript.")
@click.option("--json", "as_json", is_flag=True, help="With --once: print one JSON document.")
def run(watch: tuple[str, ...], once: bool, mode: str | None, as_json: bool) -> int:
    """Run the daemon in the foreground."""
    gc.disable()  # Until the daemon has started: its imports and its catalog are many objects, and no garbage.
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
    sessions = service.scope.included(service.copies.listed())
    repairs = sum(change.at.timestamp() >= service.backlog.started_at for change in service.journal.changes.values())
    issues = sum(len(entry.issues) for entry in service.scope.included(service.catalog.entries.values()))
    known = sessions_and_subagents(len(sessions), sum(entry.is_subagent for entry in sessions))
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
