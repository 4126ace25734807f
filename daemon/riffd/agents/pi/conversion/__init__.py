"""Reads and writes pi's sessions as neutral conversations."""

from typing import Any

from riffd.agents.pi.conversion import reader, writer
from riffd.transcript.conversation import Converter
from riffd.transcript.tool_mapping import NativeTool, Operation, OperationKind
from riffd.transcript.values import value_at

_REPLACEMENT = ("oldText", "newText")


class PiConverter(Converter):
    tools = (
        NativeTool(OperationKind.SHELL, "bash", {"command": "command", "description": "description"}, ("timeout",)),
        NativeTool(OperationKind.READ, "read", {"path": "path", "offset": "first_line", "limit": "line_count"}),
        NativeTool(OperationKind.WRITE, "write", {"path": "path", "content": "content"}),
        NativeTool(OperationKind.EDIT, "edit", {"path": "path", "oldText": "old", "newText": "new"}),
        NativeTool(
            OperationKind.GREP,
            "grep",
            {
                "pattern": "pattern",
                "path": "path",
                "glob": "glob",
                "ignoreCase": "ignore_case",
                "context": "context_lines",
            },
            ("limit",),
        ),
        NativeTool(OperationKind.GLOB, "find", {"pattern": "glob", "path": "path"}, ("limit",)),
    )
    read = staticmethod(reader.read)
    final_errors = staticmethod(reader.final_errors)
    write = staticmethod(writer.write)

    def operation_of(self, name: str, arguments: Any) -> Operation | None:
        """`edit` takes a list of replacements. Only a list of one has a counterpart."""
        match value_at(arguments, "edits"):
            case [dict(only)] if name == "edit":
                arguments = {**arguments, "edits": None, **only}
        return super().operation_of(name, arguments)

    def call_for(self, operation: Operation, project: str) -> tuple[str, Any] | None:
        if (call := super().call_for(operation, project)) and operation.kind is OperationKind.EDIT:
            call[1]["edits"] = [{key: call[1].pop(key) for key in _REPLACEMENT}]
        return call
