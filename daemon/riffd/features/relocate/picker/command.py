"""`riffd pick`."""

import click

from riffd.api import output
from riffd.features.relocate.resume_command import CLIENT_ARGUMENTS, Resumption, WithClientArguments


@click.command(cls=WithClientArguments)
@click.argument("words", nargs=-1)
@click.option("--all", "everywhere", is_flag=True, help="Open on all projects, and not on the current repository.")
@click.option("--print", "only_prints", is_flag=True, help="Print the chosen session's id, and resume nothing.")
@output.agent_option
@click.pass_context
def pick(context: click.Context, words: tuple[str, ...], everywhere: bool, only_prints: bool, agent: str | None) -> int:
    """Choose a session by its title or text, and resume it.

    It lists the sessions of all agents and machines, deleted ones included. ARGS go to the client.
    """
    from riffd.features.relocate.picker.choosing import choose

    choice = choose(" ".join(words), agent, everywhere=everywhere, only_prints=only_prints)
    return Resumption(output.working_folder()).run(choice.session, choice.other_agent, context.meta[CLIENT_ARGUMENTS])
