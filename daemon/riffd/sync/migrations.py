"""Brings the state that an earlier release or an earlier process saved in line with how files are identified now."""

from riffd.sessions.places import has_short_id, is_unique
from riffd.sync.places import identify_copies, key_of
from riffd.sync.state import State
from riffd.transcript.labels import WHOLE_IDS


def migrate_keys(state: State) -> None:
    """Earlier releases made a Gemini CLI file's key from the first eight characters of its session's id."""
    for key, file in list(state.files.items()):
        conversation = key.partition(" ")[0]
        identify_copies(file)
        if is_unique(conversation) and has_short_id(file.path):
            # Its entry may be gone, if the process ended between a forget and the next round of sync.
            WHOLE_IDS.setdefault(file.path, conversation.partition(":")[2])
        elif not is_unique(conversation) and (current := key_of(file.path)) not in state.files:
            state.files.drop(key)
            state.files.put(current, file)
