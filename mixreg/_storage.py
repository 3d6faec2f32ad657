"""Saved models: versioned JSON without rows. docs/saving.md describes the format."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._facts import Facts
from ._formula import records
from ._inference.covariance import Uncertainty
from ._likelihood.layout import Structure
from ._likelihood.parameters import Parameters
from .density import MixtureDensity
from .exceptions import MixregError, SavedModelError
from .results import MixtureResults

_FORMAT, _VERSION = "mixreg", 1
_LARGEST_FILE = 10**9  # bytes; the largest model takes less than half


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _packed_fields(instance: Any) -> dict[str, Any]:
    return {name: records.packed(value) for name, value in vars(instance).items()}


def _unpacked_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: records.unpacked(value) for name, value in record.items()}


def save(saved: MixtureDensity | MixtureResults, path: str | os.PathLike[str]) -> None:
    density = saved if isinstance(saved, MixtureDensity) else saved.density
    content = {
        "recipes": records.to_record(density._recipes),
        "structure": vars(density._structure),
        "parameters": _packed_fields(density._parameters),
    }
    records.check_syntax(content["recipes"])  # never write what cannot be loaded
    if isinstance(saved, MixtureResults):
        content["facts"] = vars(saved._facts)
        content["uncertainty"] = _packed_fields(saved._uncertainty(quiet=True))
    document = {"format": _FORMAT, "version": _VERSION, "checksum": _checksum(content)} | content
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(target.parent)!r} does not exist.")
    partial = target.with_name(f".mixreg-{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, partial)
            json.dump(document, file, allow_nan=False)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _restored(content: Any, functions: Mapping[str, Any]) -> MixtureDensity | MixtureResults:
    if not isinstance(content, dict) or content.pop("format", None) != _FORMAT:
        raise SavedModelError("The file is not a saved mixreg model.")
    if (version := content.pop("version")) != _VERSION:
        raise SavedModelError(
            f"The file has format version {version!r}, and this mixreg reads version {_VERSION}. "
            "If a newer mixreg saved it, upgrade."
        )
    checksum = content.pop("checksum")
    records.check_syntax(content["recipes"])
    if checksum != _checksum(content):
        raise ValueError("its checksum does not match, so it was changed after it was saved")
    parameters = Parameters(**_unpacked_fields(content["parameters"]))
    parameters.check("the parameters")
    recipes = records.from_record(content["recipes"], functions)
    density = MixtureDensity(recipes, Structure(**content["structure"]), parameters)
    if "facts" not in content:
        return density
    uncertainty = Uncertainty(**_unpacked_fields(content["uncertainty"]))
    return MixtureResults(density, Facts(**content["facts"]), None, uncertainty)


def load(path: str | os.PathLike[str], *, functions: Mapping[str, Any] | None = None) -> Any:
    """Load what `MixtureResults.save` or `MixtureDensity.save` wrote.

    The terms of its formulas are checked against a small syntax before any is evaluated.

    Parameters
    ----------
    path : str or path
        The file.
    functions : dict, optional
        By name, the functions and other objects of your own that the formulas use.

    Returns
    -------
    MixtureResults or MixtureDensity
        Loaded results hold no rows, so their methods need `data`.
    """
    file = Path(path)
    if file.stat().st_size > _LARGEST_FILE:
        raise SavedModelError(f"The file is over the limit of {_LARGEST_FILE:,} bytes for a model.")
    try:
        return _restored(json.loads(file.read_bytes()), functions or {})
    except MixregError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        SyntaxError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SavedModelError(
            f"{file.name!r} is damaged or is not a saved mixreg model: {cause}. Restore it from a "
            "copy, or fit and save again."
        ) from None
