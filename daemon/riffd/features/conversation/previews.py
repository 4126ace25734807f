"""Shortens text for the session page. Secrets are masked first, since a short fragment of one is not recognised."""

from riffd.base.text import TextMask, one_line_preview

_MARGIN_CHARACTERS = 64
"""This much text beyond a cut is enough to recognise a secret that crosses it."""


def excerpt_of(text: str, start: int, end: int, mask: TextMask) -> str:
    if not mask or end - start >= len(text):
        return text[start:end]
    first = max(0, start - _MARGIN_CHARACTERS)
    return mask.text(text[first : end + _MARGIN_CHARACTERS])[start - first : end - first]


def preview_of(text: str, length: int, mask: TextMask) -> str:
    preview = one_line_preview(text, length + _MARGIN_CHARACTERS)
    return excerpt_of(preview, 0, length, mask)
