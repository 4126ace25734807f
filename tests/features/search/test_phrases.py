import pytest

from tests.features.search.asking import found, opened
from tests.features.search.phrases import draw, letters, needs_public, place_public

FIRST_PAGE = 50


@needs_public
@pytest.mark.slow
async def test_200_random_phrases_are_on_the_first_page_and_open_marked(home, start_service):
    place_public(home)
    service = await start_service()
    await service.backlog.read_everything()

    for number, phrase in enumerate(draw(home.projects, 200)):
        query = f'"{phrase.text}"' if number % 2 else phrase.text
        sessions = await found(service, query, limit=FIRST_PAGE)
        listed = {(hit["key"], hit["line"]): hit for each in sessions for hit in each["snippets"] + each["also"]}
        hit = listed.get((service.catalog.at(phrase.path).key, phrase.line))
        assert hit is not None, phrase
        assert letters(await opened(service, hit, query)) == letters(phrase.text)
