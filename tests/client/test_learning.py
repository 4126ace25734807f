"""What learned staleness rests on is in a real client's transcript."""

import pytest

from tests.client.test_read_hook import Hooked
from tests.home import wait_for
from tests.resume_kit.resume import CURRENT

pytestmark = pytest.mark.client


@pytest.mark.parametrize(("block", "told"), [("false", "signalled"), ("true", "blocked")])
def test_a_read_that_is_made_again_after_being_told_is_recorded_as_such(home, block, told):
    client = Hooked(home, CURRENT, RIFFD_READS__BLOCK=block, RIFFD_READS__STALE_SECONDS="auto")
    client.run(client.read(), client.read(), client.read())
    query = "SELECT *, record::id(id)[1] AS call FROM reread WHERE source = 'transcript' ORDER BY at"
    first, second = wait_for(lambda: len(rows := client.daemon.query(query)) == 2 and rows)
    assert first[told]
    assert first["changed"] is False
    assert second["insists_on"] == first["call"]
