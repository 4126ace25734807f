"""The floor: read every line, and decode only its ids and block types."""

import os
import sys

from msgspec import DecodeError, Struct, json


class Block(Struct):
    type: str = ""
    id: str | None = None
    tool_use_id: str | None = None


class Message(Struct):
    id: str | None = None
    content: list[Block] | str | None = None


class Line(Struct, rename="camel"):
    type: str = ""
    uuid: str | None = None
    parent_uuid: str | None = None
    message: Message | None = None


def main(folder: str, ids: type = Line) -> None:
    decode = json.Decoder(ids).decode
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(os.path.join(parent, name), "rb") as file:
                for line in file:
                    try:
                        decode(line)
                    except DecodeError:
                        continue


if __name__ == "__main__":
    main(sys.argv[1])
