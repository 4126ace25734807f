"""Gemini CLI's git checkpoints cannot be searched, so a redaction names them."""

import zlib

import pytest

from tests.features.erase.searching import KEY, redact


@pytest.mark.parametrize("disabled", [[], ["gemini"]])
async def test_only_a_folder_with_checkpoints_is_named(home, start_service, disabled):
    (home.path / ".gemini/tmp").mkdir(parents=True)
    (home.path / ".gemini/history/without-checkpoints").mkdir(parents=True)
    (objects := home.path / ".gemini/history/acme/.git/objects/ab").mkdir(parents=True)
    (objects / "cdef").write_bytes(zlib.compress(f"TOKEN={KEY}\n".encode() * 9))
    [named] = (await redact(await start_service(agents={"disabled": disabled})))["other_files"]
    assert named["path"] == str(home.path / ".gemini/history/acme")
    assert "git checkpoints" in named["left"]
