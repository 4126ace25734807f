"""`riffd convert`, and the report that `riffd resume --in` shares with it."""

import click

from riffd.api import completion, output
from riffd.api.feature import Part
from riffd.base.text import counted
from riffd.features.convert.requests import DEFAULT_TOKENS, MIN_TOKENS, Converted, ConvertRequest

max_tokens_option = click.option(
    "--max-tokens",
    type=click.IntRange(MIN_TOKENS),
    default=DEFAULT_TOKENS,
    metavar="N",
    help=f"Fit a converted session into about this many tokens. The default is {DEFAULT_TOKENS}.",
)


@click.command()
@click.argument("session", shell_complete=completion.sessions)
@output.agent_name_option("--to", "to", help="The new session's agent. The default is the same agent.")
@max_tokens_option
@click.option("--dry-run", is_flag=True, help="Say what the copy would hold, and write nothing.")
@output.json_option
def convert(session: str, to: str | None, max_tokens: int, dry_run: bool, as_json: bool) -> None:
    """Write a session as a new session of any agent.

    The source is not changed. A copy for the same agent gets past a refusal that has no fix.
    """
    request = ConvertRequest(
        session=session, cwd=output.working_folder(), to=to, max_tokens=max_tokens, dry_run=dry_run
    )
    output.show(output.ask(request), as_json, _show)


def _show(result: Converted) -> None:
    show_conversion(result)
    if result["resume"]:
        output.say("  To continue it: ", (result["resume"], "cyan"))


def show_conversion(result: Converted, *, stderr: bool = False) -> None:
    from riffd.agents import agent_named

    def say(*parts: Part) -> None:
        output.say(*parts, stderr=stderr)

    copy = f"{agent_named(result['agent']).title} session{' ' + result['session'] if result['session'] else ''}"
    size = f"{counted(result['messages'], 'message')}, about {result['tokens']:,} tokens"
    verb = "Would convert " if result["dry_run"] else "Converted "
    say((verb, "bold green"), f"{output.short_session(result['from'])} to a new {copy} ({size}).")
    for each in result["omitted"]:
        say(f"  {each['description']}: {each['count']:,}")
    for note in result["notes"]:
        say((f"  {note}", "yellow"))
    if result["id"]:
        say("  To take it back: ", (f"riffd undo {result['id']}", "cyan"))
