from tests.builder import Transcript
from tests.facade import perform


def chat(*prompts, **common):
    transcript = Transcript(**common)
    for prompt in prompts:
        transcript.user(prompt)
        transcript.assistant("Done.")
    return transcript


async def caught_up(start_service, **settings):
    service = await start_service(**settings)
    await service.catch_up()
    return service


async def search(service, query, **options):
    return await perform(service, "search", {"query": query, **options})


async def found(service, query, **options):
    return (await search(service, query, **options))["sessions"]


async def ids(service, query, **options):
    return [session["id"] for session in await found(service, query, **options)]


async def hits(service, query, **options):
    return [snippet for session in await found(service, query, **options) for snippet in session["snippets"]]


def marked(snippet):
    return [snippet["text"][start:end] for start, end in snippet["matches"]]


async def opened(service, hit, query):
    """What the page that a hit opens has marked as its match."""
    place = {name: hit[name] for name in ("key", "version", "line", "start") if name in hit}
    page = await perform(service, "lines_page", {**place, "query": query})
    [part] = [part for part in page["shown"] if part["is_opened"]]
    return marked(part)[part["focus"]]
