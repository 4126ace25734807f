"""Content that can be shortened, and the rule by which a limited size is shared among such content."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from riffd.transcript.conversation import PDF, Media, Part

BYTES_PER_TOKEN = 4
MIN_KEPT_BYTES = 400
_STUB_BYTES = 200
_IMAGE_BYTES = 1600 * BYTES_PER_TOKEN
"""The APIs scale an image down, so its cost in tokens hardly depends on its size."""
_PDF_BYTES_PER_TEXT_BYTE = 10
_HALVING_AGE = 10
_LONGEST_WORD = 150
_FIRST_WORD = re.compile(rb"[\w+/=.-]{0,%d}" % _LONGEST_WORD)


class Excerpt:
    """A text or a media file, of which less and less may be kept. Sizes are in bytes of text."""

    def __init__(self, part: Part, place: str) -> None:
        self._place = place
        """Tells a reader where the original is."""
        self._media = part if isinstance(part, Media) else None
        self._media_type = None if self._media is None else self._media.type
        self._kept = part.encode(errors="replace") if isinstance(part, str) else b""
        self._full_size = len(self._kept) if isinstance(part, str) else _cost_of(part)
        self.size = self._full_size
        self.is_whole = True

    @property
    def is_media(self) -> bool:
        return self._media_type is not None

    def size_within(self, limit: int) -> int:
        if self.size <= limit + _STUB_BYTES:
            return self.size
        return _STUB_BYTES if self.is_media else limit + _STUB_BYTES

    def shorten(self, limit: int) -> None:
        if (size := self.size_within(limit)) < self.size:
            half = limit // 2
            self._kept, self._media = self._kept[:half] + self._kept[len(self._kept) - half :], None
            self.size, self.is_whole = size, False

    def as_part(self) -> Part:
        if self.is_media:
            return self._media or f"[riffd left out a file of type {self._media_type!r:.40}. {self._place}]"
        if self.is_whole:
            return self._kept.decode()
        # Each end loses its cut word. That may be a part of a secret, which `riffd redact` would not find.
        head, tail = self._kept[: (half := len(self._kept) // 2)], self._kept[half:]
        head, tail = _FIRST_WORD.sub(b"", head[::-1], count=1)[::-1], _FIRST_WORD.sub(b"", tail, count=1)
        stub = f"[riffd left out {self._full_size - len(head) - len(tail):,} bytes here. {self._place}]"
        return f"{head.decode(errors='ignore')}\n{stub}\n{tail.decode(errors='ignore')}"


def _cost_of(media: Media) -> int:
    return max(_IMAGE_BYTES, len(media.data) // _PDF_BYTES_PER_TEXT_BYTE if media.type == PDF else 0)


def share(excerpts: Sequence[Excerpt], room: int) -> None:
    """Shorten the excerpts, which are given newest first, until they fit or none can be shorter.

    They share one limit, which falls with age, so the largest and the oldest are shortened first.
    """
    large = [each for each in excerpts if each.size_within(MIN_KEPT_BYTES) < each.size]
    room -= sum(each.size for each in excerpts) - sum(each.size for each in large)

    def limit_at(age: int, newest_limit: int) -> int:
        return max(MIN_KEPT_BYTES, newest_limit * _HALVING_AGE // (_HALVING_AGE + age))

    def total(newest_limit: int) -> int:
        return sum(each.size_within(limit_at(age, newest_limit)) for age, each in enumerate(large))

    if sum(each.size for each in large) > room:
        newest_limit = bisect_right(range(max(room, 0) * (len(large) + 1)), room, key=total) - 1
        for age, each in enumerate(large):
            each.shorten(limit_at(age, newest_limit))
