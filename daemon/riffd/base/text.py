"""Text formatting that every layer shares, and escaping for text that comes from a transcript or a file name."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import Any, Final

UUID: Final = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
SURROGATE: Final = re.compile("[\ud800-\udfff]")
# C0 and C1 controls, the bidirectional overrides, line separators, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_REMOTE = re.compile(r"(?P<host>[^/:]+)(?::\d*/|[:/])(?P<path>.+)")
_SAME_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com", "ssh.dev.azure.com": "dev.azure.com"}
# Colour codes and cursor movements, window titles and links, and character set switches.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[78=>])")

# `forget` is left out on purpose: a sentence may quote an API error, which must not be able to suggest an erasure.
_WITHOUT_SESSION = re.compile(
    r"riffd (explain|export|fix|restore|resume)(?: SESSION)?((?: --(?:in|version) \w+| --[a-z-]+)*)"
)

_JSON_ESCAPE = re.compile(rb'(\\\\{0,14}(?:["/nrt]|u[0-9a-fA-F]{4}))')
_MIN_FRAGMENT, _MIN_FRAGMENTED, _MIN_INNER_PREFIX, _GRAM = 12, 16, 20, 8
_MARGIN_CHARACTERS = 64
"""This much text beyond a cut is enough to recognise a secret that crosses it."""
_ASCII_WORD_CHARACTERS = "".join(map(chr, range(33, 127)))
_LONGEST_WHOLE_WORD = 64
MARK: Final = "[REDACTED]"


def printable(text: str) -> str:
    """Escape the text into one line that cannot control a terminal or forge a log entry."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def without_terminal_codes(text: str) -> str:
    """Drop the escape sequences in a program's output. Each redraw of a progress bar becomes a line."""
    text = _TERMINAL_CODE.sub("", text) if "\x1b" in text else text
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_in_words(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def common_affix_lengths(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """Return the lengths of the common prefix and of the common suffix. The two never overlap."""
    head = sum(takewhile(bool, map(eq, old, new)))
    return head, sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))


def encodable(text: str) -> str:
    """Replace lone surrogates with U+FFFD, so that the text can be encoded as UTF-8."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def shown(identifier: str) -> str:
    """Sanitise and truncate an id from a transcript for use in a message."""
    return re.sub(r"[^\x21-\x7e]", "?", identifier[:64]) or "(no id)"


def one_line_preview(text: str, length: int) -> str:
    """Return the start of the text on one line, with its whitespace collapsed.

    A word that would be cut is left out, unless it is very long. It may be a secret, whose start no mask recognises.
    """
    line = " ".join(text[: 4 * length].split())
    if len(line) > length and line[length] in _ASCII_WORD_CHARACTERS:
        start = len(line[:length].rstrip(_ASCII_WORD_CHARACTERS))
        return line[: start if start >= length // 3 else length].rstrip()
    return line[:length]


def without_long_last_word(preview: str) -> str:
    """Remove the very long word that a preview may have cut, before the preview is written into a transcript.

    A redaction would not find the start of a secret there.
    """
    start = preview.rstrip(_ASCII_WORD_CHARACTERS)
    return start.rstrip() if len(preview) - len(start) > _LONGEST_WHOLE_WORD else preview


def unicode_forms(text: str) -> set[str]:
    return {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}


def short_id(session_id: str) -> str:
    """Shorten a UUID. Version 7 keeps more digits, since its first eight are a time that is constant for a minute."""
    return session_id[: 13 if session_id[14] == "7" else 8] if re.fullmatch(UUID, session_id) else session_id


def for_session(command: str, session: str) -> str:
    """Give a riffd command that names no session this one, which must already be quoted for the shell."""
    match = _WITHOUT_SESSION.fullmatch(command)
    return f"riffd {match[1]}{match[2]} {session}" if match and session else command


def with_session(sentence: str, session: str) -> str:
    """Apply `for_session` to each command between backticks."""
    return re.sub(r"`(riffd [^`]+)`", lambda match: f"`{for_session(match[1], session)}`", sentence)


def first_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def normalised_remote(url: str) -> str:
    """Return a git remote as `host/path`, which is the same for its SSH and HTTPS forms. A local path gives "".

    Everything that could be a credential is dropped: all up to the last `@`, and any query.
    """
    scheme, has_scheme, address = url.strip().lower().rpartition("://")
    if scheme == "file" or not (has_scheme or re.match(r"[^/:\s]+:(?!:)", address)):
        return ""
    address = re.split(r"[?#\s]", address.rpartition("@")[2])[0]
    if (match := _REMOTE.fullmatch(address if has_scheme else address.replace(":", "/", 1))) is None:
        return ""
    host, path = _SAME_HOSTS.get(match["host"], match["host"]), match["path"].strip("/").removesuffix(".git")
    if host == "dev.azure.com":
        path = path.removeprefix("v3/").replace("/_git/", "/")
    return encodable(f"{host}/{path}")


class _Unescaped(dict[bytes, bytes]):
    def __missing__(self, escape: bytes) -> bytes:
        if (code := escape.lstrip(b"\\")).startswith(b"u"):
            self[escape] = encodable(chr(int(code[1:], 16))).encode()
        else:
            self[escape] = code.translate(bytes.maketrans(b"nrt", b"\n\r\t"))
        return self[escape]


_UNESCAPED = _Unescaped()


def split_at_escapes(data: bytes) -> tuple[list[bytes], list[bytes]]:
    """Split JSON at its escapes, however deeply nested. Return the parts as written and decoded."""
    written = _JSON_ESCAPE.split(data)
    decoded = written.copy()
    decoded[1::2] = map(_UNESCAPED.__getitem__, written[1::2])
    return written, decoded


def mask_of(length: int) -> str:
    return (MARK if length >= len(MARK) else "").ljust(length, "*")


class TextMask:
    """Hides some strings in any text, and also the fragments that an excerpt or a title has kept of a long one.

    A masked text keeps its length, so positions in it stay valid. The time taken does not grow with the number of long
    strings, because the text is only sampled: every fragment contains one of the samples.
    """

    def __init__(self, hidden: Iterable[str] = ()) -> None:
        self._short: set[str] = set()
        self._grams: dict[str, list[tuple[str, int]]] = {}
        for each in set(hidden):
            if len(each) < _MIN_FRAGMENTED:
                self._short.add(each)
                continue
            for at in range(len(each) - _GRAM + 1):
                self._grams.setdefault(each[at : at + _GRAM], []).append((each, at))

    def __bool__(self) -> bool:
        return bool(self._short or self._grams)

    def text(self, text: str) -> str:
        parts, done = [], 0
        for start, end in sorted(self._spans(text)):
            if end > done:
                parts += [text[done:start], mask_of(end - max(start, done))]
                done = end
        return "".join([*parts, text[done:]]) if parts else text

    def excerpt(self, text: str, start: int, end: int) -> str:
        """Mask before cutting, since a short fragment of a secret is not recognised."""
        first = max(0, start - _MARGIN_CHARACTERS)
        return (
            self.text(text[first : end + _MARGIN_CHARACTERS])[start - first : end - first] if self else text[start:end]
        )

    def preview(self, text: str, length: int) -> str:
        return one_line_preview(self.excerpt(text, 0, 4 * length), length)

    def value(self, value: Any) -> Any:
        """Return a copy of nested lists, tuples and dictionaries in which every string is masked."""
        if not self:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {name: self.value(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            items = list(map(self.value, value))
            return value if items == list(value) else getattr(value, "_make", type(value))(items)
        return value

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for each in filter(text.__contains__, self._short):
            yield from (match.span() for match in re.finditer(re.escape(each), text))
        reached: dict[tuple[str, int], int] = {}
        for sample in range(0, len(text) - _GRAM + 1, _MIN_FRAGMENT - _GRAM + 1) if self._grams else ():
            for hidden, at in self._grams.get(text[sample : sample + _GRAM], ()):
                if reached.get((hidden, origin := sample - at), 0) > sample:
                    continue
                before = common_affix_lengths(hidden[:at][::-1], text[max(0, origin) : sample][::-1])[0]
                end = sample + common_affix_lengths(hidden[at:], text[sample : origin + len(hidden)])[0]
                start, reached[hidden, origin] = sample - before, end
                # A prefix that many keys share, such as `sk-ant-api03-`, is hidden only where the text was cut.
                is_cut = text[end : end + 1] in ("", "…") or text.startswith("...", end)
                is_shared_prefix = start == origin and not is_cut and end - start < min(len(hidden), _MIN_INNER_PREFIX)
                if end - start >= _MIN_FRAGMENT and not is_shared_prefix:
                    yield start, end
