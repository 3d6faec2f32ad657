"""Messages are written for `from_formula`. Another entry point rewords the advice that it lacks."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_SENTENCE_END = re.compile(r"(?<=[.?])(?<!\.\.\.) +(?=[A-Z])")
_NAMED = re.compile(
    r"\b(?:(gate|groups|random|shared|variance|trials|exposure|offset|zero_inflated|collinear|"
    r"missing|covariance|noise|cov_type)=|(min_variance|maxiter|start_params|k_components)\b(?!=))"
)
_ARGUMENTS: ContextVar[Collection[str] | None] = ContextVar("arguments", default=None)


def reworded(message: str) -> str:
    """With advice that the present entry point can take."""
    if (arguments := _ARGUMENTS.get()) is None:
        return message
    first, *advice = _SENTENCE_END.split(message)
    kept = [first]
    lacking = list[str]()
    for sentence in advice:
        if "exog_gate" in arguments:
            sentence = sentence.replace("gate='~ 1'", "a column of ones as exog_gate")
            sentence = re.sub(r"\b(gate|random|shared|variance)=(?!['\"])", r"exog_\1=", sentence)
        absent = [a or b for a, b in _NAMED.findall(sentence) if (a or b) not in arguments]
        if not absent:
            kept.append(sentence)
        lacking += absent
    return " ".join(
        kept + (["MixtureRegression.from_formula has options for this."] if lacking else [])
    )


@contextmanager
def advice_for(*entry_points: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile, errors and warnings advise only the arguments of these."""
    token = _ARGUMENTS.set(
        {n for entry_point in entry_points for n in inspect.signature(entry_point).parameters}
    )
    try:
        yield
    except ValueError as error:
        error.args = (
            (reworded(error.args[0]),)
            if len(error.args) == 1 and isinstance(error.args[0], str)
            else error.args
        )
        raise
    finally:
        _ARGUMENTS.reset(token)
