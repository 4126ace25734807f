"""The `riffd` command group, and the error handling and exit codes of every command."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import cast

import click

from riffd import __version__
from riffd.api.feature import Command, Section
from riffd.api.request import Request, Requester, Result
from riffd.base import system
from riffd.base.errors import PermanentError, RiffdError, describe
from riffd.base.text import printable_lines
from riffd.features import feature_classes

_OWN_COMMANDS = (
    Command("demo", "riffd.cli.demo", Section.START, 1, "Watch riffd repair some made-up sessions."),
    Command("service", "riffd.cli.service", Section.START, 3, "Install or remove the background service."),
    Command("run", "riffd.cli.daemon", Section.START, 4, "Run the daemon in the foreground."),
    Command(
        "status", "riffd.cli.status", Section.START, 5, "Say if all is safe, what was repaired and what needs you."
    ),
    Command("dashboard", "riffd.cli.viewing", Section.REVIEW, 3, "Browse sessions and repairs in a local web page."),
    Command("events", "riffd.cli.events", Section.REVIEW, 4, "Show what happened, one JSON object a line."),
    Command("sessions", "riffd.cli.sessions", Section.FIND, 2, "List the sessions that riffd knows, newest first."),
    Command("mcp", "riffd.cli.mcp", Section.FIND, 4, "Let an agent search and read past sessions, over MCP."),
    Command("metrics", "riffd.cli.viewing", Section.MAINTAIN, 3, "Print Prometheus metrics."),
)
_COMMANDS = {each.name: each for each in (*_OWN_COMMANDS, *(c for f in feature_classes() for c in f.commands))}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            return _load(_COMMANDS[cmd_name])
        self.commands = {name: _load(each) for name, each in _COMMANDS.items()}  # Click suggests a similar name.
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for section in Section:
            if commands := sorted((c for c in _COMMANDS.values() if c.section is section), key=lambda c: c.position):
                with formatter.section(section.value):
                    formatter.write_dl([(f"{c.name:<{width}}", c.summary) for c in commands])


def _load(command: Command) -> click.Command:
    return cast(click.Command, getattr(import_module(command.module), command.name))


class Backend:
    def ask_once(self, request: Request[Result], on_progress: Callable[[int, int], None] | None = None) -> Result:
        gc.set_threshold(100_000)  # The imports and the catalog create many objects and no garbage.
        atexit.register(gc.freeze)  # The collector need not visit them at exit either.
        from riffd.daemon.standalone import ask_once

        return ask_once(request, on_progress)

    def requester(self) -> Requester:
        from riffd.daemon.standalone import Standalone

        return Standalone()


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="SESSION is a session id, the start of one, or a transcript's path.",
)
@click.version_option(__version__, "-V", "--version", prog_name="riffd", message="%(prog)s %(version)s")
def riffd() -> None:
    """Watch coding agents' transcripts, repair the damage that loses history, and archive them."""


def _error_location(error: BaseException) -> str:
    """Return the error's file and line, for a bug report. This reads no file, since memory may be short."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RiffdError | OSError | MemoryError) or (step := error.__traceback__) is None:
        return ""
    while step.tb_next is not None:
        step = step.tb_next
    return f", at {os.path.basename(step.tb_frame.f_code.co_filename)}:{step.tb_lineno}"


def run() -> None:
    if "_RIFFD_COMPLETE" in os.environ:
        riffd.main(prog_name="riffd")
    try:
        # `riffd.main` would exit with 1 on a closed pipe, which is the code for "issues found".
        with riffd.make_context("riffd", sys.argv[1:], obj=Backend()) as context:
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
        click.echo(f"riffd: {printable_lines(describe(error))}{_error_location(error)}", err=True)
        is_daemon = sys.argv[1:2] == ["run"]
        code = system.failed_daemon_code(is_lasting=isinstance(error, PermanentError)) if is_daemon else 2
    with suppress(OSError):
        sys.stdout.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits, and would complain.
    sys.exit(code)
