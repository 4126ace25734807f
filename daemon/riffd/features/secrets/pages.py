"""The dashboard's page about the secrets that were found."""

from riffd.api.pages import PageRequest, Rendering, Route
from riffd.features.secrets.requests import SecretsPageRequest


async def secrets(request: PageRequest) -> Rendering:
    return "secrets", await request.riffd.ask(SecretsPageRequest(agent=request.agent))


ROUTES = [Route("/secrets", secrets, tab=7)]
