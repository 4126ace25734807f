"""A made-up key, transcripts that hold it, and a search for it that shares no code with riffd's."""

import base64
import hashlib
import json
import os
from pathlib import Path

import zstandard

from tests.builder import Transcript, broken_chain, call, result
from tests.facade import perform

KEY = "sk-made-up-7Qm2Xv9Lp4Rt8Zw1Nc6Hb3Jd5"
COVERED = "[REDACTED]".ljust(len(KEY), "*")


def contents(path):
    data = path.read_bytes()
    if not data.startswith(zstandard.FRAME_HEADER):
        return data
    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()


def holders(folder, *needles):
    """The files below a folder that hold the key's random part, or else any of these, in any letter case."""
    tail = KEY[-24:].encode()
    needles = [each.encode().lower() for each in needles] or [tail.lower(), base64.b64encode(KEY.encode())[:40].lower()]
    files = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    return sorted(
        str(path.relative_to(folder))
        for path in files
        if path.is_file() and any(map(contents(path).lower().__contains__, needles))
    )


def covered(data):
    return bytes(data).replace(KEY.encode(), COVERED.encode())


def sha256(data):
    return hashlib.sha256(data).hexdigest()


async def redact(service, secret=KEY, **options):
    return await perform(service, "redact", {"secret": secret, **options})


def leaky(transcript=None):
    transcript = transcript or Transcript()
    transcript.user(f"my key is {KEY}")
    transcript.assistant(call("t9", "Bash", command=f"echo '{json.dumps({'key': KEY})}'"))
    transcript.user(result("t9", KEY))
    transcript.assistant("noted")
    return transcript


async def started(start_service, **settings):
    service = await start_service(**settings)
    await service.catch_up()
    await service.store.flush()
    return service


def torn_in_a_leak():
    """Its repair's patch quotes the key, and its issue is keyed by a hash of that line."""
    transcript = leaky(broken_chain())
    transcript.records.append(b'{"type":"user","message":{"content":"again %b and\n' % KEY.encode())
    return transcript.turn(4)
