"""`riffd search`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import ago, json_option, say
from riffd.base.text import counted, short_id
from riffd.features.search.requests import FoundSession, SearchRequest, SearchResult

_SEARCH_RESULTS = 10
_LINES_NAMED = 8


@click.command()
@click.argument("words", nargs=-1, required=True)
@output.agent_option
@output.project_option
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="Only what the user, assistant or tool said.")
@output.since_option
@output.until_option
@click.option("--session", metavar="SESSION", help="Only in this session, with up to 200 of its lines.")
@click.option("--all", "everything", is_flag=True, help="Inside words too, and wait for the whole index. Slower.")
@click.option(
    "-n", "--limit", type=click.IntRange(0), help="Show at most this many; 0 is all.  [default: 10, or all with --json]"
)
@json_option
def search(
    words: tuple[str, ...], roles: tuple[str, ...], everything: bool, limit: int | None, as_json: bool, **chosen: str
) -> int:
    """Find anything that riffd has archived. Exits 1 if there is none.

    A session must hold all WORDS. For a phrase, keep its quotes from the shell: '"like this"'.
    """
    limit = limit if limit is not None else 0 if as_json else _SEARCH_RESULTS
    filters: dict[str, Any] = {name: value for name, value in {**chosen, "role": ",".join(roles)}.items() if value}
    is_path = chosen["session"] and os.path.exists(chosen["session"]) and not os.path.isdir(chosen["session"])
    arguments: dict[str, Any] = filters | ({"session": os.path.abspath(chosen["session"])} if is_path else {})
    result = output.ask(SearchRequest(query=" ".join(words), everything=everything, limit=limit, **arguments))
    output.show(result, as_json, lambda result: _show_search(result, filters))
    return 0 if result["total"] else 1


def _show_search(result: SearchResult, filters: Mapping[str, object]) -> None:
    for number, session in enumerate(result["sessions"]):
        if number:
            say()
        _show_match(session)
    output.say_how_many_more(result["total"] - len(result["sessions"]))
    narrowed = "".join(f" --{name} {value}" for name, value in filters.items())
    if not (result["searched"] or narrowed or result["notes"]):
        say("No sessions yet.")
    elif result["closest"]:
        say(f"No session has all of these words{narrowed and f', with{narrowed}'}. These come closest:")
        for close in result["closest"]:
            say()
            _show_match(close, close["missing"])
    elif not result["total"]:
        say(f"No match in {counted(result['searched'], 'session')}{narrowed and f', with{narrowed}'}.")
        say(("The ids of records, and encoded data such as images, are not searched.", "dim"))
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)


def _show_match(session: FoundSession, missing: Sequence[str] = ()) -> None:
    project, name = output.project_label(session), short_id(session["id"])
    machine = f"on {session['machine']}" if session.get("from_elsewhere") or session.get("diverged_from") else ""
    facts = filter(None, [name, session["agent"], project, machine, ago(session["last_message_at"])])
    states = ["subagent"] * session["is_subagent"] + ["archive only"] * session["archive_only"]
    states += ["diverged"] * bool(session.get("diverged_from"))
    state = ("".join(f"  {each}" for each in states), "magenta")
    say((session["title"] or "Untitled session", "bold"), (f"  {', '.join(facts)}", "dim"), state)
    if missing:
        say((f"  Missing: {', '.join(missing)}", "yellow"))
    for snippet in session["snippets"]:
        place = " of ".join(filter(None, [f"line {snippet['line']}", snippet["where"]]))
        parts: list[Part] = [(f"  {snippet['source']}, {place}: ", "dim")]
        text, position = snippet["text"], 0
        for start, end in snippet["matches"]:
            parts += [text[position:start], (text[start:end], "bold yellow")]
            position = end
        say(*parts, text[position:])
    if (more := session["hits"] - len(session["snippets"])) > 0 and not missing:
        lines = [str(hit["line"]) for hit in session["also"] if not hit["where"]][:_LINES_NAMED]
        named = f", at line {', '.join(lines)}{'…' * (more > len(lines))}" if lines else ""
        say((f"  and {more:,} more{named}; --session {name} shows them", "dim"))
    if session["resume"]:
        say("  ", (session["resume"], "cyan"))
    if session["archive_only"] or not session["resume"]:
        say("  ", (session["command"], "cyan"))
