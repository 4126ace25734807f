"""`riffd run`: the daemon in the foreground."""

import gc
import os
import sys

import click

from riffd.api import output
from riffd.api.health import sessions_and_subagents
from riffd.api.output import say
from riffd.base.text import counted


@click.command()
@click.option("--watch", multiple=True, metavar="DIR", type=click.Path(), help="A folder to watch. Repeat it for more.")
@click.option("--once", is_flag=True, help="Catch up, repair what can be repaired, and exit.")
@click.option("--mode", type=click.Choice(["auto", "observe"]), help="`observe` writes no transcript.")
@click.option("--json", "as_json", is_flag=True, help="With --once: print one JSON document.")
def run(watch: tuple[str, ...], once: bool, mode: str | None, as_json: bool) -> int:
    """Run the daemon in the foreground."""
    gc.disable()  # Until the daemon has started, its imports and catalog create many objects and no garbage.
    from functools import partial

    import anyio

    from riffd.api.feature import Feature
    from riffd.base import logs
    from riffd.daemon import lifecycle
    from riffd.ingest.backlog import Backlog
    from riffd.ingest.scheduler import Scheduler
    from riffd.storage.catalog import Catalog
    from riffd.storage.copies import Copies
    from riffd.storage.journal import Journal
    from riffd.storage.load_settings import load_settings, unknown_variables
    from riffd.storage.scope import Scope

    if as_json and not once:
        raise click.UsageError("--json goes with --once")
    settings = load_settings(**{name: value for name, value in (("watch", list(watch)), ("mode", mode)) if value})
    logs.configure(settings.log_level)
    for name in unknown_variables():
        say(f"riffd: {name} is no setting, and is ignored", stderr=True)
    if not once:
        anyio.run(lifecycle.run, settings)
        return 0
    most = 0
    with output.progress("Catching up", None) as advance:

        def on_progress(backlog: int) -> None:
            nonlocal most
            most = max(most, backlog)
            advance(most - backlog, most)

        app = anyio.run(
            partial(lifecycle.run, settings, once=True, on_progress=on_progress if sys.stderr.isatty() else None)
        )
    if app is None:
        say("It was stopped before it had caught up. `riffd repairs` lists any repairs that it made.", stderr=True)
        return 130
    sessions = app.get(Scope).included(app.get(Copies).listed())
    changes = [each for each in app.get(Journal).changes.values() if each.at.timestamp() >= app.get(Backlog).started_at]
    issues = sum(len(entry.issues) for entry in app.get(Scope).included(app.get(Catalog).entries.values()))
    known = sessions_and_subagents(len(sessions), sum(entry.is_subagent for entry in sessions))
    summary = f"{known}, {counted(sum(each.is_cure for each in changes), 'repair')}, {counted(issues, 'open issue')}."
    output.show(
        {"sessions": len(sessions), "repairs": len(changes), "issues_open": issues}, as_json, lambda _: say(summary)
    )
    missing = [
        folder
        for folder in (settings.folders if watch else app.get(Scope).expected_folders)
        if not os.path.exists(folder)
    ]
    for folder in missing:
        say(f"{folder} does not exist.", stderr=True)
    return (
        2
        if app.get(Scheduler).failed
        or any(each.has_failed() for each in app.extensions(Feature))
        or (watch and missing)
        else 0
    )
