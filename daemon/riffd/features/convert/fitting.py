"""Pairs calls with their results, and chooses what fits. It reads newest first, and keeps its memory bounded."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from riffd.features.convert.excerpts import MIN_KEPT_BYTES, Excerpt, share
from riffd.transcript.carried_over import NOTE_TAG
from riffd.transcript.conversation import Called, Kind, Media, Omission, Part, Returned, Said, StoredMessage
from riffd.transcript.values import serialise

_NOTE = re.compile(rf"\s*<{NOTE_TAG}>[^<]*</{NOTE_TAG}>\s*")
_MESSAGE_BYTES = 40
_CALL_BYTES = 80
"""What a message or a call costs beside its content."""
_MAX_ARGUMENTS = 32
_MAX_MEDIA_BYTES = 5 << 20
_MAX_TOTAL_MEDIA_BYTES = 16 << 20
"""In base64. Both are below the limits that the agents' APIs document."""
_HELD_BUDGETS = 8
_LARGEST_SHARE = 4
"""A prompt, reply or summary that does not fit is shortened to a quarter of the budget, to leave room for others."""


class Limits(NamedTuple):
    budget: int
    """In bytes of text."""
    media_types: Collection[str]
    is_plain: bool = False
    """Whether to take no risks, because the source was refused."""
    halves: bool = False
    """Whether to shorten the outputs until the copy has half the size, because the source was refused as too large."""


_PLAIN_OUTPUT_BYTES = 20_000
_PLAIN_ARGUMENT_BYTES = 8000


class Argument(NamedTuple):
    excerpt: Excerpt
    is_json: bool


@dataclass
class Utterance:
    kind: Kind
    excerpt: Excerpt
    record: int
    """The number of the stored message. The parts of one message have the same."""
    timestamp: str | None


@dataclass
class Exchange:
    """A call and its result."""

    name: str
    arguments: dict[str, Argument] | Argument
    output: list[Excerpt]
    failed: bool
    ends_response: bool
    """Whether results come next, so that the following call was not made in parallel."""
    timestamp: str | None


@dataclass
class _Element:
    content: Utterance | Exchange
    excerpts: list[Excerpt]
    overhead: int
    is_essential: bool
    """Whether it is the text of a prompt, a reply or a summary."""

    @property
    def least_size(self) -> int:
        sizes = (each.size if self.is_essential else each.size_within(MIN_KEPT_BYTES) for each in self.excerpts)
        return self.overhead + sum(sizes)

    @property
    def is_summary(self) -> bool:
        return isinstance(self.content, Utterance) and self.content.kind is Kind.SUMMARY


@dataclass
class Fitter:
    limits: Limits
    place_of: Callable[[str | None, str | None], str]
    """Says where an original is, given the ids of its base transcript and of its record."""
    omitted: Counter[Omission] = field(default_factory=Counter)
    size: int = 0
    """The size of what `fit` returned."""

    def __post_init__(self) -> None:
        self._elements: list[_Element] = []
        self._results: dict[str, list[tuple[list[Excerpt], bool]]] = {}
        self._shortenable: list[Excerpt] = []
        self._essential_size = self._least_other_size = self._media_bytes = self._held_size = 0
        self._results_follow = False

    def fit(self, newest_first: Iterable[StoredMessage]) -> list[Utterance | Exchange]:
        """Return what fits, oldest first."""
        for number, stored in enumerate(newest_first):
            if stored.only_results and not self._takes_more_calls:
                continue
            if self._takes_more_text or stored.may_be_summary:
                self._add(stored, number)
            else:
                self.omitted[Omission.MESSAGES] += 1
        if self._takes_more_calls:
            self.omitted[Omission.CALLS] += len(self._results)
        self._drop_oldest()
        self._shorten()
        return [element.content for element in reversed(self._elements)]

    @property
    def _takes_more_text(self) -> bool:
        return self._essential_size <= self.limits.budget

    @property
    def _takes_more_calls(self) -> bool:
        return self._essential_size + self._least_other_size <= self.limits.budget

    def _add(self, stored: StoredMessage, number: int) -> None:
        decoded = stored.decode()
        place = self.place_of(stored.base, decoded.id)
        for item in reversed(decoded.items):
            match item:
                case Said():
                    self._add_said(item, place, number, decoded.timestamp)
                case Called():
                    self._add_call(item, place, decoded.timestamp)
                case Returned() if self._takes_more_calls:
                    output = [self._excerpt(part, place, _PLAIN_OUTPUT_BYTES) for part in item.parts]
                    self._results.setdefault(item.call_id, []).insert(0, (output, item.failed))
                    self._results_follow = True
                case Omission():
                    self.omitted[item] += 1

    def _add_said(self, said: Said, place: str, number: int, timestamp: str | None) -> None:
        part = said.part
        if isinstance(part, str) and (not part.strip() or (said.kind is not Kind.REPLY and _NOTE.fullmatch(part))):
            return
        if is_essential := isinstance(part, str) and said.kind is not Kind.CONTEXT:
            excerpt, budget = Excerpt(part, place), self.limits.budget
            if excerpt.size + (0 if said.kind is Kind.SUMMARY else self._essential_size) > budget:
                excerpt.shorten(budget // _LARGEST_SHARE)
            self._essential_size += _MESSAGE_BYTES + excerpt.size
        elif self._takes_more_calls:
            excerpt = self._excerpt(part, place, _PLAIN_OUTPUT_BYTES, takes_media=said.kind is not Kind.REPLY)
        else:
            self.omitted[Omission.CONTEXT] += 1
            return
        self._keep(_Element(Utterance(said.kind, excerpt, number, timestamp), [excerpt], _MESSAGE_BYTES, is_essential))

    def _add_call(self, call: Called, place: str, timestamp: str | None) -> None:
        results = self._results.pop(call.id, [])
        if not self._takes_more_calls:
            self.omitted[Omission.CALLS] += 1
            return

        def argument(value: Any) -> Argument:
            text = value if isinstance(value, str) else serialise(value)
            return Argument(self._excerpt(text, place, _PLAIN_ARGUMENT_BYTES), not isinstance(value, str))

        given = {} if call.arguments is None else call.arguments
        is_listed = isinstance(given, dict) and len(given) <= _MAX_ARGUMENTS and len("".join(given)) <= 2000
        named = {key: argument(value) for key, value in given.items()} if is_listed else {}
        arguments = named if is_listed else argument(given)
        output = [excerpt for excerpts, _ in results for excerpt in excerpts]
        failed = not results or any(failed for _, failed in results)
        exchange = Exchange(call.name, arguments, output, failed, self._results_follow, timestamp)
        inputs = [each.excerpt for each in ([arguments] if isinstance(arguments, Argument) else named.values())]
        self._keep(_Element(exchange, output + inputs, _CALL_BYTES + len("".join(named)), False))
        self._results_follow = False

    def _keep(self, element: _Element) -> None:
        self._elements.append(element)
        if not element.is_essential:
            self._least_other_size += element.least_size

    def _excerpt(self, part: Part, place: str, plain_limit: int, *, takes_media: bool = True) -> Excerpt:
        excerpt, limits = Excerpt(part, place), self.limits
        if isinstance(part, Media):
            is_taken = takes_media and part.type in limits.media_types and 0 < len(part.data) <= _MAX_MEDIA_BYTES
            if is_taken and self._media_bytes + len(part.data) <= _MAX_TOTAL_MEDIA_BYTES:
                self._media_bytes += len(part.data)
            else:
                excerpt.shorten(0)
        elif limits.is_plain:
            excerpt.shorten(plain_limit)
        self._shortenable.append(excerpt)
        self._held_size += excerpt.size
        if self._held_size > _HELD_BUDGETS * limits.budget:
            share(self._shortenable, 2 * limits.budget)
            self._held_size = 0
        return excerpt

    def _drop_oldest(self) -> None:
        """Calls and attachments go first, then prompts and replies. A summary stays."""
        excess = sum(element.least_size for element in self._elements) - self.limits.budget
        if excess > self._least_other_size:
            excess_of_text = excess - self._least_other_size
            self._drop(lambda element: element.is_essential and not element.is_summary, excess_of_text)
        self._drop(lambda element: not element.is_essential, excess)

    def _drop(self, is_candidate: Callable[[_Element], bool], excess: int) -> None:
        kept = []
        for element in reversed(self._elements):
            if excess <= 0 or not is_candidate(element):
                kept.append(element)
                continue
            excess -= element.least_size
            other = Omission.CALLS if isinstance(element.content, Exchange) else Omission.CONTEXT
            self.omitted[Omission.MESSAGES if element.is_essential else other] += 1
        self._elements = kept[::-1]

    def _shorten(self) -> None:
        others = _excerpts_of([element for element in self._elements if not element.is_essential])
        excerpts, overhead = _excerpts_of(self._elements), sum(element.overhead for element in self._elements)
        size = overhead + sum(each.size for each in excerpts)
        budget = min(self.limits.budget, size // 2) if self.limits.halves else self.limits.budget
        share(others, budget - size + sum(each.size for each in others))
        self.size = overhead + sum(each.size for each in excerpts)
        self.omitted.update(Omission.MEDIA if e.is_media else Omission.SHORTENED for e in excerpts if not e.is_whole)


def _excerpts_of(elements: Sequence[_Element]) -> list[Excerpt]:
    return [excerpt for element in elements for excerpt in element.excerpts]
