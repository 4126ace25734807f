"""`riffd mcp`, the command that an agent starts."""

import os
import sys
from importlib.util import find_spec

import click

from riffd.api import output
from riffd.base import paths
from riffd.base.errors import RiffdError


@click.command()
@click.option("--project", metavar="DIR", help="Show this folder's sessions.  [default: the working folder]")
@click.option("--all-projects", is_flag=True, help="Show the sessions of every project.")
def mcp(project: str | None, all_projects: bool) -> None:
    """Let an agent search and read past sessions, over MCP.

    This is a read-only MCP server on stdio, which the agent starts: `claude mcp add -s user riffd -- riffd mcp`.
    """
    if project is not None and (all_projects or not project):
        raise click.UsageError("give either a folder with --project, or --all-projects")
    if find_spec("mcp") is None:
        raise RiffdError("`riffd mcp` needs the extra `mcp`; in riffd's checkout, run `uv tool install '.[mcp]'`")
    from riffd.mcp.server import serve

    folder = os.path.realpath(os.path.expanduser(project or output.working_folder()))
    refusal = None
    if not (project or all_projects) and paths.is_below(paths.home(), folder):
        # The server refuses each call and does not exit, since the agent would report an exit at every start.
        refusal = (
            f"{folder} holds every project; start the agent in one, or `riffd mcp` with --project or --all-projects"
        )
    if sys.stdin.isatty():
        output.say("Waiting for an MCP client on stdin; `riffd mcp --help` says how to add it to one.", stderr=True)
    serve("" if all_projects else folder, refusal)
