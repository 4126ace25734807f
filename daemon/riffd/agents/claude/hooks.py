"""What Claude Code sends to a hook, and what riffd answers."""

import os
from typing import Any

import msgspec
from msgspec import Struct

from riffd.agents.claude import hook_settings
from riffd.agents.claude.tools import SUBAGENT_TOOLS, edited_path, output_of_response, read_call
from riffd.transcript.client import Hooks, HookSettings
from riffd.transcript.lookups import HookEvent, HookMoment
from riffd.transcript.values import parse_encodable, serialise, string_at, value_at


class HookPayload(Struct, frozen=True):
    hook_event_name: str
    session_id: str
    transcript_path: str = ""
    cwd: str | None = None
    prompt_id: str | None = None
    agent_id: str | None = None
    source: str | None = None
    tool_name: str = ""
    tool_use_id: str | None = None
    tool_input: Any = None
    tool_response: Any = None


def read_payload(data: bytes) -> HookPayload | None:
    try:
        try:
            payload = msgspec.json.decode(data, type=HookPayload)
        except (msgspec.DecodeError, UnicodeDecodeError):
            payload = msgspec.convert(parse_encodable(data), HookPayload)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return None if "\0" in f"{payload.transcript_path}{payload.agent_id}" else payload


class ClaudeHooks(Hooks):
    def read(self, payload: bytes) -> HookEvent | None:
        if (sent := read_payload(payload)) is None:
            return None
        moment, tool, response = _moment_of(sent), sent.tool_name, sent.tool_response
        main = own = os.path.realpath(sent.transcript_path) if sent.transcript_path else ""
        if main and sent.agent_id:
            own = f"{main.removesuffix('.jsonl')}/subagents/agent-{os.path.basename(sent.agent_id)}.jsonl"
        lookup, has_run = read_call(tool, sent.tool_input, sent.cwd), moment is HookMoment.AFTER_CALL
        return HookEvent(
            moment,
            sent.session_id,
            main,
            own,
            sent.agent_id,
            # No client gives the main agent's calls an agent id. Clients that send a prompt id do give one to a
            # subagent's calls.
            bool(sent.prompt_id or (tool and sent.agent_id)),
            sent.tool_use_id,
            lookup,
            output_of_response(tool, response) if lookup and has_run else None,
            edited_path(tool, sent.tool_input, sent.cwd) if has_run else None,
            string_at(response, "agentId") if value_at(response, "status") != "completed" else None,
        )

    def advise(self, moment: HookMoment, text: str) -> str:
        """The reply has no `permissionDecision`, because "allow" would skip the user's own permission rules."""
        event = "PreToolUse" if moment is HookMoment.BEFORE_CALL else "PostToolUse"
        return serialise({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})

    def deny(self, text: str) -> str:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": text}
        return serialise({"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}})

    def tell_user(self, text: str) -> str:
        return serialise({"systemMessage": text})

    def set_command(self, command: str | None) -> HookSettings:
        return hook_settings.set_command(command)

    def installed_commands(self) -> set[str]:
        return hook_settings.installed_commands()


def _moment_of(sent: HookPayload) -> HookMoment | None:
    is_launch = sent.tool_name in SUBAGENT_TOOLS
    return {
        "PreToolUse": HookMoment.SUBAGENT_STARTING if is_launch else HookMoment.BEFORE_CALL,
        "PostToolUse": HookMoment.SUBAGENT_STARTED if is_launch else HookMoment.AFTER_CALL,
        "PreCompact": HookMoment.CONTEXT_LOST,
        "SessionStart": HookMoment.CONTEXT_LOST if sent.source in ("compact", "clear") else None,
        "SubagentStop": HookMoment.SUBAGENT_STOPPED,
        "Stop": HookMoment.TURN_ENDED,
        "UserPromptSubmit": HookMoment.PROMPT_SUBMITTED,
    }.get(sent.hook_event_name)
