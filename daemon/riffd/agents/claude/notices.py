"""Turns the tagged text that the client writes in the user's role into what its own screen shows."""

import re

from riffd.transcript.reading import Notice

_TAG = re.compile(r"\s*<([a-z_-]+)[ >]")
_LABELS = {
    "system-reminder": "Reminder",
    "task-notification": "Background task",
    "teammate-message": "Teammate",
    "local-command-caveat": "Note",
    "user-prompt-submit-hook": "Hook",
}
_OUTPUTS = ("bash-stdout", "bash-stderr", "local-command-stdout", "local-command-stderr")
_REJECTION = "The user doesn't want to proceed with this tool use."
_REASON = re.compile(r"(?:reason for the rejection|the user said):\s*")
_ANSWERS = "User has answered your questions: "
_ANSWER = re.compile(r'"([^"\n]*)"="([^"]*)"')


def notice_of(text: str) -> Notice | None:
    if text.startswith(_REJECTION):
        reason = _REASON.search(text)
        return Notice("Rejected", text[reason.end() :].strip() if reason else "", is_by_user=True)
    if text.startswith(_ANSWERS) and (answers := _ANSWER.findall(text)):
        return Notice("Answered", "\n".join(f"{question} → {answer}" for question, answer in answers), is_by_user=True)
    if (opening := _TAG.match(text)) is None:
        return None
    tag = opening[1]
    if tag.startswith("command-") and (name := _inside(text, "command-name")):
        return Notice("Command", f"{name} {_inside(text, 'command-args')}".strip(), is_by_user=True)
    if tag == "bash-input":
        return Notice("Command", f"! {_inside(text, tag)}", is_by_user=True)
    if tag in _OUTPUTS:
        return Notice("Output", "\n".join(filter(None, (_inside(text, each) for each in _OUTPUTS))))
    label = "Editor context" if tag.startswith("ide_") else _LABELS.get(tag)
    if label is None:
        return None
    if summary := tag == "task-notification" and _inside(text, "summary"):
        return Notice(label, f"{summary}\n\n{text}")
    is_one_element = text.count(f"</{tag}>") == 1 and text.rstrip().endswith(f"</{tag}>")
    return Notice(label, (is_one_element and _inside(text, tag)) or text)


def _inside(text: str, tag: str) -> str:
    content = text.partition(f"<{tag}>")[2]
    return (content.rpartition(f"</{tag}>")[0] if f"</{tag}>" in content else content).strip()
