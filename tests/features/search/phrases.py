"""Phrases drawn at random from the public transcripts. It reads their JSON itself, so as to check riffd's reading."""

import json
import os
import random
import re
import shutil
from dataclasses import dataclass

import pytest

from tests.home import PUBLIC

needs_public = pytest.mark.skipif(not PUBLIC.exists(), reason=f"the public transcripts are not at {PUBLIC}")
KINDS = ("prompt", "reply", "result")


@dataclass(frozen=True)
class Phrase:
    text: str
    kind: str
    path: str
    line: int


def place_public(home):
    shutil.copytree(PUBLIC, home.projects, copy_function=shutil.copyfile)
    for path in home.projects.rglob("*"):
        os.utime(path, (1e9, 1e9))


def texts_in(folder):
    for path in sorted(folder.rglob("*.jsonl")):
        for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
            record = json.loads(line) if line.strip() else {}
            if record.get("type") in ("user", "assistant"):
                for block in _blocks(record["message"]["content"]):
                    if block["type"] == "text":
                        yield "prompt" if record["type"] == "user" else "reply", str(path), number, block["text"]
                    elif block["type"] == "tool_result":
                        for inner in _blocks(block.get("content") or ""):
                            yield "result", str(path), number, inner.get("text", "")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def draw(folder, count, seed=0):
    """Each kind in turn; any message of eight words or more; four to eight words from anywhere in it."""
    rng, texts = random.Random(seed), [each for each in texts_in(folder) if len(each[3].split()) >= 8]
    by_kind = [[each for each in texts if each[0] == kind] for kind in KINDS]
    phrases = []
    while len(phrases) < count:
        kind, path, line, text = rng.choice(by_kind[len(phrases) % len(KINDS)])
        words, length = text.split(), rng.randint(4, 8)
        start = rng.randint(0, len(words) - length)
        if len(re.findall(r"[^\W_]+", phrase := " ".join(words[start : start + length]))) >= 3:
            phrases.append(Phrase(phrase, kind, path, line))
    return phrases


def letters(text):
    return re.findall(r"[^\W_]+", text.lower())
