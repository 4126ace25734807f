"""Here every transcript is long enough to have checkpoints."""

import random
from collections import deque

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.agents.claude import reading
from riffd.base import saved
from riffd.base.source import BytesSource
from riffd.features.duplicates.counting import DuplicateCounter
from riffd.features.reads.finder import ReadFinder
from riffd.storage import checkpoints
from riffd.transcript.reading import records_in
from tests.acting import about, append, fix, problems, query
from tests.builder import broken_chain, call, line_of, result, turns
from tests.damage import FAULTS, healthy_conversation, plant
from tests.facade import perform
from tests.judging import INSPECTOR, fixed

SECRET = "sk-live-4f9Qz7Lm2Xw8Rt5Vb3Nc"
seeds = st.integers(0, 2**32).map(random.Random)
faults = st.lists(st.sampled_from(sorted(FAULTS)), max_size=3)


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr(checkpoints, "FROM_BYTES", 1)


def checkpoints_in(home):
    return sorted(home.data.glob("archive/*/checkpoint-*"))


def unpacked(path):
    return zstandard.ZstdDecompressor().stream_reader(path.read_bytes()).read()


def everything_in(value):
    """Its attributes at any depth, whether or not they are declared as its state."""
    if isinstance(value, saved.Saved):
        return {name: everything_in(each) for name, each in vars(value).items() if name != "last_context"}
    if isinstance(value, dict):
        return [(key, everything_in(each)) for key, each in value.items()]
    return list(value) if isinstance(value, deque) else value


def talkative():
    """It repeats a read and a long text, and so does what is appended to it."""
    transcript = turns(2)
    for number in range(2):
        repeat_itself(transcript, number)
    return transcript


def repeat_itself(transcript, number):
    start = len(transcript.records)
    transcript.assistant(" ".join(f"word{n * 7919 % 1000}" for n in range(90)), response="long")
    transcript.assistant(call(f"again{number}", file_path="/app/same"), response="long")
    transcript.user(result(f"again{number}", "the same"))
    return b"".join(map(line_of, transcript.records[start:]))


async def synced(start_service, **settings):
    await (service := await start_service(**settings)).catch_up()
    await service.store.flush()
    return service


async def tables(service):
    names = ("message", "reread", "duplicate", "response", "response_tally", "outline")
    return {name: await query(service, f"SELECT * FROM {name}") for name in names}


@settings(max_examples=60)
@given(seeds, faults)
def test_a_checker_that_is_saved_and_loaded_at_any_line_finds_the_same(random, names):
    data = bytes(plant(healthy_conversation(random), names, random))
    start = b"".join((lines := data.splitlines(keepends=True))[: random.randint(1, len(lines))])
    first, second, source = INSPECTOR.read(BytesSource(start)), INSPECTOR.checker(), BytesSource(data)
    if parts := list(first.save()):
        second.load(iter(parts))
        second.feed(data[len(start) :])
        whole = INSPECTOR.read(source)
        assert second.check(source, quick=True).issues == whole.check(source).issues
        assert second.outline(source) == whole.outline(source)
        assert second.summarise(source) == whole.summarise(source)


def test_a_loaded_session_has_every_attribute_as_it_was():
    transcript = talkative()
    transcript.compact()
    transcript.records += [b"torn\n", transcript.records[1]]
    first, second = INSPECTOR.read(BytesSource(bytes(transcript.turn(3)))), INSPECTOR.checker()
    second.load(iter(first.save()))
    assert everything_in(second.session) == everything_in(first.session)


def test_loaded_detectors_have_every_attribute_as_it_was():
    def fresh():
        return DuplicateCounter("seed", 0), ReadFinder(INSPECTOR.agent, 600)

    transcript, (counter, finder) = talkative(), fresh()
    transcript.user(result("early"))
    transcript.assistant(call("running"))
    for line, record in records_in(INSPECTOR.agent.records, BytesSource(bytes(transcript))):
        counter.read(line, record)
        finder.feed(record)
    counter.take_changed()
    for original, loaded in zip((counter, finder), fresh(), strict=True):
        saved.load(loaded, saved.dump(original))
        assert everything_in(loaded) == everything_in(original)


async def test_after_a_restart_only_the_append_is_read_and_the_rows_are_those_of_a_rebuild(
    home, start_service, monkeypatch
):
    path = home.write(transcript := talkative())
    await synced(start_service)
    append(path, added := repeat_itself(transcript, 2))
    decoded, decode = set(), reading._decode
    monkeypatch.setattr(reading, "_decode", lambda line: decoded.add(line) or decode(line))
    service = await start_service()
    await service.scheduler.follow_now(str(path))
    await service.views.feed(service.fallback).catch_up()
    await service.store.flush()
    assert service.statistics.bytes_read == len(added)
    title = line_of(transcript.records[0]).rstrip()
    assert decoded == {title, *added.splitlines(keepends=True)}
    resumed = await tables(service)
    assert len(resumed["reread"]) == 2
    assert resumed["duplicate"]
    for checkpoint in checkpoints_in(home):
        checkpoint.unlink()
    await service.store.reset(service.tables.discard)
    await service.store.flush()
    assert await tables(service) == resumed
    assert await problems(service) == []


async def test_an_edit_in_the_middle_voids_the_checkpoint(home, start_service):
    path = home.write(turns(40))
    await synced(start_service, mode="observe")
    path.write_bytes(bytes(turns(41)).replace(b'"USER_20"', b'"       "'))
    service = await synced(start_service, mode="observe")
    assert [issue.rule for issue in service.catalog.at(str(path)).issues] == ["blank-text"]


SPOILERS = {
    "cut short": lambda path: path.read_bytes()[:-40],
    "a wrong checksum": lambda path: path.read_bytes()[:-4] + b"oops",
    "other types": lambda path: zstandard.compress(unpacked(path).replace(b'"roots":', b'"roots":-0.5,"_":')),
    "another release": lambda path: zstandard.compress(unpacked(path).replace(b'"made_by":"', b'"made_by":"0')),
}


async def test_a_checkpoint_that_is_not_intact_is_passed_over(home, start_service):
    path = str(home.write(turns()))
    service = await synced(start_service)
    [checkpoint] = (each for each in checkpoints_in(home) if each.name == "checkpoint-checker")
    intact, entry, loaded = checkpoint.read_bytes(), service.catalog.at(path), []
    for name, spoil in {"intact": lambda _: intact, **SPOILERS}.items():
        checkpoint.write_bytes(intact)
        checkpoint.write_bytes(spoil(checkpoint))
        loaded += [name] if service.checkpoints.load_checker(entry, INSPECTOR, lambda _: True) else []
    assert loaded == ["intact"]


async def test_a_checkpoint_that_lies_causes_no_repair(home, start_service):
    path = home.write(transcript := turns())
    await synced(start_service)
    checkpoint, link = checkpoints_in(home)[0], '"{uuid}","{parentUuid}"'.format
    true, false = link(**transcript.records[5]), link(**transcript.records[5] | {"parentUuid": "gone"})
    lie = unpacked(checkpoint).replace(true.encode(), false.encode()).replace(b'"roots":1', b'"roots":2')
    checkpoint.write_bytes(zstandard.compress(lie))
    append(path, line_of(transcript.user("more")))
    await (service := await start_service()).scheduler.follow_now(str(path))
    assert [issue.rule for issue in service.catalog.at(str(path)).issues] == ["broken-chain"]
    await service.catch_up()
    assert path.read_bytes() == bytes(transcript)
    assert service.catalog.at(str(path)).issues == ()


async def test_a_repair_after_a_restart_is_the_usual_one(home, start_service):
    path = home.write(broken_chain())
    await synced(start_service, mode="observe")
    await fix(service := await start_service(), path)
    assert path.read_bytes() == fixed(broken_chain())
    assert await problems(service) == []


async def test_forgetting_erases_them(home, start_service):
    path = home.write(turns())
    service = await synced(start_service)
    assert len(checkpoints_in(home)) == 2
    await about(service, "forget", path)
    assert checkpoints_in(home) == []


async def test_excluding_erases_them(home, start_service):
    home.write(turns())
    await synced(start_service)
    await synced(start_service, exclude=["/home/dev/app"])
    assert checkpoints_in(home) == []


async def test_pruning_a_version_erases_them(home, start_service):
    path = home.write(turns())
    service = await synced(start_service)
    entry = service.catalog.at(str(path))
    service.catalog.drop_version(entry, entry.current)
    assert checkpoints_in(home) == []


async def test_redacting_leaves_the_secret_in_none(home, start_service):
    transcript = turns()
    transcript.assistant(f"{SECRET} " + " ".join(f"word{n}" for n in range(90)))
    home.write(transcript)
    service = await synced(start_service)
    assert any(SECRET.encode() in unpacked(each) for each in checkpoints_in(home))
    await perform(service, "redact", {"secret": SECRET})
    assert not any(SECRET.encode() in unpacked(each) for each in checkpoints_in(home))
