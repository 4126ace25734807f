"""Finds the prompts that were typed while the agent worked, and that no message of the transcript holds."""

from typing import NamedTuple

from msgspec.structs import replace

from riffd.base.source import Source, lines
from riffd.transcript.reading import QueueStep, Records
from riffd.transcript.records import Record


class QueuedPrompt(NamedTuple):
    line: int
    offset: int
    size: int
    record: Record


def queued_prompts(records: Records, source: Source) -> list[QueuedPrompt]:
    """Replay the client's queue. A prompt that later became a message, or that the user took back, is left out."""
    waiting, absorbed, kept = list[QueuedPrompt](), list[QueuedPrompt](), list[QueuedPrompt]()
    for number, (offset, line) in enumerate(lines(source) if records.has_queue else (), 1):
        if (event := records.queue_event(line)) is None:
            # Some clients do not log a dequeue, and some join several prompts into one message.
            if waiting and (message := records.read_record(line)) and (typed := message.typed_text):
                waiting = [each for each in waiting if each.record.typed_text not in typed]
            continue
        step, record = event
        text = record.typed_text if record else None
        if text == "":  # The client also queues its own notifications.
            continue
        prompt = record and QueuedPrompt(number, offset, len(line), replace(record, uuid=f"queued-{number}"))
        if prompt and step is QueueStep.ADDED:
            waiting.append(prompt)
        elif prompt and step is QueueStep.ATTACHED:
            kept.append(_take(absorbed, text) or _take(waiting, text) or prompt)
        elif (taken := _take(waiting, text)) and step is QueueStep.ABSORBED:
            absorbed.append(taken)
    return sorted([*kept, *absorbed, *waiting], key=lambda prompt: prompt.line)


def _take(prompts: list[QueuedPrompt], text: str | None) -> QueuedPrompt | None:
    """Remove the oldest prompt with this text, or the oldest of all if the client did not log the text."""
    index = next((n for n, prompt in enumerate(prompts) if text in (None, prompt.record.typed_text)), None)
    return None if index is None else prompts.pop(index)
