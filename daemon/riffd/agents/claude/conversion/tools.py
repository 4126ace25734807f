"""Claude Code's tools that other agents have too. Its screen hides a call with any argument that is not listed."""

from riffd.transcript.tool_mapping import NativeTool, OperationKind

TOOLS = (
    NativeTool(OperationKind.SHELL, "Bash", {"command": "command", "description": "description"}, ("timeout",)),
    NativeTool(OperationKind.READ, "Read", {"file_path": "path", "offset": "first_line", "limit": "line_count"}),
    NativeTool(OperationKind.WRITE, "Write", {"file_path": "path", "content": "content"}),
    NativeTool(
        OperationKind.EDIT,
        "Edit",
        {"file_path": "path", "old_string": "old", "new_string": "new", "replace_all": "replace_all"},
    ),
    NativeTool(
        OperationKind.GREP,
        "Grep",
        {"pattern": "pattern", "path": "path", "glob": "glob", "-i": "ignore_case", "-C": "context_lines"},
        ("output_mode", "-n", "head_limit"),
    ),
    NativeTool(OperationKind.GLOB, "Glob", {"pattern": "glob", "path": "path"}),
)
