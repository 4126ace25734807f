import pytest

from riffd.base.errors import RiffdError
from riffd.features.sync.key import Key, UnsealError

KEY = Key(bytes(range(32)))


@pytest.mark.parametrize(
    "typed", [f"\ufeff{KEY.text}\r\n\r\n", KEY.text.upper(), f'"{KEY.text}"', f"  {KEY.text[:30]}\n{KEY.text[30:]} "]
)
def test_a_key_is_read_as_people_paste_it(typed):
    assert Key.parse(typed).text == KEY.text


def test_every_mistyped_letter_is_noticed():
    for position in (index for index in range(7, len(KEY.text)) if KEY.text[index] != "-"):
        wrong = "b" if KEY.text[position] == "a" else "a"
        with pytest.raises(RiffdError, match="mistyped"):
            Key.parse(KEY.text[:position] + wrong + KEY.text[position + 1 :])


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "not a sync key"),
        ("hunter2", "not a sync key"),
        (KEY.text[:-1] + "0", "mistyped"),
        (KEY.text.replace("riffd1", "riffd2"), "newer riffd"),
    ],
)
def test_what_is_no_key_is_named(typed, cause):
    with pytest.raises(RiffdError, match=cause):
        Key.parse(typed)


def test_no_change_to_a_sealed_row_goes_unnoticed():
    sealed = KEY.seal(b"TEXT", "row")
    assert KEY.unseal(sealed, "row") == b"TEXT"
    assert KEY.seal(b"TEXT", "row") != sealed
    flipped = (sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(len(sealed)))
    for changed in (*flipped, *(sealed[:size] for size in range(len(sealed)))):
        with pytest.raises(UnsealError, match="damaged"):
            KEY.unseal(changed, "row")
