"""Reads and writes Codex's rollouts as neutral conversations."""

from riffd.agents.codex.conversion import reader, tools, writer
from riffd.transcript.conversation import Converter


class CodexConverter(Converter):
    takes_text_input = True
    read = staticmethod(reader.read)
    final_errors = staticmethod(reader.final_errors)
    write = staticmethod(writer.write)
    operation_of = staticmethod(tools.operation_of)
    call_for = staticmethod(tools.call_for)
