import pytest

from tests.transcript.passages.transcripts import SHARED, detector_steps, findings_in

pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/transcripts is absent")

CLIENTS = ["2.0.35", "2.1.50", "2.1.328"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stream_cut_that_sends_text_twice_is_blamed_on_the_runner(client):
    findings = findings_in(detector_steps(SHARED / "recorded" / client / "damaged_stream_cut.jsonl"))
    assert [(finding.stage, finding.preview) for finding in findings] == [("runner", "SAY_1")]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("damage", ["duplicated_response", "same_line_twice", "old_lines_replayed_at_end"])
def test_records_stored_again_are_blamed_on_history(client, damage):
    findings = findings_in(detector_steps(SHARED / "injected" / client / f"{damage}.jsonl"))
    assert {finding.stage for finding in findings} == {"history"}


@pytest.mark.parametrize("folder", ["public", "recorded"])
def test_other_real_transcripts_raise_nothing(folder):
    paths = [path for path in (SHARED / folder).rglob("*.jsonl") if path.stem != "damaged_stream_cut"]
    if not paths:
        pytest.skip(f"../shared/transcripts/{folder} is absent")
    assert {path: findings for path in paths if (findings := findings_in(detector_steps(path)))} == {}
