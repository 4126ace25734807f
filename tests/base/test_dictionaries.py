import pytest

from riffd.base.dictionaries import SharedDict


@pytest.mark.parametrize("view", [iter, SharedDict.values, SharedDict.items])
def test_a_shared_dictionary_may_change_during_a_loop(view):
    shared, rounds = SharedDict(a=1, b=2), 0
    for rounds, _ in enumerate(view(shared), 1):
        shared[rounds] = rounds
    assert (rounds, list(shared)) == (2, ["a", "b", 1, 2])
