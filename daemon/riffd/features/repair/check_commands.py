"""Commands that only read: scan, explain, rules."""

import gc
import shlex
from functools import partial
from typing import TYPE_CHECKING

import click

from riffd.api import completion, output
from riffd.api.output import JsonObject, json_option, say, short_path
from riffd.base.errors import RiffdError
from riffd.base.text import counted
from riffd.features.repair.requests import BranchView, ExplainRequest, LatestRequest

if TYPE_CHECKING:
    from riffd.features.repair.requests import FullExplanation
    from riffd.ingest.scanning import Scanned


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH|SESSION]...")
@output.agent_option
@json_option
def scan(paths: tuple[str, ...], agent: str | None, as_json: bool) -> int:
    """Check transcripts without changing anything. Exits 1 on issues.

    PATH is a transcript or a folder. Without one or a SESSION, the watched folders are checked.
    """
    gc.set_threshold(100_000)  # The imports and the checkers create many objects, and few cycles.
    from riffd.api.issue_view import issue_view
    from riffd.features.repair.scan import scan_places
    from riffd.ingest.named_files import places_named
    from riffd.storage.load_settings import load_settings

    settings = load_settings()
    named = places_named(paths, settings)
    places = named or [str(folder) for folder in settings.folders if folder.exists()]
    if not places:
        say(f"{settings.watch[0]} does not exist, so there is nothing to scan.", stderr=True)
    with output.progress("Scanning", None) as advance:
        scanned = scan_places(places, settings, advance, agent)
    skipped = [file for file in scanned if file.skipped is not None]

    def is_error(file: "Scanned") -> bool:
        return file.path in named or not file.is_foreign

    result: JsonObject = {
        "files": sum(file.skipped is None or bool(file.issues) for file in scanned),
        "issues": [issue_view(file.path, issue) for file in scanned for issue in file.issues],
        "skipped": [{"path": file.path, "reason": file.skipped, "error": is_error(file)} for file in skipped],
    }
    output.show(result, as_json, partial(_show_scan, places=places))
    return 2 if any(map(is_error, skipped)) else 1 if result["issues"] else 0


def _show_scan(result: JsonObject, places: list[str]) -> None:
    from riffd.transcript.issues import Risk

    issues = result["issues"]
    for issue in issues:
        output.show_issue(issue, f"{short_path(issue['path'])}:{issue['line']}")
    hazards = (Risk.UNKNOWN_FORMAT, Risk.OTHER_SESSION)
    for path, reason in {issue["path"]: issue["risk_summary"] for issue in issues if issue["risk"] in hazards}.items():
        say(f"{short_path(path)}: No fix is safe, because {reason}.")
    output.say_skipped(result["skipped"])
    if not issues:
        if result["files"] or not result["skipped"]:
            say(("No issues", "green"), f" in {counted(result['files'], 'transcript')}.")
        return
    safe, unsafe = (sum(issue["fix"] == safety for issue in issues) for safety in ("safe", "unsafe"))
    damaged = {issue["path"] for issue in issues}
    fix = shlex.join(["riffd", "fix", *(damaged if len(damaged) == 1 else places)])
    advice = (f" `{fix}` repairs {safe:,}." if safe else "") + (f" {unsafe:,} need `--unsafe`." if unsafe else "")
    say()
    where = f"{len(damaged):,} of {counted(result['files'], 'transcript')}"
    say((counted(len(issues), "issue"), "bold"), f" in {where}.{advice}")


@click.command()
@click.argument("session", required=False, shell_complete=completion.sessions)
@output.agent_option
@json_option
def explain(session: str | None, agent: str | None, as_json: bool) -> None:
    """Say why a session is stuck, and what would help.

    Without SESSION it is the latest of the current project.
    """
    cwd = output.working_folder()
    session = output.ask(LatestRequest(cwd=cwd, agent=agent)) if session is None else session
    output.show(output.ask(ExplainRequest(session=session, cwd=cwd)), as_json, _show_explanation)


def _show_explanation(result: "FullExplanation") -> None:
    say((f"Session {result['session']}", "bold"), f"  {result['title']}" if result["title"] else "")
    say((short_path(result["path"]), "dim"))
    say()
    if step := result["next_step"]:
        say(("Run: ", "bold"), (step["command"], "cyan"))
        for sentence in step["why"]:
            say(f"  {sentence}")
        say()
    say_other_agents(result)
    _show_loading(result)
    say()
    _show_problems(result)
    _show_branches(result["branches"])
    say()
    for note in result["notes"]:
        say(note)
    if result["on_disk"]:
        say(f"It is live: {result['live_reason']}." if result["live"] else "No client holds it.")
    if (version := result["fuller_version"]) and not (step and step["command"].startswith("riffd restore --version")):
        restore = f"riffd restore --version {version} --force {shlex.quote(result['path'])}"
        say(f"Version {version} in the archive holds more messages. To put it back: ", (restore, "dim"))
    if step and step["otherwise"]:
        say((f"If that does not suit: {step['otherwise']}", "dim"))


def say_other_agents(state: "FullExplanation", *, stderr: bool = False) -> None:
    """After a usage limit, this names the commands that continue the session in another installed agent."""
    from riffd.agents import other_installed_agents

    if state["hit_usage_limit"] and not state["is_subagent"] and (others := other_installed_agents(state["agent"])):
        say(("The last request hit a usage limit. To continue in another agent:", "yellow"), stderr=stderr)
        for agent in others:
            command = shlex.join(["riffd", "resume", state["session"], "--in", agent.name])
            say(f"  {agent.title}: ", (command, "cyan"), stderr=stderr)
        say(stderr=stderr)


def _show_loading(result: "FullExplanation") -> None:
    style = "bold yellow" if result["messages_lost"] else "bold"
    say(
        (f"A resume would load {result['messages_loaded']:,} of {counted(result['messages_total'], 'message')}.", style)
    )
    for number, fate in (
        (result["messages_lost"], "lost to damage"),
        (result["messages_compacted"], "summarised by a compaction"),
        (result["messages_on_other_branches"], "on other branches"),
    ):
        if number:
            say(f"  {number:,} {'is' if number == 1 else 'are'} {fate}.")
    if any(issue["severity"] == "blocks_resume" for issue in result["issues"]):
        say("  Depending on the client's version, the API may refuse it altogether.")
    elif not result["messages_lost"] and any(issue["rule"] == "broken-chain" for issue in result["issues"]):
        say("  The current client bridges the break, since its two sides are seconds apart. Older ones do not.")


def _show_problems(result: "FullExplanation") -> None:
    fate = "has moved" if result.get("move") else "is gone"
    outside_the_rules = {
        "Its file is gone, and only the archive holds it.": not result["on_disk"],
        "It is in an old format, which current clients do not load.": result["is_obsolete"],
        f"Its project's folder {fate}: {result['project']}": result["project_is_gone"],
    }
    problems = [problem for problem, holds in outside_the_rules.items() if holds]
    say(("What is wrong", "bold") if problems or result["issues"] else ("Nothing is wrong with it.", "green"))
    for problem in problems:
        say(f"  {problem}")
    for issue in result["issues"]:
        output.show_issue(issue, f"  line {issue['line']}")
        if issue["fix"]:
            say((f"    The fix: {issue['fix_summary']}.", "dim"))
    forecasts = filter(None, (result["after_fix"], result["after_unsafe_fix"]))
    for error in dict.fromkeys(forecast["error"] for forecast in forecasts if "error" in forecast):
        say(f"  riffd cannot repair it: {error}.")


def _show_branches(branches: list[BranchView]) -> None:
    if len(branches) < 2:
        return
    say()
    say(("Branches", "bold"))
    for branch in branches:
        stem = "" if branch["active"] else "└─ " if branch is branches[-1] else "├─ "
        origin = "a second client" if branch["concurrent"] else "a rewind or retry"
        kind = "what a resume loads" if branch["active"] else f"{origin}, from line {branch['forks_at_line']}"
        size = f"{counted(branch['messages'], 'message')} up to line {branch['last_line']}"
        say(
            f"  {stem}{branch['branch']}  {kind}: {size}  ",
            (f"“{branch['preview']}”" if branch["preview"] else "", "dim"),
        )
    if concurrent := [branch for branch in branches if branch["concurrent"]]:
        say("  To keep a branch as a session of its own:")
        for branch in [branches[0], *concurrent]:
            say((f"    {branch['copy']}", "cyan"))


@click.command()
@click.argument("name", required=False, shell_complete=completion.rules)
@output.agent_option
@json_option
def rules(name: str | None, agent: str | None, as_json: bool) -> None:
    """List the rules, or describe one."""
    from riffd.agents import AGENTS, all_rules

    agents = {rule: sorted(each.name for each in AGENTS if rule in each.format.rules) for rule in all_rules()}
    chosen = [rule for rule in agents if name in (None, rule.name) and agent in (None, *agents[rule])]
    if not chosen:
        raise RiffdError(f"there is no rule {name!r}; `riffd rules` lists them")
    views = [
        {
            "name": rule.name,
            "agents": agents[rule],
            "title": rule.title,
            "severities": [severity.value for severity in rule.severities],
            "fix": rule.fix,
            "unsafe_when": [risk.summary for risk in rule.risks],
            "documentation": rule.documentation,
        }
        for rule in chosen
    ]
    output.show({"rules": views}, as_json, _show_rule if name else _show_rules)


def _show_rules(result: JsonObject) -> None:
    rows = (
        [(rule["name"], "bold"), (rule["severities"][0], output.SEVERITY_STYLES[rule["severities"][0]]), rule["title"]]
        for rule in result["rules"]
    )
    output.table(["Rule", "Severity", "Finds"], rows, flexible=["Finds"])


def _show_rule(result: JsonObject) -> None:
    rule = result["rules"][0]
    say((rule["name"], "bold"), f" ({', '.join(rule['severities'])})")
    for line in ["", *rule["documentation"].splitlines(), "", f"Fix: {rule['fix'] or 'none; it is only reported'}."]:
        say(line)
    for risk in rule["unsafe_when"]:
        say(f"It is unsafe where {risk}.")
