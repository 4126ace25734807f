"""Chooses the images and documents that an API error points to, and puts notes in their place."""

import re
from collections.abc import Iterator

from riffd.base.text import counted
from riffd.transcript.images import KNOWN_TYPES, ImageHeader
from riffd.transcript.issues import Finding
from riffd.transcript.refused.request import Change, Part, PartKind, RefusedRequest, largest_and_oldest

IMAGE_ERROR = re.compile(
    r"\.image\b|image (exceeds|dimensions|does not|was too large|cannot be|is not valid)|process (input )?image"
    r"|image in the conversation|\b(invalid|unsupported|valid) image\b|support images?\b",
    re.IGNORECASE,
)
DOCUMENT_ERROR = re.compile(r"\.(pdf|document)\.source|\bPDF\b|document has no pages", re.IGNORECASE)
_TOO_MUCH = re.compile(
    r"request[ _]too[ _]large|exceeds the maximum (allowed number of bytes|size)|too much media|too many images"
    r"|(payload|entity) too large|payload size exceeds",
    re.IGNORECASE,
)
MEDIA_ERROR = re.compile("|".join(each.pattern for each in (IMAGE_ERROR, DOCUMENT_ERROR, _TOO_MUCH)), re.IGNORECASE)
_NO_REASON = re.compile(r'Bad Request(\\*"|\W*\Z)|\(no body\)|contains an invalid argument')
MEDIA_OR_BARE_ERROR = re.compile(f"{MEDIA_ERROR.pattern}|{_NO_REASON.pattern}", re.IGNORECASE)

_BYTE_LIMIT = re.compile(r"bytes > (\d{1,12}) bytes")
_PIXEL_LIMIT = re.compile(r"\b(\d{3,5}) ?(?:pixels|px)\b")
_LEAST_THAT_IS_TOO_MUCH = 100_000


def refused_media(request: RefusedRequest | None) -> Iterator[Finding]:
    if request is None or not MEDIA_OR_BARE_ERROR.search(request.refusal.text):
        return
    if refused := _refused(request, [part for part in request.parts if part.kind is PartKind.MEDIA]):
        error = f"the error is on line {request.refusal.line}"
        is_named = IMAGE_ERROR.search(request.refusal.text) or DOCUMENT_ERROR.search(request.refusal.text)
        message = (
            f"The API refused an image or a document ({error})."
            if is_named or is_broken(refused[0])
            else f"The API refused a request that is mostly images or documents ({error})."
        )
        summary = f"put a note in place of {counted(len(refused), 'block')}"
        yield request.finding(min(part.holder.line for part in refused), message, summary, notes_for(refused))


def notes_for(media: list[Part]) -> list[Change]:
    return [(part, note_for("image" if part.media_type.startswith("image/") else "document")) for part in media]


def note_for(kind: str) -> str:
    return f"[riffd: the API refused the {kind} that was here, so it was removed.]"


def exceeds_stated_limit(error: str, size: int, image: ImageHeader | None) -> bool:
    """Whether the error states a limit in bytes or in pixels that this image or document is over."""
    most_bytes, most_pixels = _BYTE_LIMIT.search(error), _PIXEL_LIMIT.search(error)
    is_too_wide = most_pixels and image and image.longest_side > int(most_pixels[1])
    return bool(is_too_wide or (most_bytes and size > int(most_bytes[1])))


def is_broken(part: Part) -> bool:
    """Whether the part claims to be an image of a common format, and its bytes are no image."""
    return part.media_type in KNOWN_TYPES and part.image is None


def _refused(request: RefusedRequest, media: list[Part]) -> list[Part]:
    """Choose by the best evidence available."""
    error = request.refusal.text
    if oversized := [part for part in media if exceeds_stated_limit(error, part.size, part.image)]:
        return oversized
    images, documents = IMAGE_ERROR.search(error), DOCUMENT_ERROR.search(error)
    if images or documents:
        named = [part for part in media if (images if part.media_type.startswith("image/") else documents)]
        mislabelled = [part for part in named if part.image and part.image.media_type != part.media_type]
        untried = [part for part in named if part.holder.is_untried]
        return list(filter(is_broken, named)) or (mislabelled if "match" in error else []) or untried or named
    if not _TOO_MUCH.search(error):
        if broken := list(filter(is_broken, media)):
            return broken
        if request.refusal.follows_repair:  # The error gives no reason, and one guess has already been wrong.
            return []
    total = sum(part.size for part in media)
    if total < max(_LEAST_THAT_IS_TOO_MUCH, sum(part.size for part in request.parts) / 2):
        return []
    return largest_and_oldest(request, media, lambda part: part.size, total / 2)
