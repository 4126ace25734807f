"""riffd signals no other program and edits no settings unasked."""

import re
from pathlib import Path

import riffd
from tests.builder import broken_chain
from tests.projects import put, tree

_SIGNALLING = re.compile(r"\b(kill|killpg|terminate|send_signal|pidfd_send_signal|suspend)\(|\b(pkill|killall)\b")


def test_only_the_modules_that_own_a_child_process_send_a_signal():
    package = Path(riffd.__file__).parent
    senders = {str(path.relative_to(package)) for path in package.rglob("*.py") if _SIGNALLING.search(path.read_text())}
    assert senders == {"cli/playground.py", "features/secrets/scanner.py", "surreal/embedded.py", "surreal/ssh.py"}


async def test_a_run_changes_only_the_damaged_transcript_in_an_agents_folder(home, start_service):
    path = home.write(broken_chain())
    put(home.client / "settings.json", b'{"cleanupPeriodDays": 1}')
    before = tree(home.client)
    await (await start_service(reads={"block": True})).catch_up()
    changed = {name for name, _ in before.items() ^ tree(home.client).items()}
    assert changed == {str(path.relative_to(home.client))}
