"""Matches what the user typed with a file whose name may hold only the start of its session's id."""

from riffd.sessions.places import session_id_of


def may_be_id_of(typed: str, path: str) -> bool:
    named = session_id_of(path)
    return named.startswith(typed) or (len(named) == 8 and typed.startswith(f"{named}-"))
