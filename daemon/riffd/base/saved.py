"""Saves an object's state as JSON, and puts it back into a fresh one. The code names the types, never the data."""

from collections import deque
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Raw


class Saved:
    """The attributes that a subclass annotates in its body are its state. One of them may be `Saved` itself."""

    def after_loading(self) -> None:
        """Work out what follows from the state."""


def dump(holder: Saved) -> bytes:
    return msgspec.json.encode(holder, enc_hook=_plain)


def _plain(value: object) -> object:
    if isinstance(value, Saved):
        return {name: getattr(value, name) for name in _types_of(type(value))}
    if isinstance(value, deque):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def load(holder: Saved, data: bytes | Raw, arguments: tuple[Any, ...] = ()) -> None:
    """Raises a ValueError if the data does not fit, and the holder is then of no use. `arguments` are a generic's."""
    saved, types = msgspec.json.decode(data, type=dict[str, Raw]), _types_of(type(holder))
    if saved.keys() != types.keys():
        raise ValueError(f"it is not the state of a {type(holder).__name__}")
    for name, declared in types.items():
        kind, fresh = declared[arguments] if arguments else declared, getattr(holder, name)
        if isinstance(fresh, Saved):
            load(fresh, saved[name], get_args(kind) if get_origin(kind) is type(fresh) else ())
        elif isinstance(fresh, deque):
            fresh.extend(msgspec.json.decode(saved[name], type=GenericAlias(list, get_args(kind))))
        else:
            setattr(holder, name, msgspec.json.decode(saved[name], type=kind))
    holder.after_loading()


_types_of: Callable[[type], dict[str, Any]] = cache(get_type_hints)
