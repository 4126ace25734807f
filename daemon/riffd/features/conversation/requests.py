"""The request behind the session page."""

from riffd.api.request import Request
from riffd.api.results import Page


class SessionPageRequest(Request[Page], kw_only=True):
    """Unless exactly one session matches, the result lists the `choices`. `line` selects the page that shows it."""

    handler = "riffd.features.conversation.session_page:session_page"

    session: str
    page: int = 1
    line: int = 0
    whole: bool = False
    """Whether to show that line's text without the usual limits. `part` selects a part of a very long text."""
    part: int = 1
