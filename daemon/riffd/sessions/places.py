"""Which files are transcripts and which belong to one, for any agent and among a sync tool's copies."""

from riffd.agents import agent_of
from riffd.errors import RiffdError
from riffd.transcript.agent import Kind
from riffd.transcript.summary import NO_SUMMARY, Summary
from riffd.watch.copies import trace


def kind_of(path: str, root: str = "") -> Kind | None:
    """`root` is a folder that the user chose: nothing in its own path makes a file a sync tool's."""
    root = root.rstrip("/")
    original, is_spare = trace(path[len(root) :])
    name = path.rpartition("/")[2]
    is_riffds = name.startswith(".") and "riffd-" in name
    kind = None if is_spare or is_riffds else agent_of(root + original).kind_of(root + original)
    # A conflict copy may hold turns that exist nowhere else, so it is archived with its session.
    return Kind.SIDE_FILE if kind and root + original != path else kind


def original_of(path: str) -> str | None:
    """The file that a sync tool's copy is a copy of. A trash folder keeps no tree, so there only the name is sure."""
    original = trace(path)[0]
    return None if original == path else original


def owner_of(path: str, summary: Summary = NO_SUMMARY) -> str | None:
    """The main transcript that a subagent's transcript, a side file or a conflict copy belongs to."""
    original, is_spare = trace(path)
    if is_spare or original == path:
        return agent_of(path).owner_of(path, summary)
    return agent_of(original).owner_of(original) or (original if kind_of(original) is Kind.TRANSCRIPT else None)


def session_id_of(path: str) -> str:
    return agent_of(path).session_id_of(path)


def check_name(path: str) -> None:
    """The journal, the archive and the database hold names as UTF-8."""
    if not path.isprintable() and path != path.encode(errors="replace").decode():
        raise RiffdError("its name is not UTF-8, so it is left alone")
