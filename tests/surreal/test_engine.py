"""The embedded engine's process."""

import random

import psutil
import pytest

from riffd.surreal.embedded import Embedded


@pytest.mark.slow
async def test_an_engine_does_not_keep_the_memory_that_merging_its_files_took(tmp_path):
    text, sizes, file_counts = random.Random(1), [], []
    for _ in range(8):
        engine = await Embedded.start(tmp_path)
        try:
            sizes.append(psutil.Process(engine._process.pid).memory_info().rss >> 20)
            file_counts.append(len(list(tmp_path.glob("kv/sstables/*"))))
            await engine.call("use", "test", "test")
            rows = [{"text": text.randbytes(1500).hex()} for _ in range(4000)]
            await engine.call("query", "INSERT INTO row $rows RETURN NONE", {"rows": rows})
            stored = await engine.call("query", "count(SELECT id FROM row)")
        finally:
            await engine.close()
    assert file_counts != sorted(file_counts), "no start merged any files"
    assert max(sizes) < sizes[0] + 32
    assert stored[0]["result"] == 32_000
