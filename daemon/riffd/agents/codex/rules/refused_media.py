"""The conversation ends in the API's error for an image or a document, or for too many of them.

The client sends them with every prompt, so each is refused. Limits change and valid files get refused too, so only
that error counts. The fix puts a note in place of those that the error points to. If the error gives no reason and the
request is mostly media, the largest and oldest go until half of their bytes are left. The archive keeps them all.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.rules._refused_request import refused_request
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refused.media import MEDIA_OR_BARE_ERROR, refused_media


def find(conversation: Conversation) -> Iterator[Finding]:
    return refused_media(refused_request(conversation))


RULE = Rule(
    "codex-refused-media",
    230,
    find,
    (Severity.BLOCKS_RESUME,),
    "Replace it with a note",
    (Risk.DISCARDS_CONTENT,),
    cures=MEDIA_OR_BARE_ERROR,
)
