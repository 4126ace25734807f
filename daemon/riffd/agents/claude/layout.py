"""Which files in the watched folders are transcripts, and which belong to one."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from riffd.text import unicode_forms
from riffd.transcript.agent import Kind
from riffd.transcript.summary import NO_SUMMARY, Summary

_MAX_SLUG = 200
_SIDE_FOLDERS = ("/subagents/", "/tool-results/")
_SET_ASIDE = re.compile(r"(.+?)(\.orphaned-.*\.jsonl|\.jsonl\.superseded-.*)", re.DOTALL)


def client_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def kind_of(path: str) -> Kind | None:
    name = os.path.basename(path)
    if _SET_ASIDE.fullmatch(name):
        return Kind.SIDE_FILE
    in_side_folder = owner_of(path) is not None
    if name.endswith(".jsonl") and not (in_side_folder and "/tool-results/" in path[-len(name) - 14 :]):
        return Kind.TRANSCRIPT
    return Kind.SIDE_FILE if in_side_folder else None


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    folder, name = os.path.split(path)
    if match := _SET_ASIDE.fullmatch(name):
        return os.path.join(folder, f"{match[1]}.jsonl")
    position = max(path.rfind(side) for side in _SIDE_FOLDERS)
    # Workflow agents are the deepest: subagents/workflows/<run>/<file>.
    is_side = position > 0 and (path.count("/", position) == 2 or path.startswith("/subagents/workflows/", position))
    if not is_side and summary.is_subagent and summary.session_id and "/" not in summary.session_id:
        return os.path.join(folder, f"{summary.session_id.replace(chr(0), '')}.jsonl")  # As client 2.0 has it.
    return f"{path[:position]}.jsonl" if is_side else None


def has_subagents(path: str) -> bool:
    try:
        return bool(os.listdir(f"{path.removesuffix('.jsonl')}/subagents"))
    except OSError:
        return False


def project_slug(directory: str) -> str:
    """The name of the folder in which the client keeps a working directory's sessions."""
    if len(slug := _dashed(directory)) <= _MAX_SLUG:
        return slug
    code, digits = 0, ""
    for (unit,) in struct.iter_unpack("<H", directory.encode("utf-16-le", "surrogatepass")):
        code = (code * 31 + unit) % 2**32
    code = min(code, 2**32 - code)  # The size of a signed hash, in base 36.
    while code or not digits:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{slug[:_MAX_SLUG]}-{digits}"


def may_be_project_of(name: str, directory: str) -> bool:
    """Whether a project folder may be this directory's, whichever hash and Unicode form the client uses."""
    return any(_dashed(form)[:_MAX_SLUG] == name[:_MAX_SLUG] for form in unicode_forms(directory))


def project_patterns(directory: str) -> Iterator[str]:
    """With its subfolders and worktrees."""
    for wildcard in (r"([*?])", r"([*?]|\[[^]]+\])"):
        slug = "".join(part if index % 2 else _dashed(part) for index, part in enumerate(re.split(wildcard, directory)))
        yield from (f"*/{slug}/*", f"*/{slug}-*/*", f"*/{slug[:_MAX_SLUG]}-*/*")


def _dashed(text: str) -> str:
    """The client counts in UTF-16, where an emoji is two characters."""
    return re.sub(r"[^a-zA-Z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", text)
