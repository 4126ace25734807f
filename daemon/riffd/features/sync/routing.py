"""Chooses the path for a pulled file when files of the same name may be different sessions or diverged copies.

Sync identifies a file by its path, even before the file exists. These functions therefore return a path for which
`key_of` gives the right key, and record what `key_of` needs for that.
"""

from riffd.agents import agent_of
from riffd.features.sync.address import Address
from riffd.storage.catalog import Catalog
from riffd.storage.places import has_random_id, has_short_id, is_unique, portable_name, whole_id_of
from riffd.transcript.agent import SYNC_LABELS


def route(catalog: Catalog, path: str, address: Address) -> str:
    return _with_label(catalog, _in_conversation(catalog, path, address.conversation), address.sync_label)


def _in_conversation(catalog: Catalog, path: str, conversation: str) -> str:
    """Return a path that `conversation_of` maps to the conversation: `path`, or a sibling if another session has it."""
    if not has_short_id(path):
        return path
    if is_unique(conversation):
        whole_id, entry = conversation.partition(":")[2], catalog.at(path)
        if {whole_id_of(path), entry.whole_id if entry else None} - {None, "", whole_id}:
            path = agent_of(path).short_ids.distinct_path(path, whole_id)
        catalog.reserve(path, whole_id)
    elif whole_id_of(path) is None and catalog.at(path) is None:
        # The sender is an earlier release, or its file has no header. The file here may have moved.
        namesakes = (e for e in catalog.with_short_id_of(path) if portable_name(e.path) == portable_name(path))
        ids = {each.whole_id for each in namesakes if has_random_id(path) or path in each.former_paths}
        if len(ids) == 1 and (whole_id := ids.pop()):
            catalog.reserve(path, whole_id)
    return path


def _with_label(catalog: Catalog, path: str, sync_label: str) -> str:
    """Return a path whose key has the sync label.

    If another copy occupies the path and no copy has the label, that copy's key is used. The two then diverge
    like the copies of two machines. Machines may also disagree on which of their copies has no label.
    """
    if (occupant := catalog.at(path)) is None:
        SYNC_LABELS.pop(path, None)
        SYNC_LABELS.update({path: sync_label} if sync_label else {})
        return path
    if occupant.sync_label == sync_label or (occupant.on_disk and not sync_label):
        return path
    return next((copy.path for copy in catalog.copies_of(occupant) if copy.sync_label == sync_label), path)
