"""Where riffd keeps its files."""

from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return platformdirs.user_data_path("riffd")


def config_file() -> Path:
    return platformdirs.user_config_path("riffd") / "config.toml"


def shipped_file(folder: str, name: str) -> Path:
    """A file from the top of the repository. The wheel has a copy, and an editable install does not."""
    packaged = Path(__file__).parent / "data" / name
    return packaged if packaged.is_file() else Path(__file__).parents[2] / folder / name
