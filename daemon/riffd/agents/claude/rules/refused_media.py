"""The conversation ends in the API's error for an image or a PDF.

The block is sent with every later request, so each is refused, `/compact` included. Limits change and valid files
get refused too, so only that error counts. The fix puts a note in place of the blocks that the error points to.
Their bytes stay in the archive.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.rules._logged_error import LocatedBlock, LoggedError, logged_error
from riffd.agents.claude.rules._result_placement import replace_with_notes
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Risk, Rule, Severity

_IMAGE = (
    r"\.image\b|image (exceeds|dimensions|does not|was too large|cannot be)|process image|image in the conversation"
)
_PDF = r"\.(pdf|document)\.source|\bPDF\b"
_TOO_MUCH = r"request[ _]too[ _]large|exceeds the maximum (allowed number of bytes|size)|too much media"
_ERROR = re.compile(f"{_IMAGE}|{_PDF}|{_TOO_MUCH}", re.IGNORECASE)
_SIZE_LIMIT = re.compile(r"bytes > (\d+) bytes")


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None:
        return
    kinds = [kind for kind, sign in (("image", _IMAGE), ("document", _PDF)) if re.search(sign, error.text, re.I)]
    media = error.blocks(lambda block: block.get("type") in (kinds or ("image", "document")))
    if refused := _refused(error, [each for each in media if isinstance(each.path[-1], int)]):
        yield error.finding(
            refused[0].node.line,
            f"The API refused an image or a PDF (the error is on line {error.node.line}).",
            f"put a note in place of {counted(len(refused), 'block')}",
            replace_with_notes(conversation, ((each.node, each.path, _note(each)) for each in refused)),
            Risk.DISCARDS_CONTENT,
        )


def _refused(error: LoggedError, media: list[LocatedBlock]) -> list[LocatedBlock]:
    """Choose the blocks by the best evidence available.

    The order is the size limit, the reported position, the blocks that the API has never accepted, and the largest.
    """
    limit = _SIZE_LIMIT.search(error.text)
    oversized = [each for each in media if limit and each.size > int(limit[1])]
    conversation = error.conversation
    answered = max((i for i, node in enumerate(conversation.nodes) if node.is_from_model), default=-1)
    untried = [each for each in media if conversation.positions[each.node.uuid] > answered]
    largest = sorted(media, key=lambda each: each.size)[-1:]
    return oversized or error.at_reported_position(untried) or error.at_reported_position(media) or untried or largest


def _note(media: LocatedBlock) -> str:
    return f"[riffd: the API refused the {media.type} that was here, so it was removed.]"


RULE = Rule(
    "refused-media",
    120,
    find,
    (Severity.BLOCKS_RESUME,),
    "Put a note in its place",
    (Risk.DISCARDS_CONTENT,),
    cures=_ERROR,
)
