"""The `riffd` command, and how every command ends."""

import os
import sys
from contextlib import suppress

import click

from riffd import __version__, system
from riffd.cli import (
    archive,
    checking,
    daemon,
    database,
    demo,
    duplicates,
    events,
    mcp,
    placing,
    reads,
    redacting,
    repairing,
    resuming,
    search,
    service,
    status,
    sync,
    viewing,
)
from riffd.errors import LastingError, RiffdError, describe
from riffd.text import printable_lines

_SECTIONS: dict[str, list[click.Command]] = {
    "Get started": [demo.demo, checking.scan, service.service, daemon.run, status.status],
    "Get a stuck session going again": [resuming.resume, checking.explain, repairing.fix, checking.rules],
    "See what riffd did, or take it back": [repairing.repairs, repairing.undo, viewing.dashboard, events.events],
    "Find past work": [search.search, archive.sessions, archive.export, mcp.mcp],
    "Bring sessions back, or take them elsewhere": [placing.restore, placing.move, sync.sync],
    "Remove what must not be kept": [archive.forget, redacting.redact],
    "Find and stop repetition": [reads.waste, reads.hook, duplicates.duplicates],
    "Ask the database": [database.query, database.serve],
    "Look after riffd itself": [database.verify, database.rebuild, viewing.metrics],
}


class _Sectioned(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<{width}}", c.get_short_help_str(68)) for c in commands])


@click.group(
    cls=_Sectioned,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="SESSION is a session id, the start of one, or a transcript's path.",
)
@click.version_option(__version__, "-V", "--version", prog_name="riffd", message="%(prog)s %(version)s")
def riffd() -> None:
    """Watch coding agents' transcripts, repair the damage that loses history, and archive them."""


def _place_of_fault(error: BaseException) -> str:
    """For a bug report. It reads no file, since memory may be short."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RiffdError | OSError | MemoryError) or (step := error.__traceback__) is None:
        return ""
    while step.tb_next is not None:
        step = step.tb_next
    return f", at {os.path.basename(step.tb_frame.f_code.co_filename)}:{step.tb_lineno}"


def run(serve_dashboard: object = None) -> None:
    if "_RIFFD_COMPLETE" in os.environ:
        riffd.main(prog_name="riffd")
    try:
        # Not `riffd.main`, which ends a closed pipe with 1, the code for "issues found".
        with riffd.make_context("riffd", sys.argv[1:], obj=serve_dashboard) as context:
            code = riffd.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as ending:
        code = ending.exit_code
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except BrokenPipeError:
        code = 141
    except Exception as error:
        click.echo(f"riffd: {printable_lines(describe(error))}{_place_of_fault(error)}", err=True)
        is_daemon = sys.argv[1:2] == ["run"]
        code = system.failed_daemon_code(is_lasting=isinstance(error, LastingError)) if is_daemon else 2
    with suppress(OSError):
        sys.stdout.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits, and would complain.
    sys.exit(code)
