"""What a copy holds, for every pair of agents. The models of the clients say what a resume sends."""

import json
from pathlib import Path
from random import Random

import pytest

from riffd.base.source import BytesSource
from tests import builder
from tests.acting import about
from tests.agents import refused
from tests.agents.codex.builder import rollouts
from tests.agents.subjects import SUBJECTS
from tests.features.convert.sessions import RECORDINGS, deep_output, markers
from tests.home import PUBLIC

REFUSAL = '400 {"type":"error","error":{"type":"invalid_request_error","message":"Nobody has seen this before."}}'


@pytest.fixture
async def service(start_service):
    return await start_service()


@pytest.fixture
def convert(home, service):
    async def convert(source, data=None, **options):
        """Returns the result, and what a resume of the copy sends. The copy must be faultless."""
        path = source if data is None else SUBJECTS[source].place(home.path, bytes(data))
        before = path.read_bytes()
        result = await about(service, "convert", path, **options)
        copy, subject = Path(result["path"]).read_bytes(), SUBJECTS[result["agent"]]
        assert path.read_bytes() == before
        assert not subject.api_faults(copy)
        assert (await about(service, "explain", result["path"]))["issues"] == []
        return result, subject.sent(copy)

    return convert


def omitted(result):
    return {each["kind"]: each["count"] for each in result["omitted"] if each["kind"] != "reasoning"}


@pytest.mark.parametrize("source", SUBJECTS)
@pytest.mark.slow
async def test_every_recording_sends_the_same_markers_in_every_agent(convert, source):
    differences = {}
    for name, data in RECORDINGS.items():
        for target in SUBJECTS if name.startswith(source) else ():
            _, sent = await convert(source, data, to=target)
            if difference := markers(sent) ^ markers(SUBJECTS[source].sent(data)):
                differences[name, target] = difference
    # The client sends a file that it attached after a compaction, which the model of the client does not know.
    attached = {("claude/2.1.328-compact", target): {"OUT_1"} for target in SUBJECTS if source == "claude"}
    assert differences == attached


@pytest.mark.parametrize("agent", SUBJECTS)
async def test_a_damaged_session_is_copied_as_repaired(convert, agent):
    subject = SUBJECTS[agent]
    for seed, fault in enumerate(subject.faults):
        damaged = subject.plant(subject.healthy(random := Random(seed)), [fault], random)
        result, _ = await convert(agent, damaged.data, to="pi")
        missing = markers(" ".join(damaged.surviving)) - markers(Path(result["path"]).read_text())
        may_be_rewind = fault == "stale_name"
        assert "unrepaired" in omitted(result) if may_be_rewind else not missing, fault


@pytest.mark.slow
@pytest.mark.skipif(not PUBLIC.exists(), reason="the public transcripts are not in the repository")
async def test_every_public_transcript_converts_to_every_agent(home, service, convert):
    converted = 0
    for path in sorted(PUBLIC.rglob("*.jsonl")):
        placed = home.write(path.read_bytes())
        summary = SUBJECTS["claude"].inspector.read(source := BytesSource(path.read_bytes())).summarise(source)
        for target in SUBJECTS if summary.messages and not summary.is_subagent else ():
            result, _ = await convert(placed, to=target)
            converted += result["tokens"] <= 100_000
    assert converted > 100


@pytest.mark.parametrize("agent", SUBJECTS)
async def test_an_output_that_does_not_fit_keeps_both_ends_and_says_where_the_rest_is(convert, agent):
    data = refused.data_of(refused.with_call(agent, deep_output(30_000)))
    result, sent = await convert(agent, data)
    assert ("DEEP_1" in sent, omitted(result)) == (True, {})
    result, sent = await convert(agent, data, max_tokens=2000)
    assert markers(sent) == markers(SUBJECTS[agent].sent(data)) - {"DEEP_1"}
    assert "`riffd export " in sent
    assert (omitted(result), 1500 < result["tokens"] <= 2000) == ({"shortened": 1}, True)


def long_session(turns, prompt_size, output_size):
    session = builder.Transcript()
    for n in range(turns):
        session.user(f"USER_{n} {'p ' * (prompt_size // 2)}")
        session.assistant(builder.call(f"t{n}"))
        session.user(builder.result(f"t{n}", f"OUT_{n} {'o ' * (output_size // 2)}"))
        session.assistant(builder.text(f"DONE_{n}"))
    return session


async def test_outputs_are_shortened_then_calls_dropped_and_prompts_go_last(convert):
    def numbers(sent, prefix):
        return sorted(int(each.partition("_")[2]) for each in markers(sent) if each.startswith(prefix))

    session, everything = long_session(50, 400, 4000), list(range(50))
    result, sent = await convert("claude", session, to="codex", max_tokens=20_000)
    assert numbers(sent, "OUT") == numbers(sent, "USER") == everything
    assert set(omitted(result)) == {"shortened"}
    assert len(sent.split("OUT_0 ")[1].split("DONE")[0]) < len(sent.split("OUT_49 ")[1].split("DONE")[0])

    result, sent = await convert("claude", session, to="codex", max_tokens=8000)
    assert numbers(sent, "USER") == numbers(sent, "DONE") == everything
    assert 0 < omitted(result)["calls"] < 50
    assert numbers(sent, "OUT") == everything[omitted(result)["calls"] :]

    result, sent = await convert("claude", session, to="codex", max_tokens=2000)
    assert numbers(sent, "USER") == everything[-len(numbers(sent, "USER")) :] != everything
    assert result["tokens"] <= 2000
    assert "older parts were left out" in sent


async def test_one_huge_prompt_does_not_push_out_the_others(convert):
    (session := long_session(3, 10, 10)).user(f"USER_8 {'word ' * 200_000} USER_9")
    _, sent = await convert("claude", session, to="pi")
    assert markers(sent) >= {"USER_0", "OUT_0", "USER_8", "USER_9"}


async def test_no_part_of_a_secret_is_left_at_a_cut(convert):
    keys = " ".join(f"fake-{n:04}-{'k' * 40}-end" for n in range(1000))
    _, sent = await convert("claude", refused.with_call("claude", keys), max_tokens=1000)
    assert sent.count("fake-") == sent.count("-end") == sent.count("k" * 40) > 10


@pytest.mark.parametrize("agent", SUBJECTS)
async def test_the_copy_of_a_refused_session_is_plain(convert, agent):
    image, arguments = refused.png(), {"x y" * 90: {"deep": [1e300]}, "command": refused.long_text(50_000)}
    session = refused.with_call(agent, "OUT_2 \0", arguments, [image])
    healthy = refused.data_of(refused.with_call(agent, images=[image]))
    assert image in Path((await convert(agent, healthy))[0]["path"]).read_text()

    refused.refuse(agent, session, REFUSAL)
    result, sent = await convert(agent, refused.data_of(session))
    copy = Path(result["path"]).read_text()
    assert markers(sent) >= {"USER_1", "USER_2", "OUT_2"}
    assert [each for each in (image, "x y", "\\u0000", "Nobody has seen") if each in copy] == []
    assert omitted(result) == {"media": 1, "shortened": 1}


async def test_a_refusal_for_size_halves_a_session_that_fits_the_budget(convert):
    refused.refuse("claude", session := long_session(20, 10, 8000), "400 prompt is too long")
    result, sent = await convert("claude", session)
    assert 15_000 < result["tokens"] < 21_000
    assert markers(sent) == {f"{word}_{n}" for word in ("USER", "OUT", "DONE") for n in range(20)}


async def test_converting_back_and_forth_keeps_one_note_and_the_tools(convert):
    session = builder.Transcript()
    session.user("/usr/bin is USER_1")
    session.assistant({**builder.call("t1"), "name": "Bash", "input": {"command": "make CALL_1"}})
    session.user(builder.result("t1", "OUT_1"))
    session.assistant(builder.text("DONE_1"))
    result, _ = await convert("claude", session)
    tools = {"codex": "exec_command", "gemini": "run_shell_command", "pi": "bash", "claude": "Bash"}
    for target in [*tools] * 2:
        result, sent = await convert(Path(result["path"]), to=target)
        assert markers(sent) >= {"USER_1", "OUT_1", "DONE_1"}
        assert sent.count("<riffd-note>") == 1
        assert f'"name":{json.dumps(tools[target])}' in Path(result["path"]).read_text()


@pytest.mark.parametrize("name", ["compact_encrypted", "compact_mid_turn"])
async def test_an_encrypted_summary_is_replaced_by_the_history_before_it(convert, name):
    result, sent = await convert("codex", data := rollouts()[f"recorded/{name}"], to="claude")
    assert markers(sent) == markers(data.decode())
    assert omitted(result)["encrypted_summary"] == 1


async def test_a_fork_holds_what_it_inherits_or_says_that_it_is_missing(home, service, convert):
    base, fork = (data for name, data in sorted(rollouts().items()) if name.startswith("recorded/fork/"))
    result, alone = await convert("codex", fork, to="pi")
    assert omitted(result)["missing_base"] == 1
    base_path = SUBJECTS["codex"].place(home.path, base)
    result, sent = await convert("codex", fork, to="pi")
    assert markers(sent) > markers(alone)
    assert "missing_base" not in omitted(result)
    await service.catch_up()
    await about(service, "forget", base_path)
    result, sent = await convert("codex", fork, to="pi")
    assert markers(sent) == markers(alone)
    assert omitted(result)["missing_base"] == 1


async def test_codexs_first_format_converts(home, convert):
    said = [("user", "input_text", "USER_1"), ("assistant", "output_text", "DONE_1")]
    items = [{"type": "message", "role": role, "content": [{"type": kind, "text": text}]} for role, kind, text in said]
    header = {"id": (session := "0199c0de-0000-7000-8000-000000000001"), "timestamp": "2025-06-01T09:00:00.000Z"}
    (path := home.path / f".codex/sessions/rollout-2025-06-01T09-00-00-{session}.jsonl").parent.mkdir(parents=True)
    path.write_text("".join(f"{json.dumps(each)}\n" for each in ({**header, "instructions": None}, *items)))
    assert markers((await convert(path))[1]) == {"USER_1", "DONE_1"}
