"""Commands for the database: query, verify, rebuild."""

import json
import sys
from typing import Any

import click

from riffd.api.results import Rebuilt, Verified
from riffd.cli import output
from riffd.cli.output import json_option, say
from riffd.text import counted

_TABLE_COLUMNS = 7


@click.command()
@click.argument("surql")
@json_option
def query(surql: str, as_json: bool) -> None:
    """Run read-only SurrealQL, and print the last statement's result.

    The tables are session, message, issue and repair. With - for SURQL, the query comes from stdin.
    """
    output.show(output.ask("query", statements=sys.stdin.read() if surql == "-" else surql), as_json, _show_result)


def _show_result(result: Any) -> None:
    if not (isinstance(result, list) and result and all(isinstance(row, dict) for row in result)):
        for line in json.dumps(result, indent=2, ensure_ascii=False).split("\n"):
            say(line)
        return
    columns = sorted({name for row in result for name in row}, key=lambda name: (name != "id", name))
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


@click.command()
@json_option
def verify(as_json: bool) -> int:
    """Check and heal riffd's own records. Exits 1 on any damage."""
    result = output.ask("verify")
    output.show(result, as_json, _show_verified)
    return 0 if result["ok"] else 1


def _show_verified(result: Verified) -> None:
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
    """Make the database anew from the journal and the archive."""
    output.show(output.ask("rebuild"), as_json, _show_rebuilt)


def _show_rebuilt(result: Rebuilt) -> None:
    rows = f"{counted(result['sessions'], 'session')} and {counted(result['repairs'], 'audit row')}"
    say(("Rebuilt the database", "bold green"), f" with {rows}.")
