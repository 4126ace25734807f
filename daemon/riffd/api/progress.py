"""The progress of the long operation that is running."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


class Progress:
    done = total = 0

    def through(self, items: Sequence[_Item]) -> Iterator[_Item]:
        self.total = len(items)
        for self.done, item in enumerate(items):
            yield item
        self.done = self.total = 0
