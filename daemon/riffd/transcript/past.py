"""What is known of a transcript from outside it."""

from msgspec import Struct


class Past(Struct, frozen=True, omit_defaults=True):
    held_messages: bool = False
    lost_messages: int = 0
    """How many of the messages in an archived version it no longer has."""
    version: int = 0


NO_PAST = Past()
