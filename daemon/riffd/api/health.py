"""The three answers with which `riffd status` and the dashboard's overview both begin."""

from typing import Literal, NamedTuple

from riffd.api.results import Status
from riffd.base.text import counted, size_in_words


class Answer(NamedTuple):
    question: str
    verdict: str
    """The start of the sentence, which is shown in the colour of `tone`."""
    rest: str
    tone: Literal["good", "warn", ""] = ""
    """Only what a running daemon knows to be true is good."""


def answers(status: Status) -> list[Answer]:
    return [_safety(status), _repaired(status), _needs(status)]


def sessions_and_subagents(transcripts: int, subagents: int) -> str:
    """Count sessions and subagents separately, as `riffd sessions` and the dashboard do."""
    return counted(transcripts - subagents, "session") + f" and {counted(subagents, 'subagent')}" * bool(subagents)


def _safety(status: Status) -> Answer:
    known, backlog = sessions_and_subagents(status["sessions"], status["subagents"]), status["backlog_bytes"]
    if files := _files_to_check(status):
        return Answer("Safe", "Not yet", f": {known} archived, and {counted(files, 'file')} to go.", "warn")
    if backlog and not status["running"]:
        since = f"{known} archived, but {size_in_words(backlog)} more waits for riffd to run."
        first = f"{size_in_words(backlog)} of transcripts wait for a first start. `riffd scan` checks them now."
        return Answer("Safe", "Not yet", f": {since if status['sessions'] else first}", "warn")
    if any(finding["severity"] == "error" for finding in status["findings"]):
        return Answer("Safe", "In doubt", f": {known} archived, but see the errors below.", "warn")
    if not status["sessions"]:
        nothing = "Looking for transcripts." if backlog else "There is no transcript in the watched folders yet."
        return Answer("Safe", "", nothing)
    kept = sessions_and_subagents(status["sessions_archive_only"], status["subagents_archive_only"])
    archived = f": {known} checked and archived" + f", {kept} only in the archive" * bool(
        status["sessions_archive_only"]
    )
    if any(finding["kind"] == "secrets" for finding in status["findings"]):
        return Answer("Safe", "In part", f"{archived}, but secrets have leaked.", "warn")
    return (
        Answer("Safe", "Yes", f"{archived}.", "good") if status["running"] else Answer("Safe", "So far", f"{archived}.")
    )


def _files_to_check(status: Status) -> int:
    return stage["files_left"] if (stage := status["stage"]) and stage["name"] == "checking" else 0


def _repaired(status: Status) -> Answer:
    if not (repaired := status["repaired"])["count"]:
        is_observing = status["mode"] == "observe"
        return Answer("Repaired", "Nothing", ", since observe mode edits no transcript." if is_observing else " yet.")
    back = f" brought back {counted(repaired['messages_back'], 'message')}" * bool(repaired["messages_back"])
    undone = f"; {repaired['undone']:,} undone" * bool(repaired["undone"])
    return Answer("Repaired", counted(repaired["count"], "repair"), f"{back}{undone}. `riffd repairs` has the details.")


def _needs(status: Status) -> Answer:
    needs = [counted(sessions, "damaged session")] if (sessions := status["sessions_by_fate"]["needs_you"]) else []
    if not status["running"] and (waiting := status["sessions_by_fate"]["will_be_repaired"]):
        needs.append(f"a start of riffd, to repair {counted(waiting, 'session')}")
    if others := sum(
        each["severity"] != "notice" and each["kind"] != "damaged_sessions" for each in status["findings"]
    ):
        needs.append(f"{counted(others, 'other problem' if needs else 'problem')}, listed below")
    if text := ", and ".join(needs):
        return Answer("Needs you", f"{text[0].upper()}{text[1:]}.", "", "warn")
    if _files_to_check(status) if status["running"] else status["backlog_bytes"]:
        return Answer("Needs you", "Nothing so far.", "")
    return Answer("Needs you", "Nothing.", "", "good" if status["running"] else "")
