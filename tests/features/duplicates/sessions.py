"""Transcripts that say things twice, with what should be found in them."""

from dataclasses import dataclass, field

from hypothesis import strategies as st

from tests.builder import Transcript, call, result, thinking
from tests.transcript.passages.texts import prose, seeds


def inside_one_response(transcript, answer):
    return transcript.assistant(f"{answer}\n\n{answer}")


def in_two_blocks(transcript, answer):
    return transcript.assistant(answer, answer)


def by_a_retry(transcript, answer):
    transcript.assistant(answer)
    transcript.api_error("overloaded")
    return transcript.assistant(answer)


def after_a_call(transcript, answer):
    call_id = f"t{len(transcript.records)}"
    transcript.assistant(answer, call(call_id))
    transcript.user(result(call_id))
    return transcript.assistant(answer)


def after_a_stop_hook(transcript, answer):
    transcript.assistant(answer)
    transcript.user("Stop hook feedback:\n[./check.sh]: tests fail")
    transcript.assistant(thinking(), response=(response := f"msg_again{len(transcript.records)}"))
    return transcript.assistant(answer, response=response)


def as_the_same_line(transcript, answer):
    transcript.records.append(transcript.assistant(answer))
    return transcript.last


def under_a_new_uuid(transcript, answer):
    return transcript.assistant(answer, response=transcript.assistant(answer)["message"]["id"])


def once(transcript, answer):
    transcript.assistant(answer)


STAGES = {
    inside_one_response: "model",
    in_two_blocks: "model",
    by_a_retry: "runner",
    after_a_call: "runner",
    after_a_stop_hook: "runner",
    as_the_same_line: "history",
    under_a_new_uuid: "history",
}


@dataclass
class Sample:
    transcript: Transcript = field(default_factory=Transcript)
    answers: list[str] = field(default_factory=list)
    expected: list[tuple[str, str]] = field(default_factory=list)
    """The response and stage of each duplicate."""


def sample(*ways, seed=0, length=300):
    """One turn for each way of answering."""
    made = Sample()
    for number, way in enumerate(ways):
        made.transcript.user(f"USER_{number}")
        made.answers.append(prose(f"{seed} {number}", length))
        if copy := way(made.transcript, made.answers[-1]):
            made.expected.append((copy["message"]["id"], STAGES[way]))
    return made


samples = st.builds(
    lambda ways, seed, length: sample(*ways, seed=seed, length=length),
    st.lists(st.sampled_from([*STAGES, once]), min_size=1, max_size=4),
    seeds,
    st.integers(200, 500),
)
