"""The route of the session page."""

from riffd.api.pages import PageRequest, Rendering, Route, one_of
from riffd.features.conversation.requests import SessionPageRequest


async def session(request: PageRequest) -> Rendering:
    wanted, page, line = request.path["session"], request.number("page"), request.number("line")
    whole, part = bool(request.number("whole")), request.number("part")
    found = await request.riffd.ask(SessionPageRequest(session=wanted, page=page, line=line, whole=whole, part=part))
    if "session" in found:  # The key identifies the session for polling as well as its id, and is quicker to look up.
        found["followed"] = found["session"]["key"]
    return one_of("session", wanted, found, " It may have been forgotten.")


ROUTES = [Route("/sessions/{session}", session)]
