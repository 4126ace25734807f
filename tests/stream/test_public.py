import random

import pytest

from riffd.stream import ResponseTracker
from tests.transcript.passages.texts import split
from tests.transcript.passages.transcripts import PUBLIC, assistant_texts

pytestmark = pytest.mark.skipif(not PUBLIC.is_dir(), reason="../shared/transcripts/public is absent")


@pytest.fixture(scope="module")
def texts():
    found = assistant_texts(PUBLIC)
    assert found
    return found


def test_every_real_text_comes_through_unchanged(texts):
    rng, tracker = random.Random(0), ResponseTracker("s")
    assert ["".join(tracker.wrap(split(text, rng))) for text in texts] == texts
    assert tracker.events == []
    assert tracker.metrics.errors == 0


def test_real_texts_over_200_characters_are_caught_when_doubled(texts):
    rng, tracker = random.Random(0), ResponseTracker("s")
    caught = ["".join(tracker.wrap(split(text * 2, rng))) == text for text in texts if len(text) > 200]
    assert sum(caught) / len(caught) >= 0.99
