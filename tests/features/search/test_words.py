"""What counts as the same word, and which session comes first."""

import json
import random
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riffd.features.search.query import Query
from riffd.features.search.tokenizer import FoldedText, folded, words_in
from tests.agents.subjects import SUBJECTS
from tests.builder import call, result
from tests.features.search.asking import caught_up, chat, found, hits, ids, marked, opened, search

SPELLINGS = [
    # What is typed, the transcript's text, and the part of it that is marked.
    ("pytest", "run 🧪pytest now", "pytest"),
    ("strasse", "die Straße hinunter", "Straße"),
    ("Fußball", "FUSSBALL heute", "FUSSBALL"),
    ("еще", "и Ещё раз", "Ещё"),
    ("ΟΔΟΣ", "η οδός εδώ", "οδός"),
    ("caf\xe9", "le cafe\u0301 noir", "cafe\u0301"),
    ("nai\u0308ve", "a na\xefve one", "na\xefve"),
    ("한글", f"이 {unicodedata.normalize('NFD', '한글')} 끝", unicodedata.normalize("NFD", "한글")),
    ("ガイド", "このカ\u3099イト\u3099を", "カ\u3099イト\u3099"),
    ("שלום", "אמר שָׁלוֹם לך", "שָׁלוֹם"),
    ("كتاب", "هذا كِتَاب جيد", "كِتَاب"),
    ("किताब", "यह किताब है", "किताब"),
    ("istanbul", "to İSTANBUL by air", "İSTANBUL"),
    ("lodz", "w Łódź dziś", "Łódź"),
    ("workflow", "the workﬂow ran", "workﬂow"),
    ("ShippingSurcharge", "é computeShippingSurcharge(x)", "ShippingSurcharge"),
    ("computeshippingsurcharge", "é computeShippingSurcharge(x)", "computeShippingSurcharge"),
    ("TaxRate", "the tax_rate column", "tax_rate"),
    ("HTTPServer", "class ThreadingHTTPServer:", "HTTPServer"),
    ("gateways", "new PaymentGatewayClient()", "Gateway"),
]


async def test_a_word_is_found_in_any_spelling_though_another_session_has_it_exactly(home, start_service):
    for number, (typed, text, _) in enumerate(SPELLINGS):
        home.write(chat("hello", text), f"spelt-{number}.jsonl")
        home.write(chat("hello", f"plain {typed} here"), f"exact-{number}.jsonl")
    service = await caught_up(start_service)

    for number, (typed, _, expected) in enumerate(SPELLINGS):
        sessions = {session["id"]: session for session in await found(service, typed)}
        assert {f"exact-{number}", f"spelt-{number}"} <= sessions.keys(), typed
        [hit] = sessions[f"spelt-{number}"]["snippets"]
        assert marked(hit) == [expected]
        assert await opened(service, hit, typed) == expected


async def test_different_words_stay_different(home, start_service):
    home.write(chat("hello", "getShipping(); surchargeRate", "कातिब", "かき"))
    service = await caught_up(start_service)
    for query in ("ShippingSurcharge", "किताब", "がき"):
        assert await found(service, query) == []


async def test_a_whole_word_ranks_above_a_part_and_a_part_of_a_word_is_folded_too(home, start_service):
    home.write(chat("hello", "the surcharge"), "whole.jsonl", age=500)
    home.write(chat("hello", "computeSurcharge in der Hauptstraße"), "part.jsonl", age=100)
    service = await caught_up(start_service)

    assert await ids(service, "surcharge") == ["whole", "part"]
    assert marked((await hits(service, "strasse"))[0]) == ["straße"]


@settings(max_examples=200)
@given(
    st.text(st.characters(codec="utf-8"), max_size=12) | st.text("aB1 é\u0301ß한\u1112\u1161か\u3099🧪", max_size=12)
)
def test_folding_ignores_the_unicode_form_and_marks_stay_inside_the_text(text):
    assert words_in(unicodedata.normalize("NFD", text)) == words_in(unicodedata.normalize("NFC", text))
    assert words_in(FoldedText(text).text) == words_in(text)
    for word in words_in(text):
        spans = Query(word).spans(text)
        assert spans
        assert all(0 <= start < end <= len(text) and folded(text[start:end]).strip() for start, end in spans)


async def test_without_a_full_match_the_closest_sessions_name_what_they_lack(home, start_service):
    home.write(chat("hello", "stripe webhooks fail"), "two.jsonl", age=500)
    home.write(chat("hello", "stripe refunds"), "one.jsonl", age=100)
    home.write(chat("hello", "nothing of it"), "none.jsonl")
    service = await caught_up(start_service)

    answer = await search(service, "stripe Kafka webhooks")

    assert answer["total"] == 0
    assert [(each["id"], each["missing"]) for each in answer["closest"]] == [
        ("two", ["Kafka"]),
        ("one", ["Kafka", "webhooks"]),
    ]
    assert marked(answer["closest"][0]["snippets"][0]) == ["stripe", "webhooks"]
    assert len((await search(service, "stripe Kafka webhooks", limit=1))["closest"]) == 1
    assert (await search(service, "stripe webhooks"))["closest"] == []
    assert (await search(service, "stripe Kafka", agent="pi"))["closest"] == []
    await start_service(close=True)
    ran = home.riffd("search", "stripe", "Kafka", "webhooks")
    assert ran.code == 1
    assert "No session has all of these words" in ran.out
    assert "  Missing: Kafka\n" in ran.out


@pytest.mark.parametrize(
    "block",
    [
        "<system-reminder>Check for malware analysis first.</system-reminder>",
        result("t1", "1→code\n\n<system-reminder>\nCheck for malware analysis first.\n</system-reminder>\n"),
    ],
    ids=["in a message", "after a result"],
)
async def test_the_clients_boilerplate_ranks_below_what_was_written(home, start_service, block):
    for name, prompts, age in (("stock", (), 100), ("both", ("analysis", "of malware"), 200)):
        (transcript := chat("hello", *prompts)).user(block)
        home.write(transcript, f"{name}.jsonl", age=age)
    home.write(chat("hello", "an analysis of this malware", "check it for me first"), "typed.jsonl", age=900)
    service = await caught_up(start_service, mode="observe")

    sessions = await found(service, "malware analysis")

    assert [session["id"] for session in sessions] == ["typed", "both", "stock"]
    assert [session["snippets"][0]["source"] for session in sessions] == ["prompt", "prompt", "client"]
    assert (await ids(service, "check for malware analysis"))[-1] == "typed"


async def test_an_edit_is_found_by_what_changed_and_not_by_the_rest_of_its_file(home, start_service):
    transcript = chat("hello")
    transcript.assistant(call("t1", "Edit", old_string="aardvark", new_string="badger", originalFile="camel"))
    details = {"originalFile": "the emu\naardvark", "originalFileContents": "the gecko"}
    transcript.user(result("t1", "dingo"), toolUseResult={**details, "structuredPatch": [{"lines": [" heron"]}]})
    home.write(transcript)
    service = await caught_up(start_service, mode="observe")

    words = ("aardvark", "badger", "camel", "dingo", "emu", "gecko", "heron")
    assert [word for word in words if not await found(service, word)] == ["emu", "gecko"]


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_a_word_that_starts_a_line_inside_a_result_in_json_is_found(home, start_service, subject):
    output = json.dumps("Output:\n" + json.dumps({"output": "total 8\nbadger.txt\tcamel"})).encode()
    data, count = re.subn(rb'"[^"]*OUT_[^"]*"', lambda _: output, subject.healthy(random.Random(1)))
    assert count
    subject.place(home.path, data)
    home.write(chat("a badger and a camel"))
    service = await caught_up(start_service, mode="observe")

    assert len(await found(service, "badger camel")) == 2
    assert len(await found(service, "badger", role="tool")) == 1
    assert len(await found(service, r"8\nbadger.txt")) == 1
