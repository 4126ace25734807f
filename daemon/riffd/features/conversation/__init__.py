"""The dashboard's page on which a person reads one session."""

from riffd.api.feature import Feature


class ConversationFeature(Feature):
    """The feature has only its page, which `pages.py` declares."""


FEATURE = ConversationFeature
