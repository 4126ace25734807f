"""Reads and writes Claude Code's transcripts as neutral conversations."""

from riffd.agents.claude.conversion import reader, tools, writer
from riffd.transcript.conversation import IMAGE_TYPES, PDF, Converter

_FOREIGN = "mcp__converted__"
"""The client's screen hides a call to a tool that it does not know, unless the name is that of an MCP tool."""


class ClaudeConverter(Converter):
    tools = tools.TOOLS
    media_types = IMAGE_TYPES | {PDF}
    read = staticmethod(reader.read)
    final_errors = staticmethod(reader.final_errors)
    write = staticmethod(writer.write)

    def foreign_name(self, name: str) -> str:
        return name if name.startswith("mcp__") else _FOREIGN + name

    def own_name(self, name: str) -> str:
        return name.removeprefix(_FOREIGN)
