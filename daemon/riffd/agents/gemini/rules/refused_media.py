"""The conversation ends in the API's error for an image or a document, or for too many of them.

The client sends them with every prompt, so each is refused. Limits change and valid files get refused too, so only
that error counts. The fix puts a note in place of those that the error points to. If the error gives no reason and the
request is mostly media, the largest and oldest go until half of their bytes are left. The archive keeps them all.

Outside a terminal the client logs no error, and only takes the prompt back. That counts if the model has never
responded to an image whose data is not valid.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.rules._refused_request import GeminiRequest, refused_request
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refusals import Refusal
from riffd.transcript.refused.media import MEDIA_OR_BARE_ERROR, is_broken, notes_for, refused_media


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.log.errors:
        yield from refused_media(refused_request(conversation))
    elif conversation.log.failed_prompts:
        request = GeminiRequest(conversation, Refusal(conversation.log.lines, "", is_cured=False))
        if broken := [part for part in request.parts if part.holder.is_untried and is_broken(part)]:
            message = "An image's data is not valid, and every request has failed since it was added."
            summary = f"put a note in place of {counted(len(broken), 'block')}"
            yield request.finding(broken[0].holder.line, message, summary, notes_for(broken))


RULE = Rule(
    "gemini-refused-media",
    230,
    find,
    (Severity.BLOCKS_RESUME,),
    "Replace it with a note",
    (Risk.DISCARDS_CONTENT,),
    cures=MEDIA_OR_BARE_ERROR,
)
