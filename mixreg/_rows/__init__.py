"""A model's rows, in memory or in a Dask frame. No other layer asks which."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._formula.language.syntax import Side
from .._formula.tables.foreign import is_remote
from .._formula.training.designs import Designs
from .._formula.training.options import RowOptions
from .._formula.training.training import Training
from .._model.specification import Specification
from .._support.types import Data
from .dask.frames import by_partition, check_groups, refuse
from .dask.setup import RemoteSetup
from .dask.training import RemoteTraining
from .setup import Setup


def training_of(
    data: Data | None, sides: Sequence[Side], scope: Mapping[str, Any], options: RowOptions
) -> Training:
    return (RemoteTraining if is_remote(data) else Training)(data, sides, scope, options)


def setup_of(designs: Designs, specification: Specification) -> Setup:
    remote = isinstance(designs.training, RemoteTraining)
    return (RemoteSetup if remote else Setup)(designs, specification)


def require_in_memory(data: Data | None, purpose: str) -> None:
    if is_remote(data):
        raise refuse(purpose)


def on_parts(
    data: Data | None,
    function: Callable[[Any], Any],
    names: Sequence[Any],
    *,
    together: Sequence[Any] = (),
    same_index: bool = True,
) -> Any:
    """function(data); or for a Dask frame, its lazy value on each partition.

    `names` are the columns that it reads, and rows that are equal in one of `together` must be in
    one part.
    """
    if not is_remote(data):
        return function(data)
    for column in together:
        check_groups(data, column)
    lazy = by_partition(data, function, names)
    return lazy if same_index else lazy.clear_divisions()
