"""Writing a file whole or not at all, and reading one of any version."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..exceptions import MixregError, SavedModelError
from . import _checksum, recipes, schema
from .migrations import MIGRATIONS

_FORMAT = "mixreg"
_VERSION = 3
_LARGEST_FILE = 10**9  # bytes; the largest model takes less than half


def save(saved: schema.Saved, path: str | os.PathLike[str]) -> None:
    content = schema.to_content(saved)
    for record in schema.all_recipes(content):  # never write what cannot be loaded
        recipes.check_syntax(record)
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


def _restored(content: Any, functions: Mapping[str, Any], laws: list[Any]) -> schema.Saved:
    if not isinstance(content, dict) or content.pop("format", None) != _FORMAT:
        raise SavedModelError("The file is not a saved mixreg model.")
    if (version := content.pop("version")) not in range(1, _VERSION + 1):
        raise SavedModelError(
            f"The file has format version {version!r}, and this mixreg reads up to {_VERSION}. "
            "If a newer mixreg saved it, upgrade."
        )
    checksum = content.pop("checksum")
    for record in schema.all_recipes(content):
        recipes.check_syntax(record)
    if checksum != _checksum(content):
        raise ValueError("its checksum does not match, so it was changed after it was saved")
    for older in range(version, _VERSION):
        content = MIGRATIONS[older](content)
    return schema.from_content(content, functions, laws)


def read(
    path: str | os.PathLike[str], functions: Mapping[str, Any], laws: list[Any]
) -> schema.Saved:
    file = Path(path)
    if file.stat().st_size > _LARGEST_FILE:
        raise SavedModelError(f"The file is over the limit of {_LARGEST_FILE:,} bytes for a model.")
    try:
        return _restored(json.loads(file.read_bytes()), functions, laws)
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
