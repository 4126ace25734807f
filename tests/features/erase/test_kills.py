import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.acting import FULL_SIZE, exported, problems, undo
from tests.builder import SESSION
from tests.features.erase.searching import KEY, covered, holders, sha256, started, torn_in_a_leak


@pytest.mark.timeout(1800)
@pytest.mark.slow
async def test_a_kill_at_any_step_is_finished_at_the_next_start(home, start_service, tmp_path):
    path = home.write(torn_in_a_leak(), f"{SESSION}.jsonl")
    home.write(KEY.encode(), f"{SESSION}/tool-results/t9.txt")
    service = await started(start_service)
    await service.search.catch_up()
    [repair], repaired, mtime = service.journal.changes, path.read_bytes(), path.stat().st_mtime_ns
    await start_service(close=True)
    shutil.copytree(home.path, saved := tmp_path / "saved")
    for step in count(0, 1 if FULL_SIZE else 31):
        shutil.rmtree(home.path)
        shutil.copytree(saved, home.path)
        dying = home.spawn([sys.executable, Path(__file__).with_name("dying.py"), str(step)], stdin=subprocess.PIPE)
        dying.communicate(KEY.encode())
        assert dying.returncode in (0, -9)

        service = await start_service()

        assert holders(home.path) == [], step
        assert holders(home.path, sha256(repaired), sha256(bytes(torn_in_a_leak()))) == [], step
        assert [each for each in home.path.rglob("*") if "redaction-" in each.name or each.suffix == ".redacted"] == []
        assert path.read_bytes() == covered(repaired)
        assert path.stat().st_mtime_ns == mtime
        assert await problems(service) == [], step
        assert await exported(service, path, version=2) == covered(repaired)
        await undo(service, repair)
        assert path.read_bytes() == covered(torn_in_a_leak())
        await start_service(close=True)
        if dying.returncode == 0:
            break
    print(f"killed at up to {step} steps")
    assert step > 40
