"""The conversation ends in the API's error for an image or a PDF.

The block is sent with every later request, so each is refused, `/compact` included. Limits change and valid files
get refused too, so only that error counts. The fix puts a note in place of the blocks that the error points to.
Their bytes stay in the archive.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.rules._logged_error import LocatedBlock, LoggedError, logged_error
from riffd.agents.claude.rules._result_placement import replace_with_notes
from riffd.base.text import counted
from riffd.transcript.images import ImageHeader, image_header
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refused.media import DOCUMENT_ERROR, IMAGE_ERROR, MEDIA_ERROR, exceeds_stated_limit, note_for
from riffd.transcript.values import string_at


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, MEDIA_ERROR)) is None:
        return
    kinds = [kind for kind, sign in (("image", IMAGE_ERROR), ("document", DOCUMENT_ERROR)) if sign.search(error.text)]
    media = error.blocks(lambda block: block.get("type") in (kinds or ("image", "document")))
    if refused := _refused(error, [each for each in media if isinstance(each.path[-1], int)]):
        yield error.finding(
            refused[0].node.line,
            f"The API refused an image or a PDF (the error is on line {error.node.line}).",
            f"put a note in place of {counted(len(refused), 'block')}",
            replace_with_notes(conversation, ((each.node, each.path, note_for(each.type)) for each in refused)),
            Risk.DISCARDS_CONTENT,
        )


def _refused(error: LoggedError, media: list[LocatedBlock]) -> list[LocatedBlock]:
    """Choose the blocks by the best evidence available.

    The order is the stated limit, the reported position, the blocks that the API has never accepted, and the largest.
    """
    oversized = [each for each in media if exceeds_stated_limit(error.text, each.size, _header(error, each))]
    conversation = error.conversation
    answered = max((i for i, node in enumerate(conversation.nodes) if node.is_from_model), default=-1)
    untried = [each for each in media if conversation.positions[each.node.uuid] > answered]
    largest = sorted(media, key=lambda each: each.size)[-1:]
    return oversized or error.at_reported_position(untried) or error.at_reported_position(media) or untried or largest


def _header(error: LoggedError, media: LocatedBlock) -> ImageHeader | None:
    return image_header(string_at(error.block(media), "source", "data") or "")


RULE = Rule(
    "refused-media",
    120,
    find,
    (Severity.BLOCKS_RESUME,),
    "Replace it with a note",
    (Risk.DISCARDS_CONTENT,),
    cures=MEDIA_ERROR,
)
