"""The tool calls that mean the same in every agent, and their translation from and to an agent's own tools.

A translation must lose nothing, so it rejects any call that it does not fully understand. `actions.py` only describes a
call for a reader, and so accepts more.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from riffd.transcript.values import Json


class OperationKind(Enum):
    """The value is the operation's required parameters. `_TYPES` lists the optional ones too."""

    SHELL = ("command",)
    READ = ("path",)
    WRITE = ("path", "content")
    EDIT = ("path", "old", "new")
    GREP = ("pattern",)
    GLOB = ("glob",)


_TYPES: dict[str, type] = {
    **dict.fromkeys(("command", "directory", "description", "path", "content", "old", "new", "pattern", "glob"), str),
    **dict.fromkeys(("first_line", "line_count", "context_lines"), int),
    **dict.fromkeys(("replace_all", "ignore_case"), bool),
}


class Operation(NamedTuple):
    kind: OperationKind
    parameters: Json


class NativeTool(NamedTuple):
    kind: OperationKind
    name: str
    arguments: Mapping[str, str]
    """The neutral parameter for each of the tool's own arguments. Of two for one parameter, the first is written."""
    ignored: Collection[str] = ()
    """The arguments that do not change what the call does, such as a timeout."""


def operation_in(tools: Sequence[NativeTool], name: str, arguments: Any) -> Operation | None:
    """A call with an argument that the table does not know may mean something else, so it is not translated."""
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None or not isinstance(arguments, dict):
        return None
    parameters = {}
    for key, value in arguments.items():
        if value is None or value is False or key in tool.ignored:
            continue
        if key not in tool.arguments or type(value) is not _TYPES[tool.arguments[key]]:
            return None
        parameters[tool.arguments[key]] = value
    return Operation(tool.kind, parameters) if parameters.keys() >= set(tool.kind.value) else None


def native_call(tools: Sequence[NativeTool], operation: Operation, project: str) -> tuple[str, Json] | None:
    if (tool := next((tool for tool in tools if tool.kind is operation.kind), None)) is None:
        return None
    keys = {parameter: key for key, parameter in reversed(list(tool.arguments.items()))}
    parameters = dict(operation.parameters)
    if "directory" not in keys and (directory := parameters.pop("directory", "")) not in ("", ".", project):
        parameters["command"] = f"cd {shlex.quote(directory)} && {parameters['command']}"
    if "description" not in keys:
        parameters.pop("description", None)
    if not parameters.keys() <= keys.keys():
        return None
    return tool.name, {keys[parameter]: value for parameter, value in parameters.items()}
