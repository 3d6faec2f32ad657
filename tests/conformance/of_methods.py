"""Every public name of the results gives a value, or a refusal in the package's own words."""

import inspect
import traceback
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults

from mixreg import MixtureResults, summary_wide
from mixreg.exceptions import MixregWarning

from .catalogue import GROUPED

NAMES = [name for name in dir(MixtureResults) if not name.startswith("_") and name != "save"]
# Those that are empty, or padded with NaN, when the model has nothing to put there.
MAY_BE_EMPTY = "variance_params", "random_covariances", "boundaries", "notes", "llf_history"


def _arguments(fitted):
    first = fitted.results.params.index[0]
    return {
        "boundaries": ("w",) if "w" in fitted.results.gate_params.index else ("x",),
        "bootstrap": (4,),
        "distal": ("z" if not fitted.case.has(*GROUPED) else "weight", fitted.data),
        "impute": (
            fitted.data.drop(columns=[] if fitted.case.has("interval") else ["under", "over"]),
        ),
        "forecast": (2, fitted.data.drop(columns="t")),
        "plot_effect": ("x",),
        "predictors": ("~ weight", fitted.data),
        "relabel": (list(range(fitted.results.k_components))[::-1],),
        "t_test": (f"{first} = 0",),
        "wald_test": (f"{first} = 0",),
    }


def _is_a_refusal(error):
    """Raised by a statement of the package, and not by a library or by accident."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    by_name = "mixreg" in last.filename.split("site-packages")[-1] and last.line.startswith("raise")
    return by_name and isinstance(error, ValueError | AttributeError | TypeError)


def _numbers(value):
    """All that a result holds, or None if it is no table of numbers."""
    if isinstance(value, ContrastResults):
        value = value.pvalue
    elif hasattr(value, "summary_frame"):
        value = value.summary_frame()
        if "z" in value:  # what is fixed at zero has no test
            value.loc[value.std_err == 0, ["z", "pvalue"]] = 0.0
    if isinstance(value, pd.DataFrame):
        return value.select_dtypes("number").to_numpy(float)
    if isinstance(value, pd.Series | np.ndarray | float):
        return np.asarray(value, dtype=float)
    return None


def _fault(fitted, name, arguments):
    results = fitted.results
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", MixregWarning)
        try:
            value = getattr(results, name)
            if inspect.ismethod(value):
                value = value(*arguments)
            numbers = _numbers(value)
        except Exception as error:
            return (
                "" if _is_a_refusal(error) else "".join(traceback.format_exception(error, limit=-2))
            )
    if numbers is None or name in MAY_BE_EMPTY:
        return ""
    if not numbers.size:
        return "" if name == "gate_params" else "it is empty"
    has_own_note = any("without an error" in note for note in getattr(value, "notes", ()))
    explained = raised or has_own_note or fitted.is_cautioned or fitted.has_gaps_in(name)
    return "it has NaN in silence" if np.isnan(numbers).any() and not explained else ""


def _faults(fitted, names):
    arguments = _arguments(fitted)
    faults = {name: _fault(fitted, name, arguments.get(name, ())) for name in names}
    plt.close("all")
    return "\n".join(f"{name}: {fault}" for name, fault in faults.items() if fault)


def methods_answer_or_refuse(fitted):
    faults = _faults(fitted, [name for name in NAMES if not name.startswith("plot")])
    assert not faults, faults
    assert fitted.case.law.title in " ".join(str(summary_wide(fitted.results)).split())


def plots_draw_or_refuse(fitted):
    faults = _faults(fitted, [name for name in NAMES if name.startswith("plot")])
    assert not faults, faults


PROPERTIES = [methods_answer_or_refuse]
