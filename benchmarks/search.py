"""What the search index costs, and how fast it answers: `python -m benchmarks.search [PART]...`.

Exits 1 if the median of a query is over 300 ms with a daemon, or over 1 s without.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import anyio
import psutil

from benchmarks import pages
from benchmarks.corpus import write_corpus
from benchmarks.measuring import cpu_so_far, fresh_home, megabytes, run
from riffd.base.settings import DatabaseSettings
from riffd.features.search.storage import WritableStorage
from riffd.features.search.tables import PassageFilter, TextPart, TextRole
from riffd.features.search.tokenizer import phrase
from riffd.surreal.database import Database
from tests.home import RIFFD, Home

BUDGET_MS, BUDGET_WITHOUT_MS = 300, 1000
ROUNDS = 5
SAMPLE = 2000
_ENGINE_INDEX = """
DEFINE ANALYZER english TOKENIZERS blank, punct FILTERS lowercase, snowball(english);
DEFINE TABLE passage SCHEMALESS;
DEFINE INDEX words ON passage FIELDS text FULLTEXT ANALYZER english
"""


async def compare(folder: Path, texts: list[str]) -> None:
    """Each stores and indexes the same passages, in transactions of 200."""
    batches, word = [texts[start : start + 200] for start in range(0, len(texts), 200)], "file"

    async def report(name: str, fill: Callable[[], Awaitable[None]], ask: Callable[[], Awaitable[int]]) -> None:
        began = cpu_so_far(os.getpid())
        await fill()
        filled, asked = cpu_so_far(os.getpid()), time.perf_counter()
        [*_, found] = [await ask() for _ in range(ROUNDS)]
        milliseconds = 1000 * (time.perf_counter() - asked) / ROUNDS
        print(f"  {name:<10}{filled - began:6.2f} s of CPU{milliseconds:7.1f} ms for a word in {found}")

    async def fill_fts5() -> None:
        for batch in batches:
            for text in batch:
                tables.add(tables.file("sample"), 1, 1, 0, TextPart(TextRole.REPLY, text))
            tables.commit()

    async def ask_fts5() -> int:
        return len(tables.matching(phrase(word), PassageFilter()))

    async def fill_engine() -> None:
        for batch in batches:
            await database.execute("INSERT INTO passage $rows RETURN NONE", rows=[{"text": text} for text in batch])

    async def ask_engine() -> int:
        return len((await database.execute("SELECT VALUE id FROM passage WHERE text @@ $word", word=word))[0])

    print(f"{len(texts):,} passages of the corpus, {sum(map(len, texts)) / 1e6:.1f} million characters")
    (folder / "FTS5").mkdir()
    tables = WritableStorage(folder / "FTS5").open()
    await report("FTS5", fill_fts5, ask_fts5)
    await (database := Database(DatabaseSettings(), folder / "SurrealDB", "origin")).execute(_ENGINE_INDEX)
    await report("SurrealDB", fill_engine, ask_engine)
    await database.close()
    tables.close()
    print(f"  On disk: {megabytes(folder / 'FTS5'):.1f} and {megabytes(folder / 'SurrealDB'):.1f} MB")


def engines(home: Home, arguments: argparse.Namespace) -> bool:
    write_corpus(home.projects, 1, 0)
    run(home, [RIFFD, "run", "--once", "--mode", "observe"])
    run(home, [RIFFD, "search", "file"], (0, 1))
    tables = WritableStorage(home.data).open()
    texts = [text for file in tables.files.values() for _, text in tables.texts(file, PassageFilter())]
    anyio.run(compare, home.path, random.Random(0).sample(texts, min(SAMPLE, len(texts))))
    return True


def build(home: Home, arguments: argparse.Namespace) -> bool:
    """No passage is shared between files, so copies cost what distinct text does, but for having no new words."""
    write_corpus(home.projects, arguments.copies, 0)
    first_sync = run(home, [RIFFD, "run", "--once", "--mode", "observe"])
    first, again = (run(home, [RIFFD, "search", "file"], (0, 1)) for _ in range(2))
    size, index, archive = map(megabytes, (home.projects, home.data / "search", home.data / "archive"))
    print(f"The index of {size:.0f} MB: {first.cpu - again.cpu:.1f} s of CPU, {first.peak_mib:.0f} MiB, {index:.0f} MB")
    print(
        f"  The initial load, with no message rows: {first_sync.cpu:.1f} s of CPU, and an archive of {archive:.0f} MB"
    )
    forgetting = run(home, [RIFFD, "forget", "--yes", max(home.projects.rglob("*.jsonl"))])
    print(f"  `riffd forget`, which writes it again: {forgetting.cpu:.1f} s of CPU")
    daemon = home.daemon("--mode", "observe")
    daemon.wait_until()
    real = {
        "a common word": ["the"],
        "a common phrase": ['"the file"'],
        "three common words": ["test", "file", "error"],
        "forty common words": _COMMON.split(),
        "nothing": ["xylophone"],
    }
    return max(time_queries(home, real, daemon.process.pid)) <= BUDGET_MS


_COMMON = (
    "the a to and of in is for with this that if not it on as be from or are by an at file test use all new "
    "line self return import def none true false name type content message"
)


def time_queries(home: Home, queries: dict[str, list[str]], daemon_pid: int | None = None) -> list[float]:
    """The medians, with the command's start-up. CPU is the command's and the daemon's together."""
    print(f"{'With a daemon' if daemon_pid else 'With no daemon':<34} sessions  median ms  CPU ms")
    spent, medians = partial(cpu_so_far, daemon_pid) if daemon_pid else lambda: 0.0, []
    for label, words in queries.items():
        total, began = home.riffd("search", "--json", "-n", "1", *words).json["total"], spent()
        costs = [run(home, [RIFFD, "search", *words], (0, 1)) for _ in range(ROUNDS)]
        cpu = statistics.median(cost.cpu for cost in costs) + (spent() - began) / ROUNDS
        medians.append(1000 * statistics.median(cost.wall for cost in costs))
        print(f"  {label:<32}{total:>9,}{medians[-1]:>11.0f}{1000 * cpu:>8.0f}", flush=True)
    return medians


def queries(home: Home, arguments: argparse.Namespace) -> bool:
    pages.fill(home, arguments.sessions)
    run(home, [RIFFD, "run", "--once"])
    first = run(home, [RIFFD, "search", pages.RARE])
    print(f"{arguments.sessions:,} sessions, {megabytes(home.projects):.0f} MB: indexed in {first.cpu:.1f} s of CPU")
    words = pages.WORDS
    cases = {
        "a rare word": [pages.RARE],
        "a word in all": [pages.COMMON],
        "a phrase in nearly all": [f'"{words[0]} {words[1]}"'],
        "three words in nearly all": words[:3],
        "forty words of all kinds": words[::250],
        "the forty commonest words": words[:40],
        "a word in all, filtered": [pages.COMMON, "--role", "tool", "--since", "2026-04-01", "--project", "project7"],
        "nothing": ["xylophone"],
        "symbols": ["=>"],
    }
    without = time_queries(home, {label: cases[label] for label in ("a rare word", "a word in all", "nothing")})
    daemon = home.daemon()
    daemon.wait_until()
    medians = time_queries(home, cases, daemon.process.pid)
    time_queries(home, {"--all, which has no budget": ["--all", "xylophone"]}, daemon.process.pid)
    return max(medians) <= BUDGET_MS and max(without) <= BUDGET_WITHOUT_MS


def main() -> None:
    parts = {part.__name__: part for part in (engines, build, queries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--sessions", type=int, default=5000, help="for queries")
    parser.add_argument("--copies", type=int, default=45, help="of the corpus, for build")
    arguments, is_in_budget = parser.parse_args(), True
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {min(unknown)}")
    for name in arguments.parts or parts:
        with fresh_home() as home:
            is_in_budget &= parts[name](home, arguments)
        print(f"The load average is {psutil.getloadavg()[0]:.1f}.", flush=True)
    sys.exit(0 if is_in_budget else "A median is over its budget.")


if __name__ == "__main__":
    main()
