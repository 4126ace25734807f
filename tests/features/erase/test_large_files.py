"""Redaction takes bounded memory whatever a line's length, and a file that fails is named without stopping the rest."""

import os
import tracemalloc
from contextlib import contextmanager
from itertools import chain, repeat
from random import Random

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.editing import masking
from riffd.features.erase.staging import Stager
from riffd.features.erase.traces import SecretFinder
from riffd.storage.frames import compress_all, scan_intact_frames, unpacked
from riffd.transcript import secret as secret_module
from riffd.transcript.secret import Secret
from riffd.transcript.splices import Patched
from tests.acting import exported, problems
from tests.agents.subjects import SUBJECTS
from tests.builder import line_of, thinking, turns
from tests.features.erase.searching import COVERED, KEY, covered, holders, leaky, redact, started

MIB = 1 << 20
LINE_MIB = 96


def long_line():
    return chain(
        [b'{"type":"note","text":"%b ' % KEY.encode()], repeat(b"x" * MIB, LINE_MIB), [b' %b"}\n' % KEY.encode()]
    )


@contextmanager
def less_memory_than_the_line():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < LINE_MIB * MIB * 0.75
    finally:
        tracemalloc.stop()


def cover(path):
    masking.mask(Secret(KEY), str(path), path.stat().st_size, path.stat().st_mtime_ns)


def find(service):
    return SecretFinder(service.catalog, service.scope, Secret(KEY), refuses_common=True).find()


@pytest.mark.slow
@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_a_long_line_is_found_staged_and_masked_in_bounded_memory(home, start_service, subject):
    path = subject.place(home.path, healthy := subject.healthy(Random(0)))
    times = path.stat()
    with path.open("ab") as file:
        file.writelines(long_line())
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    service = await start_service(mode="observe")
    await service.catch_up()

    with less_memory_than_the_line():
        [trace] = find(service)
        staged = Stager(service.catalog, service.journal, Secret(KEY)).stage(trace.key, ())
        cover(path)

    assert trace.on_disk == 2
    assert trace.archived == {"1.zst": 2}
    assert trace.lines == [healthy.count(b"\n") + 1]
    assert trace.refusal is None
    assert len(staged.versions) == 1
    assert path.read_bytes().count(COVERED.encode()) == 2


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_compressed_long_line_is_masked_in_bounded_memory(home, is_damaged):
    packed = b"".join(compress_all(long_line()))
    path = home.write(zstandard.FRAME_HEADER + b"\xff" * 9 + packed if is_damaged else packed, "old.jsonl.zst")
    with less_memory_than_the_line():
        cover(path)
        size = scan_intact_frames(path, 1).size
    assert size == sum(map(len, long_line()))
    assert b"".join(unpacked(path)).count(COVERED.encode()) == 2


@given(
    st.lists(st.sampled_from([KEY, KEY[:20] + "…", "x" * 700, "\n", line_of(thinking(f"a {KEY} b")).decode()[:-1]])),
    st.integers(1, 900),
)
def test_the_result_does_not_depend_on_where_a_window_ends(parts, size):
    data, secret = "".join(parts).encode(), Secret(KEY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secret_module, "_WINDOW_BYTES", 1)
        patch.setattr(secret_module, "_MAX_THINKING_BYTES", 200)
        splices = list(secret.splices(data[start : start + size] for start in range(0, len(data), size)))
    assert Patched(BytesSource(data), splices).read(0, len(data)) == secret.mask(data)


@pytest.fixture
def short_parse_limit(monkeypatch):
    for module in ("traces", "staging"):
        monkeypatch.setattr(f"riffd.features.erase.{module}.MAX_PARSED_BYTES", 100)


@pytest.mark.usefixtures("short_parse_limit")
@pytest.mark.parametrize("structure", ["parentUuid", turns(1).last["uuid"], 'type":"user', "/home/dev/app"])
async def test_structure_is_refused_in_a_line_that_is_too_long_to_parse(home, start_service, structure):
    home.write(turns(1))
    with pytest.raises(RiffdError, match="structure"):
        await redact(await start_service(), structure)


@pytest.mark.usefixtures("short_parse_limit")
async def test_text_is_redacted_in_a_line_that_is_too_long_to_parse(home, start_service):
    path = home.write(leaky())
    await redact(service := await started(start_service))
    assert await exported(service, path) == covered(leaky())
    assert holders(home.path) == []
    assert await problems(service) == []


def run_out_of_memory(*_):
    raise MemoryError


@pytest.mark.parametrize("step", ["riffd.editing.masking.open_file", "riffd.features.erase.traces.open_file"])
async def test_a_file_that_runs_out_of_memory_is_named_and_the_rest_is_redacted(home, start_service, monkeypatch, step):
    failing, other = home.write(leaky(), "failing.jsonl"), home.write(leaky(), "other.jsonl")
    service, real = await started(start_service), masking.open_file
    monkeypatch.setattr(step, lambda path: run_out_of_memory() if path == str(failing) else real(path))
    done = await redact(service)
    left = {file["path"]: file["left"] for session in done["sessions"] for file in session["files"]}
    assert "out of memory" in left[str(failing)]
    assert other.read_bytes() == covered(leaky())


async def test_a_file_that_runs_out_of_memory_while_it_is_masked_is_named(home, start_service, monkeypatch):
    home.write(leaky())
    service = await started(start_service)
    monkeypatch.setattr(masking, "_writable", run_out_of_memory)
    [session] = (await redact(service))["sessions"]
    assert "out of memory" in session["files"][0]["left"]


async def test_an_archived_file_that_cannot_be_searched_is_named(home, start_service, monkeypatch):
    path = home.write(leaky())
    service = await started(start_service)
    monkeypatch.setattr("riffd.features.erase.traces.unpacked", run_out_of_memory)
    refusals = {os.path.basename(trace.path): trace.refusal for trace in find(service)}
    assert refusals == {path.name: None, "1.zst": "it could not be searched: out of memory"}


async def test_an_entry_that_cannot_be_staged_leaves_nothing_behind(home, start_service, monkeypatch):
    path = home.write(leaky())
    service = await started(start_service)
    monkeypatch.setattr("riffd.features.erase.staging.scan_intact_frames", run_out_of_memory)
    stager = Stager(service.catalog, service.journal, Secret(KEY))
    with pytest.raises(RiffdError, match="out of memory"):
        stager.stage(service.catalog.at(str(path)).key, ())
    assert stager.renamed == {}
    assert list(home.data.rglob("*.redacted")) == []


async def test_files_that_cannot_be_searched_do_not_make_a_secret_too_common(home, start_service):
    for number in range(25):
        home.write(b"not compressed", f"../../debug/{number}.jsonl.zst")
    (home.client / "history.jsonl").write_text("correct horse battery staple")
    home.write(b"correct horse battery staple", "memory/MEMORY.md")
    assert (await redact(await started(start_service), "correct horse battery staple"))["occurrences"] == 2
