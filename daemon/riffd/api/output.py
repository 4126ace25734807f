"""What commands share: options, output, progress bars, and sending a request.

All output is plain text, so nothing in a transcript is interpreted as markup or as an escape sequence.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, cast

import click

from riffd.api.feature import Part
from riffd.api.request import Request, Requester, Result
from riffd.api.results import IssueView, Remaining
from riffd.base.errors import RiffdError
from riffd.base.text import UUID, printable, short_id, with_session

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

JsonObject = dict[str, Any]

_LISTED = 20

SEVERITY_STYLES = {"blocks_resume": "bold red", "loses_history": "yellow", "minor": "dim", "healthy": "green"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
limit_option = click.option(
    "-n", "--limit", type=click.IntRange(0), help="Show at most this many; 0 is all.  [default: 30, or all with --json]"
)


force_option = click.option("--force", is_flag=True, help="Overrule a guess that a client holds the session.")


def _agent_name(context: click.Context, option: click.Parameter, typed: str | None) -> str | None:
    if typed is None:
        return None
    from riffd.agents import agent_named

    return agent_named(typed).name


def _complete_agents(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from riffd.agents import AGENTS

    return sorted(agent.name for agent in AGENTS if agent.name.startswith(start))


def agent_name_option(*names: str, help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(*names, metavar="NAME", callback=_agent_name, shell_complete=_complete_agents, help=help)


agent_option = agent_name_option("--agent", help="Only this agent's sessions: claude, codex, gemini or pi.")


def _project_folder(context: click.Context, option: click.Parameter, typed: str | None) -> str | None:
    is_path = typed is not None and ("/" in typed or typed in (".", "..", "~"))
    return os.path.realpath(os.path.expanduser(typed)) if typed and is_path else typed


project_option = click.option(
    "--project",
    metavar="DIR",
    callback=_project_folder,
    help="Only in this folder and its worktrees, or one of this name.",
)
since_option = click.option("--since", metavar="TIME", help="Such as 2h, 3d, 1mo, yesterday or 2026-01-31.")
until_option = click.option("--until", metavar="TIME", help="The same. A day counts to its end.")


def read_stdin(max_bytes: int = -1) -> str:
    """The error message quotes none of the input, which may be a secret."""
    try:
        return sys.stdin.buffer.read(max_bytes).decode("utf-8-sig") if sys.stdin else ""
    except UnicodeDecodeError:
        raise RiffdError("what came on stdin is not UTF-8 (UTF-16 or a Windows code page?); give it as UTF-8") from None


def limit_for(limit: int | None, as_json: bool) -> int:
    return limit if limit is not None else 0 if as_json else 30


@cache
def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    # Below this width a table would lose columns, so it is better to let the terminal wrap it.
    console.width = max(console.width, 60) if is_terminal else 10_000
    return console


def _text(parts: Iterable[Part]) -> "Text":
    from rich.text import Text

    return Text.assemble(*(printable(p) if isinstance(p, str) else (printable(p[0]), p[1]) for p in parts))


def say(*parts: Part, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        _console(stderr=stderr).print(_text(parts), soft_wrap=True)
    else:
        line = "".join(printable(part if isinstance(part, str) else part[0]) for part in parts)
        print(line.encode(stream.encoding, "replace").decode(stream.encoding), file=stream)


def say_how_many_more(count: int) -> None:
    if count > 0:
        say((f"and {count:,} more; --limit 0 lists all", "dim"))


def first_lines(lines: list[list[Part]]) -> list[list[Part]]:
    """Truncate a list that has no --limit option."""
    more = len(lines) - _LISTED
    return [*lines[:_LISTED], [(f"and {more:,} more; --json lists all", "dim")]] if more > 0 else lines


def say_skipped(files: Iterable[Mapping[str, Any]]) -> None:
    for file in files:
        reason = with_session(file["reason"], shlex.quote(file["path"]))
        say(f"{short_path(file['path'])} was skipped: {reason}.", stderr=True)


def project_label(session: Mapping[str, Any]) -> str:
    """Return the name of a session's folder, with its branch."""
    folder = os.path.basename(session["project"] or "")
    return f"{folder} ({branch})" if (branch := session.get("branch")) else folder


def table(headers: Sequence[str], rows: Iterable[Sequence[Part]], *, flexible: Sequence[str] = ()) -> None:
    """On a narrow terminal, only the `flexible` columns shrink."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(_text([header]), no_wrap=header not in flexible, overflow="fold")
    for row in rows:
        grid.add_row(*(_text([cell]) for cell in row))
    with _console().capture() as capture:
        _console().print(grid)
    for line in capture.get().splitlines():
        print(line.rstrip().encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))


def show(result: Any, as_json: bool, show_text: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show_text(result)


class Backend(Protocol):
    """How commands open the data folder when no daemon runs. The command line passes it as click's context object."""

    def ask_once(self, request: Request[Result], on_progress: Callable[[int, int], None] | None = None) -> Result: ...

    def requester(self) -> Requester: ...


def backend() -> Backend:
    return cast(Backend, click.get_current_context().obj)


def ask(request: Request[Result]) -> Result:
    """Asks the daemon, or else does the work in this process."""
    from riffd.api import client

    with progress("Working", None):
        try:
            return client.ask_daemon(request)
        except client.NoDaemonError:
            pass
        return backend().ask_once(request)


def ask_with_progress(label: str, request: Request[Result]) -> Result:
    with progress(label, None) as advance:
        return backend().ask_once(request, advance if sys.stderr.isatty() else None)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the bytes done and the total.

    No bar appears for quick work or without a terminal.
    """
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    import threading

    state, stop = [0, total], threading.Event()

    def draw() -> None:
        if stop.wait(0.4):
            return
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (TextColumn(label), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        with Progress(*columns, console=_console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            while not stop.wait(0.1):
                bar.update(task, completed=state[0], total=state[1])

    drawer = threading.Thread(target=draw)
    drawer.start()
    try:
        yield lambda done, total: state.__setitem__(slice(None), [done, total])
    finally:
        stop.set()
        drawer.join()


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


def short_path(path: str) -> str:
    here, home = os.path.join(working_folder(), ""), os.path.join(os.path.expanduser("~"), "")
    if path.startswith(here) and here != "/":
        return path.removeprefix(here)
    return f"~/{path.removeprefix(home)}" if path.startswith(home) and home != "/" else path


def short_session(path: str) -> str:
    """Return enough of the session's id to pass as SESSION."""
    if not re.fullmatch(UUID, name := os.path.basename(path).removesuffix(".jsonl")):
        from riffd.storage.places import session_id_of

        name = session_id_of(path)
    return short_id(name)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(time: str) -> str:
    return f"{duration((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds())} ago"


def show_issue(issue: IssueView, where: str) -> None:
    fix = {"safe": " [fixable]", "unsafe": " [unsafe fix]"}.get(issue["fix"] or "", "")
    severity = (issue["severity"], SEVERITY_STYLES[issue["severity"]])
    message = with_session(issue["message"], shlex.quote(issue["path"]))
    say(f"{where}: ", severity, " ", (issue["rule"], "bold"), f": {message}", (fix, "cyan"))


def section(title: str, lines: list[list[Part]]) -> None:
    if lines:
        say()
        say((title, "bold"))
    for parts in lines:
        say("  ", *parts)


def say_remaining_machines(remaining: Iterable[Remaining]) -> None:
    """List the other machines that have not yet confirmed a `forget` or a `redact`."""
    if machines := [place["reason"] for place in remaining if place["host"]]:
        section("Not erased everywhere yet; `riffd status` follows it", [[reason] for reason in machines])


version_option = click.option(
    "--version", type=click.IntRange(1), metavar="N", help="This version, not the newest that holds messages."
)
