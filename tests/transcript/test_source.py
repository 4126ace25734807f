from hypothesis import given
from hypothesis import strategies as st

from riffd.base.source import BytesSource, lines
from riffd.transcript.splices import Patched, Splice


def draw_splices(data, size):
    cuts = sorted(data.draw(st.lists(st.integers(0, size), max_size=6)))
    return [
        Splice(start, end - start, data.draw(st.binary(max_size=4)))
        for start, end in zip(cuts[::2], cuts[1::2], strict=False)
    ]


def spliced(original, splices):
    for offset, size, new in reversed(splices):
        original = original[:offset] + new + original[offset + size :]
    return original


@given(st.binary(max_size=30), st.data())
def test_splices_on_splices_equal_editing_the_bytes(original, data):
    patched, expected = Patched(BytesSource(original)), original
    for _ in range(3):
        splices = draw_splices(data, len(expected))
        patched, expected = patched.then(splices), spliced(expected, splices)
        start = data.draw(st.integers(0, len(expected)))
        assert patched.size == len(expected)
        assert patched.read(start, 7) == expected[start : start + 7]
        assert spliced(original, patched.splices) == expected


def test_only_a_line_feed_ends_a_line():
    data = "a\u2028b\r\x0bc\nd".encode()
    assert list(lines(BytesSource(data))) == [(0, data[:-1]), (len(data) - 1, b"d")]
