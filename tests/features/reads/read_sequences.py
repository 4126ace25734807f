"""Seeded sessions of reads, searches and changes. Each signal is checked against the bytes that the call returned."""

import os
import random
from collections import Counter

from tests.features.reads.hooked_client import HookedClient

_FILES = ("a.txt", "b.txt", "src/c.txt")
_WORDS = ("red", "tan", "sky", "fog")
_CALLS = [
    *(("Read", {"file_path": name}) for name in _FILES),
    ("Read", {"file_path": "a.txt", "offset": 2, "limit": 2}),
    ("Read", {"file_path": "a.txt", "limit": 3}),
    ("Grep", {"pattern": "red"}),
    ("Grep", {"pattern": "sky", "path": "src", "output_mode": "content"}),
    ("Glob", {"pattern": "**/*.txt"}),
]
_STEPS = {"call": 14, "edit": 2, "outside": 3, "compact": 0.6, "rewind": 0.6, "switch": 2}


async def run_sequence(seed, send, folder, transcripts, steps=14):
    rng, counts = random.Random(seed), Counter()
    client = HookedClient(send, folder, transcripts)
    (folder / "src").mkdir()
    for name in _FILES:
        (folder / name).write_text("\n".join(rng.choices(_WORDS, k=6)))
    calls, agent = rng.sample(range(len(_CALLS)), 3), None
    contexts = {None: {}, "one": {}, "two": {}}
    checkpoint = (client.transcript.last, {})
    for step in rng.choices(list(_STEPS), list(_STEPS.values()), k=steps):
        if step == "call":
            tool, arguments = _CALLS[index := rng.choice(calls)]
            used = await client.use(tool, agent, **arguments)
            is_same = used.output is not None and contexts[agent].get(index) == used.output
            contexts[agent][index] = used.output
            counts.update({"calls": 1, "signals": bool(used.signal), "false": bool(used.signal) and not is_same})
            kind = "reads" if tool == "Read" else "searches"
            counts.update({f"wasteful {kind}": is_same, f"caught {kind}": is_same and bool(used.signal)})
        elif step == "edit" and (folder / (name := rng.choice(_FILES))).exists():
            await client.edit(name, _changed(rng, (folder / name).read_text()))
        elif step == "outside":
            _change_outside(rng, folder / rng.choice(_FILES))
        elif step == "compact" and agent is None:
            await client.compact()
            contexts[None], checkpoint = {}, (client.transcript.last, {})
        elif step == "rewind" and agent is None:
            if rng.random() < 0.7:
                client.prompt(parent=checkpoint[0])
                contexts[None] = dict(checkpoint[1])
            checkpoint = (client.transcript.last, dict(contexts[None]))
        elif step == "switch":
            agent = rng.choice([None, None, "one", "two"])
    return counts


def _changed(rng, text):
    """The size stays the same."""
    lines = text.split("\n")
    index = rng.randrange(len(lines))
    lines[index] = rng.choice([word for word in _WORDS if word != lines[index]])
    return "\n".join(lines)


def _change_outside(rng, path):
    if not path.exists():
        path.write_text("\n".join(rng.choices(_WORDS, k=6)))
        return
    text, status = path.read_text(), path.stat()
    match rng.choice(["disguised", "renamed", "appended", "touched", "deleted"]):
        case "disguised":
            path.write_text(_changed(rng, text))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        case "renamed":
            path.with_suffix(".new").write_text(_changed(rng, text))
            path.with_suffix(".new").replace(path)
        case "appended":
            path.write_text(f"{text}\nred")
        case "touched":
            path.touch()
        case "deleted":
            path.unlink()
