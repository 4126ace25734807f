"""The dashboard's overview, and its pages for the audit trail."""

from riffd.api.health import answers
from riffd.api.pages import PageRequest, Rendering, Route, one_of
from riffd.api.requests import StatusRequest
from riffd.features.repair.requests import (
    OverviewPageRequest,
    RepairPageRequest,
    RepairsPageRequest,
)


async def overview(request: PageRequest) -> Rendering:
    status = await request.riffd.ask(StatusRequest())
    values = await request.riffd.ask(OverviewPageRequest(agent=request.agent))
    return "overview", {"status": status, "answers": answers(status), **values}


async def repairs(request: PageRequest) -> Rendering:
    return "repairs", await request.riffd.ask(RepairsPageRequest(page=request.number("page"), agent=request.agent))


async def repair(request: PageRequest) -> Rendering:
    wanted = request.path["repair"]
    return one_of("repair", wanted, await request.riffd.ask(RepairPageRequest(repair_id=wanted)))


ROUTES = [
    Route("/", overview, tab=1),
    Route("/repairs", repairs, tab=3),
    Route("/repairs/{repair}", repair),
]
