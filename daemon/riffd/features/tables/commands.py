"""Commands for the database: query, serve, verify, rebuild."""

import json
import re
import sys
from functools import partial
from typing import Any

import click

from riffd.api import output
from riffd.api.output import json_option, say
from riffd.base.text import counted
from riffd.features.tables.requests import QueryRequest, RebuildRequest, RebuildResult, VerifyRequest, VerifyResult

_TABLE_COLUMNS = 7


@click.command(context_settings={"ignore_unknown_options": True})  # A query may start with a `--` comment.
@click.argument("surql")
@json_option
def query(surql: str, as_json: bool) -> None:
    """Run read-only SurrealQL, and print the last statement's result.

    The query INFO FOR DB describes the tables and functions. With - for SURQL, the query comes from stdin.
    """
    from riffd.surreal.surql import columns_of

    statements = output.read_stdin() if surql == "-" else surql.removeprefix("\N{BYTE ORDER MARK}")
    result, asked = output.ask(QueryRequest(statements=statements)), columns_of(statements)
    rows = result if isinstance(result, list) else [result]
    columns: list[str] = []
    if all(isinstance(row, dict) for row in rows):
        columns = _in_order({name for row in rows for name in row}, asked)
        rows = [{name: row[name] for name in columns if name in row} for row in rows]
    result = rows if isinstance(result, list) else rows[0]
    output.show(result, as_json, partial(_show_result, columns))


def _in_order(names: set[str], asked: list[str]) -> list[str]:
    """Orders the columns as the query names them. The other columns go where the `*` is, or else last."""
    others = sorted(names.difference(asked), key=lambda name: (name != "id", name))
    listed = (name for each in [*asked, "*"] for name in (others if each == "*" else [each]))
    return [name for name in dict.fromkeys(listed) if name in names]


def _show_result(columns: list[str], result: Any) -> None:
    if not (isinstance(result, list) and columns):
        for line in json.dumps(result, indent=2, ensure_ascii=False).split("\n"):
            say(line)
        return
    if len(columns) <= _TABLE_COLUMNS:
        output.table(columns, ([_cell(row.get(name)) for name in columns] for row in result), flexible=columns)
        return
    width = max(map(len, columns))
    for row in result:
        for name in (name for name in columns if name in row):
            say((f"{name:<{width}}  ", "dim"), _cell(row[name]))
        say()


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _origins(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    origins = [origin.strip().lower().removesuffix("/") for origin in given]
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+", origin):
            raise click.BadParameter(f"{origin!r} is no origin; give a scheme and a host, as in http://localhost:5173")
    return origins


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The port on 127.0.0.1.  [default: 7434, or a free one]")
@click.option("--origin", multiple=True, callback=_origins, help="Let web pages of this origin connect too.")
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the output is always JSON.")
def serve(port: int | None, origin: list[str]) -> None:
    """Let SurrealDB's SDKs and Surrealist read the database.

    It prints one line of JSON with the address and a fresh password, and runs until Ctrl-C.
    """
    import anyio

    from riffd.base import logs
    from riffd.features.tables.endpoint import listener

    def on_ready(served: listener.EndpointInfo) -> None:
        print(json.dumps(served), flush=True)
        if sys.stderr.isatty():
            say(("Serving read-only until Ctrl-C.", "dim"), stderr=True)

    logs.configure("warning")
    anyio.run(listener.run, output.backend().requester(), port, origin, on_ready)


@click.command()
@json_option
def verify(as_json: bool) -> int:
    """Check and heal riffd's own records. Exits 1 on any damage."""
    result = output.ask(VerifyRequest())
    output.show(result, as_json, _show_verified)
    return 0 if result["ok"] else 1


def _show_verified(result: VerifyResult) -> None:
    for problem in result["problems"]:
        label = (
            (f"{problem['part']} (healed): ", "bold yellow")
            if problem.get("healed")
            else (f"{problem['part']}: ", "bold red")
        )
        say(label, problem["message"])
    if result["ok"]:
        checked = f"{counted(result['repairs'], 'journalled change')}, {counted(result['files'], 'archived file')}"
        say(("Everything agrees", "green"), f": {checked} and the database.")
    elif not (left := [problem["part"] for problem in result["problems"] if not problem.get("healed")]):
        say("All of that is healed, and nothing was lost.")
    elif set(left) == {"database"}:
        say("The journal and the archive are whole, so `riffd rebuild` can make the database anew.")


@click.command()
@json_option
def rebuild(as_json: bool) -> None:
    """Rebuild the database from the journal and the archive."""
    output.show(output.ask(RebuildRequest()), as_json, _show_rebuilt)


def _show_rebuilt(result: RebuildResult) -> None:
    rows = f"{counted(result['sessions'], 'session')} and {counted(result['repairs'], 'audit row')}"
    say(("Rebuilt the database", "bold green"), f" with {rows}.")
