"""Opens the picker on the user's terminal. It draws on stderr, so that stdout can go to a pipe."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress

import click

from riffd.api import output
from riffd.base.errors import RiffdError
from riffd.base.text import printable
from riffd.features.relocate.picker.background import BackgroundRequester
from riffd.features.relocate.picker.selection import Choice, Selection
from riffd.features.relocate.requests import NamesSessionRequest, PickerListRequest, SessionLocationRequest
from riffd.features.repair.requests import LatestRequest


def has_terminal() -> bool:
    is_capable = os.environ.get("TERM", "dumb") not in ("dumb", "unknown", "")
    return is_capable and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def choose(words: str, agent: str | None, *, everywhere: bool = False, only_prints: bool = False) -> Choice:
    """Ends the command if the user cancels, or asks only for the id."""
    if not has_terminal():
        raise RiffdError(
            "the picker needs a terminal on stdin and stderr, with TERM set. "
            "In a script, use `riffd search WORDS --json` or `riffd sessions --json`"
        )
    gc.set_threshold(100_000)  # The imports and the rows are many objects and no garbage.
    scope = PickerListRequest(cwd=output.working_folder(), agent=agent)
    with closing(BackgroundRequester(output.backend())) as requester:
        listing = requester.submit(scope)  # The daemon works on it while this process imports prompt_toolkit.
        from prompt_toolkit.input import create_input
        from prompt_toolkit.output import create_output

        from riffd.features.relocate.picker.screen import PickerScreen

        terminal = create_input(sys.stdin), create_output(sys.stderr)
        selection = Selection(words, everywhere=everywhere)
        try:
            choice = PickerScreen(selection, requester, scope, terminal, only_prints=only_prints).run(listing)
        except EOFError:  # The terminal was closed.
            choice = None
    if choice is None:
        raise click.Abort
    if choice.is_to_print:
        click.echo(os.fsencode(printable(choice.argument)) if sys.stdout.isatty() else os.fsencode(choice.argument))
        raise click.exceptions.Exit
    return choice


def session_to_resume(words: Sequence[str], agent: str | None, *, may_be_open: bool) -> Choice:
    """Returns the session that `riffd resume WORDS` means. On a terminal, the user chooses if that is unclear."""
    cwd, typed = output.working_folder(), " ".join(words)
    if not has_terminal():
        if len(words) > 1:
            raise click.UsageError("Give one SESSION. Words to search for need a terminal; see `riffd search`.")
        return Choice(typed if words else output.ask(LatestRequest(cwd=cwd, agent=agent)))
    if words:
        is_named = len(words) == 1 and output.ask(NamesSessionRequest(cwd=cwd, typed=typed))
        return Choice(typed) if is_named else choose(typed, agent)
    with suppress(RiffdError):  # This project has no session. Any other error comes again in the picker.
        latest = output.ask(LatestRequest(cwd=cwd, agent=agent))
        if may_be_open or not output.ask(SessionLocationRequest(cwd=cwd, session=latest))["held"]:
            return Choice(latest)
    return choose("", agent)
