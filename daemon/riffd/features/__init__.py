"""The features, one line each. A feature may import only those that are listed before it."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from riffd.api.feature import Feature

FEATURES = [
    "tables",
    "search",
    "duplicates",
    "reads",
    "repair",
    "conversation",
    "convert",
    "relocate",
    "erase",
    "secrets",
    "sync",
]


def feature_classes() -> list[type[Feature]]:
    return [import_module(f"{__name__}.{name}").FEATURE for name in FEATURES]


def feature_modules(name: str) -> list[ModuleType]:
    """The module of this name in each feature that has one: `requests`, `pages` or `metrics`."""
    names = (f"{__name__}.{feature}.{name}" for feature in FEATURES)
    return [import_module(each) for each in names if find_spec(each)]
