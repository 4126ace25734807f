"""Saves an object's state as JSON, and loads it into a new object. Types come from the code, never from the data."""

from collections import deque
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Raw


class Saved:
    """The attributes that a subclass annotates in its body are its state. An attribute may itself be `Saved`."""

    def after_loading(self) -> None:
        """Recompute whatever is derived from the loaded state."""


def dump(holder: Saved) -> bytes:
    return msgspec.json.encode(holder, enc_hook=_to_builtin)


def _to_builtin(value: object) -> object:
    if isinstance(value, Saved):
        return {name: getattr(value, name) for name in _types_of(type(value))}
    if isinstance(value, deque):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def load(holder: Saved, data: bytes | Raw, arguments: tuple[Any, ...] = ()) -> None:
    """Load saved state into `holder`. `arguments` are the type arguments of a generic holder.

    Raises a ValueError if the data does not fit the holder, which is then unusable.
    """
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
