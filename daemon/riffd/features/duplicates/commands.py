"""The `duplicates` command."""

import click

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import JsonObject, ago, json_option, say, short_session
from riffd.base.text import counted
from riffd.features.duplicates.requests import DuplicatesRequest

_DAYS_SHOWN = 14
_BAR_WIDTH = 20


@click.command()
@click.argument("targets", nargs=-1, type=click.Path(), metavar="[PATH|SESSION]...")
@output.agent_option
@output.limit_option
@json_option
def duplicates(targets: tuple[str, ...], agent: str | None, limit: int | None, as_json: bool) -> int:
    """Show duplicated responses, their causes and their rate.

    PATH is a transcript or a folder. Without one or a SESSION, every session on record is included.
    """
    limit = output.limit_for(limit, as_json)
    result = output.ask(DuplicatesRequest(targets=list(targets), cwd=output.working_folder(), limit=limit, agent=agent))
    output.show(result, as_json, _show)
    return 2 if result["skipped"] else 0


def _show(result: JsonObject) -> None:
    output.say_skipped(result["skipped"])
    responses = counted(result["responses"], "response")
    if not result["findings"]:
        if result["responses"] or not result["skipped"]:
            say(("No duplicates", "green"), f" in {responses}.")
            say(("If you saw an answer twice, the terminal or a viewer showed it twice: it is stored once.", "dim"))
        return
    findings = counted(result["findings"], "finding") + (f", {n:,} resolved" if (n := result["resolved"]) else "")
    say((f"{result['duplicated']:,} of {responses} duplicated", "bold"), f" ({result['rate']:.1%}); {findings}.")
    say()
    _show_findings(result)
    sessions = [{**each, "name": short_session(each["path"])} for each in result["by_session"] if each["duplicates"]]
    _show_rates("Day (UTC)", result["by_day"][-_DAYS_SHOWN:])
    _show_rates("Session", sessions)
    _show_rates("Model", result["by_model"])
    _show_rates("Type", result["by_type"], "Records")
    _show_rates("Stage", result["by_stage"])
    _show_advice(result["duplicates"])


def _show_findings(result: JsonObject) -> None:
    rows: list[list[Part]] = [
        [
            ago(each["at"]),
            (f"{short_session(each['path'])}:{each['line']}", "cyan"),
            each["stage"],
            each["method"],
            each["type"],
            (each["status"], "yellow" if each["status"] == "open" else "green"),
            (" ".join((each["preview"] or "").split()), "dim"),
        ]
        for each in result["duplicates"]
    ]
    output.table(["When", "Where", "Stage", "Method", "Type", "Status", "Preview"], rows, flexible=["Preview"])
    output.say_how_many_more(result["findings"] - len(rows))


def _show_rates(title: str, shares: list[JsonObject], unit: str = "Responses") -> None:
    if not shares:
        return
    rows: list[list[Part]] = [
        [s["name"], f"{s['responses']:,}", f"{s['duplicates']:,}", f"{s['rate']:.1%}", (_bar(s["rate"]), "yellow")]
        for s in shares
    ]
    say()
    output.table([title, unit, "Duplicated", "Rate", ""], rows, flexible=[title])


def _bar(rate: float) -> str:
    return "█" * max(rate > 0, round(rate * _BAR_WIDTH))


def _show_advice(findings: list[JsonObject]) -> None:
    say()
    for stage, advice in dict.fromkeys((each["stage"], each["advice"]) for each in findings):
        say((f"{stage}: ", "bold"), advice)
    if any(each["status"] == "open" and each["type"] == "text" and each["method"] != "similarity" for each in findings):
        say("To remove exact repeats of text: ", ("riffd fix --unsafe --duplicates SESSION", "cyan"))
