import shutil

import pytest

from tests.home import ROOT


@pytest.fixture
def features(home, tmp_path):
    """The features folder in a copy of the package, which the home's commands then run."""
    package = shutil.copytree(ROOT / "daemon" / "riffd", tmp_path / "riffd")
    home.environment["PYTHONPATH"] = str(tmp_path)
    return package / "features"
