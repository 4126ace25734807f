"""The edits that a fix is made of. They are data, and `draft` turns them into bytes."""

from dataclasses import dataclass

from riffd.agents.claude.decoding import Node
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, JsonPath


@dataclass(frozen=True, slots=True)
class Relink:
    node: Node
    parent: str | None


@dataclass(frozen=True, slots=True)
class SetValue:
    node: Node
    path: JsonPath
    value: object


@dataclass(frozen=True, slots=True)
class ReplaceItem:
    """Put any number of items in place of one, such as a block. A message that ends up empty is dropped."""

    node: Node
    path: JsonPath
    items: tuple[object, ...] = ()


@dataclass(frozen=True, slots=True)
class ReorderBlocks:
    node: Node
    order: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class DropRecord:
    """Remove a record. Whatever named it then names its parent."""

    node: Node


@dataclass(frozen=True, slots=True)
class AddRecord:
    """Write a new record on the line after `node`, or at the end of the file."""

    node: Node
    record: Json
    at_end: bool


Edit = Relink | SetValue | ReplaceItem | ReorderBlocks | DropRecord | AddRecord | Splice
