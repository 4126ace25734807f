import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from riffd.transcript.passages.prose import MAX_PASSAGE, MIN_PASSAGE, is_passage
from riffd.transcript.passages.scanner import RepeatScanner
from tests.transcript.passages.texts import examples, prose, splitters

PIECES = [prose(1, 210), prose(1, 210)[:90], prose(2, 60), prose(3, 120), "-" * 110, "\n", " ", "x"]
tangled_texts = st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=3), min_size=1, max_size=2).flatmap(
    lambda units: st.lists(st.sampled_from(["".join(unit) for unit in units]), min_size=2, max_size=5).map("".join)
)


def scan(chunks, earlier=()):
    scanner = RepeatScanner(earlier)
    return [span for chunk in chunks for span in scanner.scan(chunk)] + scanner.finish()


@examples
@given(tangled_texts, splitters)
def test_any_split_gives_the_same_repeats(text, split):
    assert scan(split(text)) == scan([text])
    assert scan(split(text), earlier=PIECES[:1]) == scan([text], earlier=PIECES[:1])


@examples
@given(tangled_texts)
def test_every_repeat_is_a_copy_of_all_the_text_kept_before_it(text):
    kept, offset = "", 0
    for start, end in scan([text]):
        kept += text[offset:start]
        offset = end
        assert is_passage(kept)
        assert end - start >= MIN_PASSAGE
        assert kept.startswith(text[start:end])
        assert not kept[end - start :].strip()


@examples
@given(tangled_texts)
def test_a_repeat_is_found_wherever_a_brute_force_search_finds_one(text):
    doubled = [end for end in range(len(text) // 2 + 1) if text.startswith(text[:end], end) and is_passage(text[:end])]
    spans = scan([text])
    assert not doubled or spans[0].start <= doubled[0]


def test_the_stated_lengths_are_the_limits():
    for length, repeats in [(MIN_PASSAGE - 1, 0), (MIN_PASSAGE, 1), (MAX_PASSAGE, 1), (MAX_PASSAGE + 1, 0)]:
        assert len(scan([prose(1, length) * 2])) == repeats


def test_a_passage_may_open_with_a_long_rule():
    text = "-" * 300 + prose(1)
    assert scan([text * 2]) == [(600, 1200)]


def test_memory_stops_growing():
    scanner, chunk = RepeatScanner(), "-" * 10_000
    scanner.scan("x" + chunk * 11)
    tracemalloc.start()
    for _ in range(100):
        scanner.scan(chunk)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 10_000
