"""Packs a record's position into one integer. As four integers, it would take a quarter of a checker's memory."""

from typing import Final

from msgspec import Struct

OFFSET_SHIFT: Final = 32
LINE_SHIFT: Final = 76
ORDER_SHIFT: Final = 120
_SIZE_MASK: Final = (1 << OFFSET_SHIFT) - 1
_OFFSET_MASK: Final = (1 << LINE_SHIFT - OFFSET_SHIFT) - 1
_LINE_MASK: Final = (1 << ORDER_SHIFT - LINE_SHIFT) - 1


class Placed(Struct, gc=False, array_like=True):
    """The base class of a checker's nodes."""

    place: int
    """Packs `order`, `line`, `offset` and `size`."""

    @property
    def order(self) -> int:
        """The number of distinct ids before this one. A later line with the same id inherits this order."""
        return self.place >> ORDER_SHIFT

    @property
    def line(self) -> int:
        return self.place >> LINE_SHIFT & _LINE_MASK

    @property
    def offset(self) -> int:
        return self.place >> OFFSET_SHIFT & _OFFSET_MASK

    @property
    def size(self) -> int:
        return self.place & _SIZE_MASK


def place_of(line: int, offset: int, size: int) -> int:
    """Return a place whose order is zero."""
    return line << LINE_SHIFT | offset << OFFSET_SHIFT | size
