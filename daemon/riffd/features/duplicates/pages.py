"""The dashboard's page about duplicated responses."""

from riffd.api.pages import PageRequest, Rendering, Route
from riffd.features.duplicates.requests import DuplicatesPageRequest


async def duplicates(request: PageRequest) -> Rendering:
    return "duplicates", await request.riffd.ask(DuplicatesPageRequest(agent=request.agent))


ROUTES = [Route("/duplicates", duplicates, tab=4)]
