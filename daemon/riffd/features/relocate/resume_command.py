"""`riffd resume`: restores, moves and repairs a session as needed, and then execs its client.

It prints to stderr, so that stdout belongs to the client alone.
"""

import os
import shlex
import shutil
import signal
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import click

from riffd.api import completion, output
from riffd.api.feature import Part
from riffd.api.output import short_path, short_session
from riffd.base.errors import RiffdError
from riffd.base.text import counted, printable, with_session
from riffd.features.convert.commands import max_tokens_option, show_conversion
from riffd.features.convert.requests import DEFAULT_TOKENS, ConvertRequest
from riffd.features.relocate.requests import MoveRequest, NoteCloneRequest, RestoreRequest, SessionLocationRequest
from riffd.features.repair.check_commands import say_other_agents
from riffd.features.repair.requests import CopyRequest, ExplainRequest, FixRequest, FixResult

if TYPE_CHECKING:
    from riffd.features.relocate.requests import OpenElsewhere, SessionLocation
    from riffd.features.repair.requests import FullExplanation

CLIENT_ARGUMENTS = "riffd.client_arguments"
_ISSUES_SHOWN = 5


class WithClientArguments(click.Command):
    """Splits off the arguments after `--`. Otherwise Click would take the first of them for the session."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[CLIENT_ARGUMENTS] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGS]"]


@click.command(cls=WithClientArguments)
@click.argument("words", nargs=-1, metavar="[SESSION | WORDS]", shell_complete=completion.sessions)
@output.agent_name_option("--in", "in_agent", help="Resume a converted copy of it in this agent.")
@max_tokens_option
@click.option("--unsafe", is_flag=True, help="Apply fixes that have a cost, without asking.")
@click.option("--copy", is_flag=True, help="Resume a new session made from it, as for one that is open elsewhere.")
@click.option("--last-accepted", is_flag=True, help="After a refusal that has no fix, resume a copy from before it.")
@output.force_option
@output.agent_option
@click.pass_context
def resume(
    context: click.Context,
    words: tuple[str, ...],
    in_agent: str | None,
    max_tokens: int,
    unsafe: bool,
    copy: bool,
    last_accepted: bool,
    force: bool,
    agent: str | None,
) -> int:
    """Restore and repair a session as needed, and start its client.

    Without SESSION it is the latest of the current project. On a terminal, WORDS open the picker.
    ARGS go to the client.
    """
    from riffd.features.relocate.picker.choosing import session_to_resume

    if in_agent and last_accepted:
        raise click.UsageError("--in keeps every turn, so it cannot be combined with --last-accepted.")
    resumption = Resumption(output.working_folder(), force, max_tokens)
    choice = session_to_resume(words, agent, may_be_open=copy or force or bool(in_agent))
    in_agent, arguments = in_agent or choice.other_agent, context.meta[CLIENT_ARGUMENTS]
    return resumption.run(choice.session, in_agent, arguments, unsafe=unsafe, copy=copy, last_accepted=last_accepted)


def _say(*parts: Part) -> None:
    output.say(*parts, stderr=True)


def _confirm(question: str, *, default: bool = False) -> bool:
    """Asks a yes/no question on a terminal, and returns False elsewhere. Piped input is left for the client."""
    return _is_terminal() and click.confirm(printable(question), default=default, err=True)


def _is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def _choose_when_open_elsewhere(session: str, remote: "OpenElsewhere") -> Literal["session", "copy"] | None:
    """Without a terminal, the session itself is resumed only if the other machine seems to be asleep."""
    machine, seen = remote["machine"], output.duration(remote["seconds_since_seen"])
    _say((f"Session {session} is open on {machine}, which was last seen {seen} ago.", "yellow"))
    _say(f"Turns that {machine} has not sent yet, or that you type there later, are kept as a second session.")
    if _confirm("Continue the session here?", default=True) or (remote["is_silent"] and not _is_terminal()):
        return "session"
    if _confirm("Resume a copy of it, as a new session?"):
        return "copy"
    _say("Pass --force to continue the session here, or --copy to resume a copy.")
    return None


@dataclass
class Resumption:
    _cwd: str
    _force: bool = False
    _max_tokens: int = DEFAULT_TOKENS
    _is_free: bool = False
    """Whether it is certain that no client has this session open, whatever the liveness heuristics say."""

    def __post_init__(self) -> None:
        from riffd.storage.repositories import checkout_of

        if checkout_of(self._cwd) is not None:  # Other machines' sessions may be waiting for this clone.
            output.ask(NoteCloneRequest(cwd=self._cwd))

    def run(
        self,
        session: str,
        in_agent: str | None,
        arguments: list[str],
        *,
        unsafe: bool = False,
        copy: bool = False,
        last_accepted: bool = False,
    ) -> int:
        """Becomes the client, or returns the exit code 1 if the user has to decide something first."""
        self.find(session, may_be_unwatched=bool(in_agent))
        if in_agent:
            if not self.convert(in_agent):
                return 1
        elif self.restore() and self.ensure_not_open(copy) and self.follow_project():
            self.repair(unsafe, last_accepted)
        else:
            return 1
        return self.exec_client(arguments)

    def find(self, session: str, *, may_be_unwatched: bool = False) -> None:
        force = self._force or self._is_free
        self._location: SessionLocation = output.ask(
            SessionLocationRequest(cwd=self._cwd, session=session, force=force, may_be_unwatched=may_be_unwatched)
        )
        self._path = self._location["path"]

    def convert(self, agent: str) -> bool:
        """Returns False, and writes nothing, if the project's folder is unknown. The source stays where it is."""
        from riffd.agents import agent_named

        if shutil.which(program := agent_named(agent).program) is None:
            raise RiffdError(f"`{program}` is not on PATH. `riffd convert --to {agent}` writes the copy all the same")
        project = self._location["project"] and self._location["moved_to"]
        if self._location["project_is_gone"] and (project := self._new_project(is_for_copy=True)) is None:
            return False
        copy = output.ask(
            ConvertRequest(cwd=self._cwd, session=self._path, to=agent, project=project, max_tokens=self._max_tokens)
        )
        show_conversion(copy, stderr=True)
        self._is_free = True
        self.find(copy["path"] or self._path, may_be_unwatched=True)
        return True

    def restore(self) -> bool:
        """Returns False, and writes nothing, if the session is in the archive and its project's folder is unknown."""
        if side := self._location["other_side"]:
            whose = f"The version from {side['machine']}" if side["machine"] else "This machine's version"
            _say(f"This session has diverged. {whose} is ", (f"riffd resume {side['session']}", "cyan"))
        if not self._location["archive_only"]:
            return True
        new = self._new_project() if self._location["project_is_gone"] else ""
        if new is None:
            return False
        to, force = new if new and self._location["is_foreign"] else None, os.path.lexists(self._path)
        restored = output.ask(RestoreRequest(cwd=self._cwd, session=self._path, force=force, to=to))
        _say(("Restored ", "bold green"), f"{short_path(restored['path'])} from the archive.")
        self.find(restored["path"])
        self._location["moved_to"] = new or self._location["moved_to"]
        return True

    def _new_project(self, *, is_for_copy: bool = False) -> str | None:
        """Returns the folder that replaces the project's missing one. If riffd does not know it, it asks."""
        old, clones, name = self._location["project"] or "", self._location["clones"], short_session(self._path)
        if new := self._location["moved_to"]:
            return new
        is_foreign = self._location["is_foreign"]
        _say((f"Its project's folder is {'not on this machine' if is_foreign else 'gone'}: {old}", "yellow"))
        if clones:
            _say(f"This machine has {len(clones)} clones of its repository.")
            if not (new := next((each for each in clones if _confirm(f"Continue in {each}?")), None)):
                _say("Run one of these:")
                for each in clones:
                    _say((f"  cd {shlex.quote(each)} && riffd resume {shlex.quote(name)}", "cyan"))
            return new
        action = "Restore it" if is_foreign else "Move that project's sessions"
        if _confirm(f"{'Write the copy' if is_for_copy else action} to {self._cwd}, and go on here?"):
            return self._cwd
        if is_foreign:
            _say("Resume it in a clone of its repository, or run ", (f"riffd restore {name} --to DIR", "cyan"))
        else:
            _say("To say where it is now: ", (f"riffd move {shlex.quote(old)} NEW", "cyan"))
        return None

    def ensure_not_open(self, copy: bool) -> bool:
        """Returns whether it is safe to resume, and offers a copy of a session that is open elsewhere.

        With two clients on one session, the turns of one of them are lost.
        """
        held, is_sure = self._location["held"], self._location["surely_held"]
        if (remote := self._location["elsewhere"]) and not copy:
            if (choice := _choose_when_open_elsewhere(short_session(self._path), remote)) is None:
                return False
            self._is_free, copy = True, choice == "copy"
        elif held and not copy:
            _say((f"Session {short_session(self._path)} {'is' if is_sure else 'may be'} open: {held}.", "yellow"))
            if not is_sure and _confirm("Is that client at work on another session?"):
                self._is_free = True
            elif not (copy := _confirm("Resume a copy of it, as a new session?", default=True)):
                otherwise = "" if is_sure else " If that is another session, pass --force."
                _say(f"Quit that client first, or pass --copy to resume a copy.{otherwise}")
                return False
        if copy:
            self._copy()
        return True

    def _copy(self, **options: bool) -> None:
        (copy,) = output.ask(CopyRequest(cwd=self._cwd, targets=[self._path], **options))["copies"]
        repaired = f", with {', '.join(copy['rules'])} repaired" if copy["rules"] else ""
        _say(("Copied ", "bold green"), f"{short_session(self._path)} to session {copy['session']}{repaired}.")
        self._is_free = True
        self.find(copy["path"] or self._path)

    def follow_project(self) -> bool:
        old = self._location["project"] or ""
        if not self._location["project_is_gone"]:
            return True
        if (new := self._new_project()) is None:
            return False
        moved = output.ask(MoveRequest(cwd=self._cwd, old=old, new=new, force=self._force))
        if moved["id"]:
            _say(("Moved ", "bold green"), f"{counted(len(moved['moved']), 'session')} from {old} to {moved['new']}.")
            _say("  To take it back: ", (f"riffd undo {moved['id']}", "cyan"))
        if left := next((each for each in moved["skipped"] if each["path"] == self._path), None):
            raise RiffdError(f"it cannot follow its project to {moved['new']}: {left['reason']}")
        self.find(next((each["to"] for each in moved["moved"] if each["from"] == self._path), self._path))
        self._location["project"] = moved["new"]
        return True

    def repair(self, unsafe: bool, last_accepted: bool) -> None:
        state = self._explain()
        # An unfinished last turn is not reported as an issue while the session seems live.
        if state["live"] or any(issue["fix"] == "safe" for issue in state["issues"]):
            state = self._fix(keep_undone=True)
        costly = [issue for issue in state["issues"] if issue["fix"] == "unsafe" and issue["severity"] != "minor"]
        _show_issues(state)
        if costly and "costs" in (forecast := state["after_unsafe_fix"] or {}):
            for issue in costly[:_ISSUES_SHOWN]:
                _say(f"The fix for line {issue['line']}: {issue['fix_summary']}.")
            for cost in forecast["costs"]:
                _say((f"The cost: {cost}.", "yellow"))
            if unsafe or _confirm("Apply it? `riffd undo` takes it back."):
                _show_issues(state := self._fix(unsafe=True))
            else:
                _say("Going on without it. --unsafe applies it.")
        say_other_agents(state, stderr=True)
        if not last_accepted and self._offer_conversion(state):
            return
        if line := state["last_accepted_line"]:
            if last_accepted or _confirm(f"Resume a copy that ends at line {line}, the last that the API accepted?"):
                self._copy(last_accepted=True)
            else:
                _say("The API may refuse it again. --last-accepted resumes a copy that ends before the refusal.")
        elif not (state["messages_total"] or state["is_obsolete"]):
            raise RiffdError(f"{self._path} holds no conversation, and the archive has none of it")

    def _offer_conversion(self, state: "FullExplanation") -> bool:
        """Returns whether the user chose a converted copy in place of a session that is still blocked."""
        if not (state["is_obsolete"] or any(issue["severity"] == "blocks_resume" for issue in state["issues"])):
            return False
        if _confirm("Resume a plain copy, which keeps the prompts and replies? This session stays as it is."):
            return self.convert(state["agent"])
        command = shlex.join(["riffd", "resume", state["session"], "--in", state["agent"]])
        _say("If it does not resume, a plain copy keeps its prompts and replies: ", (command, "cyan"))
        return False

    def _explain(self) -> "FullExplanation":
        state: FullExplanation = output.ask(ExplainRequest(cwd=self._cwd, session=self._path))
        return state

    def _fix(self, **options: Any) -> "FullExplanation":
        fixed: FixResult = output.ask(
            FixRequest(cwd=self._cwd, targets=[self._path], force=self._force or self._is_free, **options)
        )
        for repair in fixed["repairs"]:
            back = f", and {counted(repair['messages_back'], 'message')} came back" if repair["messages_back"] else ""
            _say(("Repaired ", "bold green"), f"{', '.join(repair['rules'])}{back}.")
            _say("  To take it back: ", (f"riffd undo {repair['id']}", "cyan"))
        if live := next((each for each in fixed["skipped"] if each["live"]), None):
            raise RiffdError(f"{self._path} was not repaired, as {live['reason']}")
        state = self._explain()
        if not fixed["repairs"] and any(issue["fix"] == "safe" for issue in state["issues"]):
            for skipped in fixed["skipped"]:
                _say((f"It was not repaired: {skipped['reason']}.", "yellow"))
        return state

    def exec_client(self, arguments: list[str]) -> NoReturn:
        project, command = self._location["project"], [*self._location["client"], *arguments]
        if (program := shutil.which(command[0])) is None:
            by_hand = (f"cd {shlex.quote(project)} && " if project else "") + shlex.join(command)
            raise RiffdError(f"`{command[0]}` is not on PATH. The session is ready; start it with: {by_hand}")
        title = self._location["title"] or "Untitled session"
        _say(("Resuming ", "bold green"), title, (f"  {short_session(self._path)}", "dim"))
        program = os.path.abspath(program)
        if project is not None and os.path.isabs(project):
            os.chdir(project)
            os.environ["PWD"] = project
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the client would inherit that.
            signal.signal(number, signal.SIG_DFL)
        sys.stderr.flush()
        os.execv(program, command)


def _show_issues(state: "FullExplanation") -> None:
    harmful = [issue for issue in state["issues"] if issue["severity"] != "minor"]
    session = shlex.quote(state["session"])
    for issue in harmful[:_ISSUES_SHOWN]:
        _say(f"line {issue['line']}: ", (issue["rule"], "bold"), f": {with_session(issue['message'], session)}")
    if len(harmful) > _ISSUES_SHOWN:
        _say(f"and {len(harmful) - _ISSUES_SHOWN:,} more; `riffd explain {session}` lists them")
