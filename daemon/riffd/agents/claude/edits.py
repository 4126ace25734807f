"""The edits that make up a fix. They are plain data, and `draft` turns them into splices."""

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
    """Replace one array item, such as a block, with any number of items. A message left empty is dropped."""

    node: Node
    path: JsonPath
    items: tuple[object, ...] = ()


@dataclass(frozen=True, slots=True)
class ReorderBlocks:
    node: Node
    order: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class DropRecord:
    """Remove a record. References to it are changed to refer to its parent."""

    node: Node


@dataclass(frozen=True, slots=True)
class AddRecord:
    """Write a new record on the line after `node`, or at the end of the file."""

    node: Node
    record: Json
    at_end: bool


Edit = Relink | SetValue | ReplaceItem | ReorderBlocks | DropRecord | AddRecord | Splice
