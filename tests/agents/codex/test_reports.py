"""What the reports say of a rollout."""

from riffd.features.duplicates.report import duplicates_report
from tests.agents.codex.builder import turns


async def test_responses_count_under_the_model_of_their_turn(codex, service):
    codex.write(turns(model="gpt-made-up"))
    await service.catch_up()
    await service.store.flush()
    assert [each["name"] for each in (await duplicates_report(service.database))["by_model"]] == ["gpt-made-up"]
