"""Finds secrets in a transcript's bytes with Kingfisher's rules. Only the scanner's process imports this module.

The rules are written for source files, so the bytes are first made to look like one: JSON's escapes are decoded, and
the punctuation and colour codes that would hide the end of a key are blanked.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from kingfisher_sdk import Finding, Rules, Scanner

from riffd.base.text import MARK, split_at_escapes
from riffd.features.secrets.findings import PRIVATE_KEY, private_key_body

_OWN = "riffd."
_PUNCTUATION = b",()[]{}<>&|!?*#\\\0" + bytes(range(0x80, 0x100))
_BLANKS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_FULL_STOP = re.compile(rb"\.(?![^.\s\"'`])")
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;]{0,20}[A-Za-z]")
_COLON_AFTER_A_KEY = re.compile(rb":(?<=[\w-]:)(?<=[\w-]{20}:)(?<!(?i:key|ken|ret|ord|ass|pwd|ase):)")
_URL_USER = re.compile(rb"://[^\s/@\"]{1,400}@")
"""A password in a URL may contain punctuation, so nothing is blanked there."""

_PUBLIC_KINDS = re.compile(r"(client|access|api)-id$|pub(lic)?(-api)?-key$|^posthog-project|browser-api|client-sdk")
_SECRET_HELPERS = re.compile(r"secret-access-key|api-secret|passphrase|security-token")
"""Kingfisher hides the second half of a pair. These halves are secret too, unlike an account's name or a host."""
_PLACEHOLDER = re.compile(
    rb"(?i)example|placeholder|changeme|redacted|your[_-]|dummy|x{6}|\*{3}|0123456|1234567|abcdefg"
    rb"|^(?:my|test|the)?[_-]?(?:pass(?:word|wd)?|secret|token)[_-]?\d{0,4}$|^[$%{<\[]"
)
_NOT_A_CREDENTIAL = re.compile(rb"(?i)(?:page|next|continuation|cursor|csrf|xsrf|sync|cancel\w*|public)[_-]?token\W*$")
_WORD_OR_NUMBER = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MAX_MEAN_WORD_LENGTH = 3.2
_MIN_LENGTH, _MAX_LENGTH = 8, 16_384


class Match(NamedTuple):
    start: int
    end: int
    kind: str


class Detector:
    def __init__(self, cache_folder: str) -> None:
        """Compiling the rules takes seconds, so Kingfisher keeps the result in `cache_folder`."""
        self._scanner = Scanner(Rules([Path(__file__).with_name("rules.yaml")], cache_dir=cache_folder), base64=False)

    def matches(self, data: bytes) -> list[Match]:
        """Return the secrets in the order of their positions in `data`. No two of them overlap."""
        written, decoded = split_at_escapes(data)
        text = b"".join(decoded)
        # The added newlines end a key at the end of the data, and keep the scanner from guessing another encoding.
        findings = self._scanner.scan(b"\n%b\n" % _blanked(text))
        if not (found := _without_overlaps([each for finding in findings for each in _accepted(finding, text)])):
            return []
        before, after = (list(accumulate(map(len, parts), initial=0)) for parts in (decoded, written))

        def as_written(match: Match) -> Match:
            first, last = bisect_right(before, match.start) - 1, bisect_left(before, match.end)
            start, end = after[first] + match.start - before[first], after[last] + match.end - before[last]
            return Match(start, end, match.kind.removeprefix(_OWN))

        return list(map(as_written, found))


def _blanked(text: bytes) -> bytes:
    """Return the text with white space after every key. No byte moves."""
    plain = _COLOUR_CODE.sub(lambda code: b" " * len(code[0]), text) if b"\x1b" in text else text
    plain = _COLON_AFTER_A_KEY.sub(b" ", plain.translate(_BLANKS))
    blanked = bytearray(_FULL_STOP.sub(b" ", plain))
    for user in _URL_USER.finditer(text):
        blanked[user.start() : user.end()] = user[0]
    return bytes(blanked)


def _accepted(finding: Finding, text: bytes) -> Iterator[Match]:
    """Yield the finding's place in `text`, unless it is a public value or a placeholder."""
    is_own = finding.rule_id.startswith(_OWN)
    kind = finding.rule_id if is_own else re.sub(r"^betterleaks\.|^veles\.secrets/|\.\d+$", "", finding.rule_id)
    if _PUBLIC_KINDS.search(kind) if finding.visible else not _SECRET_HELPERS.search(kind):
        return
    start, end = max(0, finding.location["start_offset"] - 1), finding.location["end_offset"] - 1
    value = text[start:end]
    if not _MIN_LENGTH <= len(value) <= _MAX_LENGTH:
        return
    if kind == PRIVATE_KEY:
        yield from [Match(start, end, kind)] * bool(private_key_body(value))
        return
    if (user := _URL_USER.search(value)) and b":" in user[0][1:]:  # Only the password of a URL is secret.
        start, end = start + user.start() + user[0].index(b":", 1) + 1, start + user.end() - 1
        value = text[start:end]
    if len(value) < _MIN_LENGTH or _PLACEHOLDER.search(value) or MARK.encode() in value or re.search(rb"\s", value):
        return
    if re.fullmatch(rb"[A-Z]?[a-z_-]+|[A-Z_-]+", value) and len(value) < 24:
        return
    is_guess = kind in (f"{_OWN}assigned-secret", f"{_OWN}bearer-token")
    if not is_guess or (_looks_random(value) and not _NOT_A_CREDENTIAL.search(text, max(0, start - 40), start)):
        yield Match(start, end, kind)


def _looks_random(value: bytes) -> bool:
    """Whether the value is unlike a name or a path, which consist of words."""
    if re.fullmatch(rb"[0-9a-fA-F-]{24,}", value):
        return not value.replace(b"-", b"").isdigit()
    words = _WORD_OR_NUMBER.findall(value)
    is_mixed = value != value.lower() and value != value.upper()
    has_variety = sum(map(bytes.isdigit, words)) >= 2 or (is_mixed and len(words) >= 8)
    return has_variety and sum(map(len, words)) / len(words) <= _MAX_MEAN_WORD_LENGTH


def _without_overlaps(matches: list[Match]) -> list[Match]:
    """Of overlapping matches, the longest is kept. Of equal ones, that of a provider's own rule is kept."""
    kept: list[Match] = []
    for match in sorted(matches, key=lambda m: (m.start, -m.end, m.kind.startswith((_OWN, "curl", "generic")), m.kind)):
        if not kept or match.start >= kept[-1].end:
            kept.append(match)
        elif match.end - match.start > kept[-1].end - kept[-1].start:
            kept[-1] = match
    return kept
