"""The dashboard's overview, and its pages for one session and for the audit trail."""

from riffd.api.pages import PageRequest, Rendering, Route, one_of
from riffd.api.requests import StatusRequest
from riffd.features.repair.requests import (
    OverviewPageRequest,
    RepairPageRequest,
    RepairsPageRequest,
    SessionPageRequest,
)


async def overview(request: PageRequest) -> Rendering:
    status = await request.riffd.ask(StatusRequest())
    return "overview", {"status": status, **await request.riffd.ask(OverviewPageRequest(agent=request.agent))}


async def session(request: PageRequest) -> Rendering:
    wanted, page, line = request.path["session"], request.number("page"), request.number("line")
    found = await request.riffd.ask(SessionPageRequest(session=wanted, page=page, line=line))
    if "session" in found:  # The key identifies the session for polling as well as its id, and is quicker to look up.
        found["followed"] = found["session"]["key"]
    return one_of("session", wanted, found, " It may have been forgotten.")


async def repairs(request: PageRequest) -> Rendering:
    return "repairs", await request.riffd.ask(RepairsPageRequest(page=request.number("page"), agent=request.agent))


async def repair(request: PageRequest) -> Rendering:
    wanted = request.path["repair"]
    return one_of("repair", wanted, await request.riffd.ask(RepairPageRequest(repair_id=wanted)))


ROUTES = [
    Route("/", overview, tab=1),
    Route("/sessions/{session}", session),
    Route("/repairs", repairs, tab=3),
    Route("/repairs/{repair}", repair),
]
