"""The user's line: its variables for formulas, and its place for warnings."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType
from typing import Any

from ..exceptions import ArgumentWarning
from .advice import reworded


def _user_frame() -> tuple[FrameType, int]:
    """The nearest frame outside the package, and its stack level for this function's caller."""
    frame, level = sys._getframe(1), 1  # noqa: SLF001 (documented, despite its name)
    while frame.f_back is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("mixreg", "functools", "contextlib"):
            break
        frame = frame.f_back
        level = level + 1
    return frame, level


def called_name() -> str:
    """That of the function or property of ours that the user called."""
    frame = sys._getframe(_user_frame()[1] - 2)  # noqa: SLF001 (as above)
    return frame.f_code.co_name


def caller_scope(eval_env: int | Mapping[str, Any]) -> Mapping[str, Any]:
    """The variables of the user's frame, or of the one `eval_env` calls further out."""
    if isinstance(eval_env, Mapping):
        return eval_env
    if not isinstance(eval_env, int) or eval_env < 0:
        raise TypeError(f"eval_env must be a depth from 0 or a dict of names; got {eval_env!r}.")
    frame = _user_frame()[0]
    for _ in range(eval_env):
        frame = frame.f_back or frame
    return ChainMap(frame.f_locals, frame.f_globals)


def warn(category: type[Warning], *messages: str) -> None:
    """One warning that holds all the messages, or none if there are none."""
    if messages:
        warnings.warn(
            " ".join(map(reworded, dict.fromkeys(messages))), category, stacklevel=_user_frame()[1]
        )


def warn_of_no_effect(reason: str, **given: bool) -> None:
    """Warn about the arguments that are marked as given, if there are any."""
    if names := [name for name, is_given in given.items() if is_given]:
        warn(ArgumentWarning, f"{reason}, so these arguments have no effect: {', '.join(names)}.")
