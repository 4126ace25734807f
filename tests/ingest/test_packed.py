from random import Random

import zstandard

from riffd.base.files import open_file
from riffd.base.source import CHUNK_BYTES


def test_a_compressed_transcript_reads_like_the_plain_one_in_any_order(tmp_path):
    random = Random(0)
    data = random.randbytes(3 * CHUNK_BYTES + 17)
    (path := tmp_path / "a.jsonl.zst").write_bytes(zstandard.compress(data[:1000]) + zstandard.compress(data[1000:]))
    edges = [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 1, len(data) - 1, len(data), len(data) + 1]
    reads = [(offset, size) for offset in edges for size in edges]
    random.shuffle(reads)
    with open_file(path) as file:
        assert [(at, size) for at, size in reads if file.read(at, size) != data[at : at + size]] == []
        assert file.size == len(data)
