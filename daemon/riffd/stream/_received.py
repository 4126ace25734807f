"""Separates new text from what a cumulative chunk or a final aggregate sends again."""

from xxhash import xxh3_128

from riffd.transcript.passages.prose import MAX_PASSAGE


class Received:
    """The text of a response so far: a digest of all of it, and its start in full."""

    def __init__(self) -> None:
        self.length = 0
        self._digest = xxh3_128()
        self._start: list[str] = []

    @property
    def start(self) -> str:
        return "".join(self._start)

    def add(self, text: str) -> None:
        if text and self.length < MAX_PASSAGE:
            self._start.append(text[: MAX_PASSAGE - self.length])
        self._digest.update(_encode(text))
        self.length += len(text)

    def rest_of(self, whole: str) -> str | None:
        """Return what `whole` adds to the text so far, or None if it does not begin with that text."""
        if xxh3_128(_encode(whole[: self.length])).digest() == self._digest.digest():
            return whole[self.length :]
        # Some providers trim the aggregate.
        if self.length <= MAX_PASSAGE and (trimmed := self.start.strip()) and whole.strip() == trimmed:
            return ""
        return None


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
