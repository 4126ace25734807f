"""Builds riffd's components on demand, so that a command pays only for those that it uses."""

import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, TypeVar, cast

from riffd.base.settings import Settings

T = TypeVar("T")


class App:
    """One open data folder, and the components that work on it.

    A component is a class with one instance for each app. Its constructor's parameters are other components, named
    by their types. A class that needs anything else has a class method `build(app)`.
    """

    def __init__(self, settings: Settings, *, is_daemon: bool) -> None:
        self.settings, self.is_daemon = settings, is_daemon
        self.features: list[object] = []
        self.resources = AsyncExitStack()
        """The resources that are closed with the app."""
        self._components: dict[type, Any] = {App: self, Settings: settings}

    def get(self, kind: type[T]) -> T:
        if kind not in self._components:
            build = getattr(kind, "build", None)
            self._components[kind] = build(self) if build else kind(*self.arguments_for(kind))
        return cast(T, self._components[kind])

    def put(self, kind: type[T], component: T) -> None:
        self._components[kind] = component

    def arguments_for(self, function: Callable[..., object], skip: int = 0) -> list[Any]:
        """Return the components that a function's parameter types name, leaving out the first `skip` parameters."""
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        return [self.get(parameter.annotation) for parameter in parameters]

    def extensions(self, protocol: Callable[..., T]) -> list[T]:
        """Return the features that implement a protocol, so that a lower layer can call them without importing them."""
        return [cast(T, feature) for feature in self.features if isinstance(feature, cast(type, protocol))]
