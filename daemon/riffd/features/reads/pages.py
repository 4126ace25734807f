"""The dashboard's page about repeated reads."""

from riffd.api.pages import PageRequest, Rendering, Route
from riffd.features.reads.requests import WastePageRequest


async def waste(request: PageRequest) -> Rendering:
    return "waste", await request.riffd.ask(WastePageRequest(agent=request.agent))


ROUTES = [Route("/waste", waste, tab=5)]
