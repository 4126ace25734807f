"""Chooses the one command with which `riffd explain` leads."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from riffd.api.results import IssueView
from riffd.base.text import counted
from riffd.features.repair.requests import FixForecast, FullExplanation, NextStep
from riffd.transcript.issues import Risk, Rule, Severity
from riffd.transcript.rules import emptied_transcript, shortened_transcript

_UNDO = "`riffd undo` takes it back"


class Target(NamedTuple):
    """How commands reach the session."""

    argument: str
    """The session's id or path, quoted for a shell."""
    is_watched: bool
    """Whether it is in a folder where its client finds it. `riffd resume` takes no other."""
    resumed_instead: str | None
    """The argument for the file that the client loads in place of this one, if there is such a file."""


def next_step(state: FullExplanation, target: Target, rules: Sequence[Rule]) -> NextStep | None:
    """Return None if no command would help, as for a subagent's transcript that has no fix."""
    if (step := _choose(state, target, rules)) is None:
        return None
    if state["project_is_gone"] and step["command"].startswith("riffd resume"):
        step["why"].append(
            "It also moves the project's sessions to the project's new folder."
            if state.get("move")
            else "Run it in the folder where the project is now, and it offers to move the sessions there."
        )
    if state["live"] and state["issues"] and not step["command"].endswith(f"--in {state['agent']}"):
        step["why"].append("Quit the client first, because riffd changes no session that is open.")
    return step


def _choose(state: FullExplanation, target: Target, rules: Sequence[Rule]) -> NextStep | None:
    issues, session, version = state["issues"], target.argument, state["fuller_version"]
    can_resume = (target.is_watched or not state["on_disk"]) and not state["is_subagent"]
    convert = f"riffd resume {session} --in {state['agent']}"
    if version and any(
        each["rule"] in (emptied_transcript.RULE.name, shortened_transcript.RULE.name) for each in issues
    ):
        return _step(
            f"riffd restore --version {version} --force {session}", "It puts the archive's fuller version back."
        )
    outside = {rule.name for rule in rules if rule.checks_external_state}
    if target.resumed_instead and any(each["rule"] in outside and not each["fix"] for each in issues):
        why = "It joins this file to the one that the client resumes, and starts the client."
        return _step(f"riffd resume --unsafe {target.resumed_instead}", why)
    if not state["is_subagent"] and (state["is_obsolete"] or _is_beyond_repair(state, outside)):
        why = "It starts the client on a plain copy of the conversation. This session stays as it is."
        accepted = state["last_accepted_line"] and f"riffd fix --copy --last-accepted {shlex.quote(state['path'])}"
        return _step(convert, why, otherwise=accepted or None)
    repair, starts = ("riffd resume", ", and starts the client") if can_resume else ("riffd fix", "")
    costly = [each for each in issues if each["fix"] == "unsafe" and each["severity"] != Severity.MINOR]
    # In a file that riffd does not fully know, the damage itself is in doubt.
    if _is_planned(unsafe := state["after_unsafe_fix"]) and any(e["risk"] != Risk.UNKNOWN_FORMAT for e in costly):
        otherwise = convert if can_resume and any(map(_blocks, costly)) else None
        return _step(f"{repair} --unsafe {session}", *_effects(unsafe, starts), otherwise=otherwise)
    otherwise = f"riffd fix --unsafe {session}" if _is_planned(unsafe) else None
    if _is_planned(safe := state["after_fix"]):
        return _step(f"{repair} {session}", *_effects(safe, starts), otherwise=otherwise)
    return _without_repair(state, session, can_resume, otherwise)


def _without_repair(state: FullExplanation, session: str, can_resume: bool, otherwise: str | None) -> NextStep | None:
    if not state["on_disk"] and can_resume:
        return _step(f"riffd resume {session}", "It restores the session from the archive, and starts the client.")
    if not state["on_disk"]:
        return _step(f"riffd restore {session}", "It brings the transcript back from the archive.")
    if state["project_is_gone"] and not state.get("move"):
        why = "Give the folder where the project is now as NEW. The project's sessions then move there."
        return _step(f"riffd move {shlex.quote(state['project'] or '')} NEW", why)
    if can_resume and (state["project_is_gone"] or any(map(_blocks, state["issues"]))):
        return _step(
            f"riffd resume {session}", "It makes the session ready, and starts the client.", otherwise=otherwise
        )
    if move := state.get("move"):
        return _step(move, "It moves the project's sessions to the project's new folder.")
    is_resumable = not state["is_subagent"] and state["messages_total"]
    return _step(state["resume"], "It resumes the session as it is.", otherwise=otherwise) if is_resumable else None


def _step(command: str, *why: str, otherwise: str | None = None) -> NextStep:
    return {"command": command, "why": list(why), "otherwise": otherwise}


def _blocks(issue: IssueView) -> bool:
    return issue["severity"] == Severity.BLOCKS_RESUME


def _is_planned(forecast: FixForecast | None) -> bool:
    return forecast is not None and "error" not in forecast


def _is_beyond_repair(state: FullExplanation, outside: set[str]) -> bool:
    """Whether the file holds something that blocks a resume, and that no repair removes."""
    forecasts = {"safe": state["after_fix"], "unsafe": state["after_unsafe_fix"]}
    blocking = (issue for issue in state["issues"] if _blocks(issue) and issue["rule"] not in outside)
    return bool(state["messages_total"]) and not all(_is_planned(forecasts.get(i["fix"] or "")) for i in blocking)


def _effects(forecast: FixForecast | None, starts: str) -> Iterator[str]:
    forecast = forecast or {}
    yield f"It repairs the session{starts}."
    if back := forecast.get("messages_back"):
        yield f"The repair brings back {counted(back, 'message')}."
    yield from (f"The cost: {cost}." for cost in forecast.get("costs", ()))
    yield f"{_UNDO}." if forecast.get("costs") else f"It discards nothing, and {_UNDO}."
