"""The bootstrap of one fit, with care for the parameters that resampling cannot vary."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._model.sample import SERIES
from ..._support.caller import warn
from ..._support.checks import listed
from ...exceptions import InferenceWarning
from ..errors.covariance import CovarianceType
from ..errors.leverage import leverages_of
from ..errors.sandwich import scatter_of
from ..fitted.estimate import Estimate
from .outcomes import BootstrapResults
from .resampling import Bootstrap, Resampling, recursion_of

_MOST_FAILED = 0.05  # of the resamples, before a warning
_RARE_SHARE = 0.25  # of a parameter's variance: with more from rare levels, it rests on them


def _on_rare_levels(estimate: Estimate) -> np.ndarray:
    source = estimate.with_rows("The bootstrap")
    root = replace(source, covariance_type=CovarianceType("nonrobust")).uncertainty(brief=True).root
    clusters = source.covariance_type.clusters
    leverages = leverages_of(source.engine(), source.fit.theta, root, source.setup.sample, clusters)
    return ((root @ leverages.rare_basis()) ** 2).sum(axis=1) > _RARE_SHARE * (root**2).sum(axis=1)


def bootstrapped(
    estimate: Estimate, resampling: Resampling, *, parametric: bool
) -> BootstrapResults:
    source = estimate.with_rows("The bootstrap")
    params = estimate.density.params
    sample = source.setup.all_rows("The bootstrap")
    clusters = source.covariance_type.clusters
    if source.setup.recipes.transition is not None and clusters is None:
        clusters = sample.columns[SERIES] if sample.columns[SERIES].any() else None
        if clusters is None and not parametric:
            raise ValueError(
                "Resampling the rows of one series would break their order in time. Pass "
                "kind='parametric'."
            )
    recursion = recursion_of(source.setup)
    samples = resampling.run(
        Bootstrap(sample, source.searched, source.fit, parametric, clusters, recursion)
    )
    failed = resampling.count - len(samples)
    if failed > _MOST_FAILED * resampling.count:
        warn(
            InferenceWarning,
            f"{failed} of {resampling.count} resamples collapsed or did not converge and are left "
            "out, so the errors may be too small. Use fewer components.",
        )
    table = pd.DataFrame(samples, columns=params.index)
    alone = scatter_of(source.engine(), source.fit.theta, clusters, sample).alone
    if alone.any() and not parametric:
        table.loc[:, alone] = np.nan
        warn(
            InferenceWarning,
            "A component rests on a single group or cluster, which resampling cannot vary, so "
            f"these have no errors: {listed(params.index[alone])}. Use kind='parametric'.",
        )
    unvaried = estimate.uncertainty(quiet=True).runaway | _on_rare_levels(estimate)
    return BootstrapResults(params, table, failed, estimate, unvaried)
