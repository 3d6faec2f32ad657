"""The link between a public object and the private one that does its work."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, Generic, TypeVar

Core = TypeVar("Core")


class Facade(Generic[Core]):
    """A public object whose state is one private object, so that its own surface stays small."""

    _core: Core


def unwrap(facade: Facade[Core]) -> Core:
    """The private object behind a public one."""
    return vars(facade)["_core"]


Public = TypeVar("Public", bound=Facade)


def wrap(kind: type[Public], core: object) -> Public:
    """A public object around a private one, without the checks of its constructor."""
    facade = object.__new__(kind)
    vars(facade)["_core"] = core
    return facade


def gathered(record: Callable[..., Core], arguments: Mapping[str, Any]) -> Core:
    """A record of options, from the arguments of a public call that have its fields' names."""
    names = signature(record).parameters
    return record(**{name: value for name, value in arguments.items() if name in names})
