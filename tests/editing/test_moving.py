"""Moving a file loses no data, whatever has happened since the move was planned."""

import errno
import os
import shutil

import pytest

from riffd.base.errors import RiffdError
from riffd.editing.moving import move_file
from tests.acting import append


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "source").write_bytes(b"first\n")
    return path


def test_a_file_stays_if_another_has_taken_its_destination(tmp_path, source):
    (destination := tmp_path / "destination").write_bytes(b"other\n")
    with pytest.raises(RiffdError, match="overwrites nothing"):
        move_file(str(source), str(destination), [str(tmp_path)])
    assert source.read_bytes() == b"first\n"
    assert destination.read_bytes() == b"other\n"


def test_a_file_that_grows_while_it_is_copied_to_another_disk_stays_whole(tmp_path, source, monkeypatch):
    link = os.link

    def link_on_one_disk(existing, new):
        if existing == str(source):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        link(existing, new)

    monkeypatch.setattr(os, "link", link_on_one_disk)
    monkeypatch.setattr(shutil, "copystat", lambda *_: append(source, b"late\n"))
    with pytest.raises(RiffdError, match="during the move"):
        move_file(str(source), str(tmp_path / "destination"), [str(tmp_path)])
    assert source.read_bytes() == b"first\nlate\n"
    assert list(tmp_path.iterdir()) == [source]
