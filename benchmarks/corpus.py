"""The benchmark's transcripts: copies of the public set with fresh ids, or generated ones of the same shape."""

import os
import random
import re
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase

from riffd.transcript.values import parse, serialise
from tests.builder import Transcript, call, result
from tests.home import PUBLIC

COPIES = 45
_ID = re.compile(rb"[0-9a-f]{8}(?=-[0-9a-f]{4}-)|(?<=toolu_01)\w{8}|(?<=msg_01)\w{8}")


def originals() -> dict[str, bytes]:
    """About 11 MB in about 100 files."""
    folder = PUBLIC / "claude-code-log"
    if folder.exists():
        return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*.jsonl"))}
    rng, files = random.Random(1), {}
    words = [rng.randbytes(rng.randint(1, 4)).hex() for _ in range(3000)]
    for number, count in enumerate([70] * 8 + [1] * 92):
        transcript = Transcript(session=f"{number:08x}-0000-4000-8000-000000000000")
        for turn in range(count):
            output = " ".join(rng.choices(words, k=1300))
            transcript.user(" ".join(rng.choices(words, k=20)))
            transcript.assistant(" ".join(rng.choices(words, k=80)), call(f"t{turn}"))
            transcript.user(result(f"t{turn}", output), toolUseResult={"stdout": output})
            transcript.assistant(" ".join(rng.choices(words, k=80)))
        files[f"generated/{number:08x}-0000-4000-8000-000000000000.jsonl"] = bytes(transcript)
    return files


@cache
def _pieces() -> dict[str, list[bytes]]:
    return {name: _split_at_ids(data) for name, data in originals().items()}


def copy_of_originals(number: int) -> dict[str, bytes]:
    """The file names get fresh ids too, or riffd would take the files for copies of one conversation."""
    mark = b"%03x" % number
    return {
        f"{number}-{mark.join(_split_at_ids(name.encode())).decode()}": mark.join(parts)
        for name, parts in _pieces().items()
    }


def with_other_words(data: bytes, seed: int) -> bytes:
    """Swaps the letters of all prose for others, so that no two copies share a word."""
    shuffled = "".join(random.Random(seed).sample(ascii_lowercase, len(ascii_lowercase)))
    letters = str.maketrans(ascii_lowercase + ascii_uppercase, shuffled + shuffled.upper())

    def swapped(value: object) -> object:
        if isinstance(value, dict):
            return {key: swapped(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(swapped, value))
        is_prose = isinstance(value, str) and " " in value and value[0] not in "<[/"
        return value.translate(letters) if is_prose else value

    return b"".join(serialise(swapped(parse(line))).encode() + b"\n" for line in data.splitlines() if line.strip())


def write_corpus(projects: Path, copies: int, recent_copies: int, *, is_varied: bool = False) -> None:
    for copy in range(copies):
        modified = time.time() - (3600 if copy < recent_copies else 90 * 86400)
        for name, data in copy_of_originals(copy).items():
            (path := projects / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(with_other_words(data, copy) if is_varied else data)
            os.utime(path, (modified, modified))
    os.sync()  # Or the disk is still busy with this while riffd is timed.


def _split_at_ids(data: bytes) -> list[bytes]:
    """Joined with three characters, the parts give the same transcript with other ids."""
    starts = [match.start() for match in _ID.finditer(data)]
    return [data[start + 3 : end] for start, end in zip([-3, *starts], [*starts, len(data)], strict=True)]


def long_session(size: int, line_bytes: int, broken_turn: int | None = None) -> Iterator[tuple[Transcript, bytes]]:
    """Turn after turn with about this mean line length and an output of random hex, until there are `size` bytes."""
    transcript, written, rng = Transcript(), 0, random.Random(2)
    for turn in range(size):
        transcript.records, output = [], rng.randbytes(line_bytes * 5 // 4 - 500).hex()
        transcript.user(f"prompt {turn}", **({"parent": "missing"} if turn == broken_turn else {}))
        transcript.assistant(f"saying {turn}", response=f"msg_01{turn:022}")
        transcript.assistant(call(f"toolu_01{turn:022}", "Bash", command="make"), response=f"msg_01{turn:022}")
        transcript.user(result(f"toolu_01{turn:022}", output), toolUseResult={"stdout": output})
        transcript.assistant(f"done {turn}", response=f"msg_02{turn:022}")
        yield transcript, (data := bytes(transcript))
        if (written := written + len(data)) >= size:
            return


def write_long_session(path: Path, size: int, line_bytes: int = 3000, broken_turn: int | None = None) -> Transcript:
    """Returns the builder, ready for the next record."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for transcript, data in long_session(size, line_bytes, broken_turn):  # noqa: B007
            file.write(data)
    return transcript
