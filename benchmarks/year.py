"""A year of use, week by week, with a limit on the archive's age or on its size.

No clock is faked. The first week's sessions are dated a year ago, and each week's limits in days are longer by the time
that is left until today.
"""

import os
import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from benchmarks.corpus import copy_of_originals
from benchmarks.measuring import fresh_home
from tests.builder import broken_chain
from tests.features.erase.aging import dated
from tests.home import Home

WEEKS = 52
_WEEKS_ON_DISK = 4
"""Claude Code deletes a transcript after 30 days."""
_MAX_DAYS, _MAX_MEGABYTES, _MESSAGE_DAYS = 90, 8, 30


def year(full: bool) -> Iterator[str]:
    for name, by_age in ((f"max_days = {_MAX_DAYS}", True), (f"max_megabytes = {_MAX_MEGABYTES}", False)):
        with fresh_home() as home:
            sizes, written, hashes = _play(home, by_age=by_age, share=1 if full else 4)
            peaks = ", ".join(f"{max(sizes[start : start + 13]) / 1e6:.0f}" for start in range(0, WEEKS, 13))
            yield f"a year with {name}: {written / 1e6:.0f} MB written; riffd's peak in each quarter is {peaks} MB"
            yield f"  {_restore_all(home, hashes)}"


def _play(home: Home, *, by_age: bool, share: int) -> tuple[list[int], int, dict[Path, bytes]]:
    """Returns riffd's size after each week, the bytes written, and each file's hash when the client deleted it."""
    sizes, weeks, written, hashes = list[int](), list[list[Path]](), 0, dict[Path, bytes]()
    home.scan_for_secrets().riffd("search", "anything")  # A single run keeps the index up to date only if there is one.
    for week in range(WEEKS):
        days_ago = 7 * (WEEKS - week)
        files = dict(list(copy_of_originals(week).items())[week % share :: share])
        files[f"damaged/{week:08x}-0000-4000-8000-000000000000.jsonl"] = bytes(broken_chain())
        weeks.append([_write(home.projects / name, data, days_ago) for name, data in files.items()])
        written += sum(map(len, files.values()))
        for path in weeks[-1 - _WEEKS_ON_DISK] if week >= _WEEKS_ON_DISK else ():
            hashes[path] = sha256(path.read_bytes()).digest()
            path.unlink()
        limit = f"max_days = {days_ago + _MAX_DAYS}" if by_age else f"max_megabytes = {_MAX_MEGABYTES * 4 // share}"
        home.configure(
            f"[database]\nmessage_days = {days_ago + _MESSAGE_DAYS}\n[archive]\nprune_only_copies = true\n{limit}\n"
        )
        if (ran := home.riffd("run", "--once")).code:
            raise RuntimeError(ran.err)
        sizes.append(home.riffd("status", "--json").json["disk"]["bytes"])
    return sizes, written, hashes


def _write(path: Path, data: bytes, days_ago: int) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(dated(data, days_ago))
    os.utime(path, (time.time() - days_ago * 86400,) * 2)
    return path


def _restore_all(home: Home, hashes: dict[Path, bytes]) -> str:
    spared = home.riffd("sessions", "--archived", "--json").json["sessions"]
    if (verified := home.riffd("verify")).code or (restored := home.riffd("restore", "--all")).code:
        raise RuntimeError(verified.out if verified.code else restored.out + restored.err)
    paths = [Path(each["path"]) for each in spared]
    exact = sum(path.exists() and sha256(path.read_bytes()).digest() == hashes[path] for path in paths)
    if exact < len(spared):
        raise RuntimeError(f"only {exact} of {len(spared)} sessions were restored byte for byte")
    return f"all {len(spared)} deleted sessions that the limits spared were restored byte for byte"
