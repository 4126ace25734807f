"""Reads and writes Gemini CLI's sessions as neutral conversations."""

from typing import Any

from riffd.agents.gemini.conversion import reader, writer
from riffd.transcript.conversation import IMAGE_TYPES, PDF, Converter
from riffd.transcript.tool_mapping import NativeTool, Operation, OperationKind

_SEARCH = {"pattern": "pattern", "dir_path": "path", "path": "path", "include_pattern": "glob", "include": "glob"}


class GeminiConverter(Converter):
    tools = (
        NativeTool(
            OperationKind.SHELL,
            "run_shell_command",
            {"command": "command", "description": "description", "dir_path": "directory", "directory": "directory"},
        ),
        NativeTool(
            OperationKind.READ,
            "read_file",
            {"file_path": "path", "absolute_path": "path", "start_line": "first_line", "limit": "line_count"},
        ),
        NativeTool(OperationKind.WRITE, "write_file", {"file_path": "path", "content": "content"}),
        NativeTool(
            OperationKind.EDIT,
            "replace",
            {
                "file_path": "path",
                "old_string": "old",
                "new_string": "new",
                "allow_multiple": "replace_all",
                "instruction": "description",
            },
        ),
        NativeTool(OperationKind.GREP, "grep_search", {**_SEARCH, "context": "context_lines"}, ("total_max_matches",)),
        NativeTool(OperationKind.GREP, "search_file_content", _SEARCH),
        NativeTool(OperationKind.GLOB, "glob", {"pattern": "glob", "dir_path": "path", "path": "path"}),
    )
    media_types = IMAGE_TYPES - {"image/gif"} | {PDF}
    read = staticmethod(reader.read)
    final_errors = staticmethod(reader.final_errors)
    may_be_refused = staticmethod(reader.may_be_refused)
    write = staticmethod(writer.write)

    def operation_of(self, name: str, arguments: Any) -> Operation | None:
        """`read_file` names its last line. In older clients it has a count, and an offset that starts at zero."""
        if name == "read_file" and isinstance(arguments, dict):
            arguments = dict(arguments)
            if type(arguments.get("offset")) is int:
                arguments["start_line"] = arguments.pop("offset") + 1
            if type(arguments.get("end_line")) is int and type(first := arguments.get("start_line") or 1) is int:
                arguments["limit"] = arguments.pop("end_line") - first + 1
        return super().operation_of(name, arguments)

    def call_for(self, operation: Operation, project: str) -> tuple[str, Any] | None:
        # The client's search ignores case by default.
        parameters = {name: value for name, value in operation.parameters.items() if name != "ignore_case"}
        if (call := super().call_for(Operation(operation.kind, parameters), project)) and "limit" in call[1]:
            call[1]["end_line"] = call[1].get("start_line", 1) + call[1].pop("limit") - 1
        return call
