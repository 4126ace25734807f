"""The conversation ends in the API's error for an image or a PDF.

The block is sent with every later request, so each is refused, `/compact` included. Limits change and valid files
get refused too, so only that error counts. The fix puts a note in place of the blocks that the error points to.
Their bytes stay in the archive.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import Edit, ReorderBlocks, ReplaceItem, SetValue
from riffd.agents.claude.rules._logged_error import Located, LoggedError, logged
from riffd.agents.claude.rules._placing import could_give_title
from riffd.text import counted
from riffd.transcript.issues import Finding, Risk, Rule, Severity

_IMAGE = (
    r"\.image\b|image (exceeds|dimensions|does not|was too large|cannot be)|process image|image in the conversation"
)
_PDF = r"\.(pdf|document)\.source|\bPDF\b"
_TOO_MUCH = r"request[ _]too[ _]large|exceeds the maximum (allowed number of bytes|size)|too much media"
_ERROR = re.compile(f"{_IMAGE}|{_PDF}|{_TOO_MUCH}", re.IGNORECASE)
_SIZE_LIMIT = re.compile(r"bytes > (\d+) bytes")


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged(conversation, _ERROR)) is None:
        return
    kinds = [kind for kind, sign in (("image", _IMAGE), ("document", _PDF)) if re.search(sign, error.text, re.I)]
    media = error.blocks(lambda block: block.get("type") in (kinds or ("image", "document")))
    if refused := _refused(error, [each for each in media if isinstance(each.path[-1], int)]):
        yield error.finding(
            refused[0].node.line,
            f"The API refused an image or a PDF (the error is on line {error.node.line}).",
            f"put a note in place of {counted(len(refused), 'block')}",
            _replace(conversation, refused),
            Risk.DISCARDS_CONTENT,
        )


def _refused(error: LoggedError, media: list[Located]) -> list[Located]:
    """The best evidence first: the size limit, the position, then what the API has never yet accepted."""
    limit = _SIZE_LIMIT.search(error.text)
    oversized = [each for each in media if limit and each.size > int(limit[1])]
    conversation = error.conversation
    answered = max((i for i, node in enumerate(conversation.nodes) if node.is_from_model), default=-1)
    untried = [each for each in media if conversation.positions[each.node.uuid] > answered]
    largest = sorted(media, key=lambda each: each.size)[-1:]
    return oversized or error.named(untried) or error.named(media) or untried or largest


def _replace(conversation: Conversation, refused: list[Located]) -> Iterator[Edit]:
    """A note must not become the session's title, so in the first prompt it goes behind the user's own words."""
    orders: dict[str, list[int]] = {}
    for each in refused:
        node, path = each.node, each.path
        if node.is_prompt and path[:-1] == content.CONTENT and could_give_title(conversation, node):
            if node.uuid not in orders:
                is_text = [block.get("type") == "text" for block in content.blocks(conversation.read(node))]
                order = orders[node.uuid] = sorted(range(len(is_text)), key=is_text.__getitem__, reverse=True)
                yield ReorderBlocks(node, tuple(order)) if any(is_text) else SetValue(node, ("isMeta",), True)
            path = (*content.CONTENT, orders[node.uuid].index(int(path[-1])))
        yield ReplaceItem(node, path, (_note(each),))


def _note(media: Located) -> object:
    return content.text_block(f"[riffd: the API refused the {media.type} that was here, so it was removed.]")


RULE = Rule("refused-media", 120, find, (Severity.BLOCKS_RESUME,), "Put a note in its place", (Risk.DISCARDS_CONTENT,))
