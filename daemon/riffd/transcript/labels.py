"""What this process knows about a path that neither the path nor the file there can tell.

The catalog fills both tables from its entries, which store the values. Sync adds the paths at which it is about to
put a file. A value outlives its entry, so that a file that was just moved or erased can still be identified.
"""

WHOLE_IDS: dict[str, str] = {}
"""For a file whose name holds only the start of its session's id: the result of `Agent.whole_id_in`."""

BRANCHES: dict[str, str] = {}
"""For a copy of a file that has diverged from another copy on this machine: the label under which it is synced."""
