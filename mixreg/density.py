"""A conditional density: recipes and parameters, without rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ._caller import caller_scope
from ._checks import entropy_of, listed
from ._formula.given import given_recipes
from ._formula.recipes import Encoded, Recipes
from ._likelihood.layout import Structure
from ._likelihood.parameters import Label, Parameters, flatten
from ._mixtures import Mixtures, normalised
from ._predictor import Predictor, component_columns
from .exceptions import DataError


def _coefficients(values: Any, names: Sequence[str], name: str) -> np.ndarray:
    """Design columns along the first axis. A labelled table is matched by name."""
    if isinstance(values, pd.DataFrame) and not isinstance(values.index, pd.RangeIndex):
        if sorted(values.index) != sorted(names):
            raise ValueError(
                f"The rows of {name} must be {listed(names)}; got {listed(values.index)}."
            )
        values = values.loc[list(names)]
    array = np.asarray(values, dtype=float)
    if array.ndim < 2 or len(array) != len(names):
        raise ValueError(
            f"{name} needs a row for each of {listed(names)} and a column for each component; "
            f"its shape is {array.shape}."
        )
    return array


def _shaped(array: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.asarray(array, dtype=float)
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"{name} must have the shape {shape}; it has {array.shape}.")
    return array.reshape(shape)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureDensity(Predictor):
    """A mixture of regressions with known parameters. It is immutable and holds no rows.

    A fit has one as ``results.density``, and `from_params` makes one from coefficients.
    """

    _recipes: Recipes
    _structure: Structure
    _parameters: Parameters

    @classmethod
    def from_params(
        cls,
        formula: str,
        mean_params: Any,
        covariances: Any,
        gate_params: Any = None,
        *,
        gate: str | None = None,
        variance: str | None = None,
        variance_params: Any = None,
        df: Any = None,
        data: Any = None,
        eval_env: int | Mapping[str, Any] = 0,
    ) -> "MixtureDensity":
        """A density from given coefficients, laid out as in a fit. Components keep their order.

        Parameters
        ----------
        formula, gate, variance : str
            As in `MixtureRegression.from_formula`.
        mean_params : array_like or DataFrame
            Design columns by components; (columns, components, responses) for several responses.
        covariances : array_like
            (components, responses, responses), or one variance per component.
        gate_params : array_like or DataFrame, optional
            Gate columns by components. Equal weights by default.
        variance_params : array_like or DataFrame, optional
            Variance columns by components.
        df : float or array_like, optional
            Degrees of freedom, which make the components Student's t.
        data : DataFrame, optional
            Covariates from which factors learn their levels and transforms their state. Formulas
            in plain numbers need none.
        eval_env : int or dict
            Where formulas find functions.

        Returns
        -------
        MixtureDensity

        Examples
        --------
        >>> density = MixtureDensity.from_params(
        ...     "y ~ x", mean_params=[[0, 1], [2, -1]], covariances=[0.1, 0.2]
        ... )
        >>> density.predict({"x": [1.0]}, "component_means").to_numpy()
        array([[2., 0.]])
        """
        recipes = given_recipes(formula, gate, variance, data, caller_scope(eval_env))
        designs = recipes.response, recipes.mean, recipes.gate, recipes.variance
        p, d, q, r = (len(design.names) for design in designs)
        mean = _coefficients(mean_params, recipes.mean.names, "mean_params")
        k = max(mean.size // (d * p), 1)
        if mean.shape != (d, k * p):
            mean = _shaped(mean, (d, k, p), "mean_params")
        if (variance_params is None) != (r == 0):
            raise ValueError("variance and variance_params must be given together.")
        logits, slopes = np.zeros((q, k)), np.zeros((r, k))
        if gate_params is not None:
            logits = _coefficients(gate_params, recipes.gate.names, "gate_params")
        if r:
            slopes = _coefficients(variance_params, recipes.variance.names, "variance_params")
        logits = _shaped(logits, (q, k), "gate_params").T
        tails = np.full(k, np.inf if df is None else df) if np.ndim(df) == 0 else df
        parameters = Parameters(
            mean.reshape(d, k, p).transpose(1, 0, 2),
            logits - logits[0],
            _shaped(covariances, (k, p, p), "covariances"),
            _shaped(slopes, (r, k), "variance_params").T,
            _shaped(tails, (k,), "df"),
        )
        parameters.check("the given parameters")
        return cls(
            recipes, Structure(p, d, q, r, "full", "gaussian" if df is None else "t"), parameters
        )

    def __repr__(self) -> str:
        return f"<MixtureDensity {self._recipes.formula!r}, {self.k_components} components>"

    @property
    def _responses(self) -> Sequence[str]:
        return self._recipes.response.names

    @property
    def _labels(self) -> list[Label]:
        return self._recipes.labels(self._structure, self.k_components)

    def _mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Encoded]:
        rows = self._recipes.encode(data, response=response)
        return Mixtures.of(self._parameters, rows.x, rows.z, rows.v), rows

    @property
    def k_components(self) -> int:
        """The number of components."""
        return len(self._parameters.mean)

    @property
    def dim(self) -> int:
        """The number of free parameters."""
        return self._structure.dim(self.k_components)

    @property
    def params(self) -> pd.Series:
        """All free parameters, with labels such as ``mean[0].x``, ``gate[1].x``, ``sigma2[0]``."""
        return pd.Series(flatten(self._structure, self._parameters), list(map(str, self._labels)))

    def _table(self, values: np.ndarray, names: Sequence[str], *responses: str) -> pd.DataFrame:
        columns = component_columns(self.k_components, responses)
        return pd.DataFrame(
            values.reshape(len(names), len(columns)), list(names), columns, copy=True
        )

    @property
    def mean_params(self) -> pd.DataFrame:
        """Design columns by components, or by (component, response) for several responses."""
        values = self._parameters.mean.transpose(1, 0, 2)
        return self._table(values, self._recipes.mean.names, *self._responses)

    @property
    def gate_params(self) -> pd.DataFrame:
        """Gate columns by components. Component 0 is the reference, all zeros."""
        return self._table(self._parameters.gate.T, self._recipes.gate.names)

    @property
    def variance_params(self) -> pd.DataFrame:
        """Variance columns by components; empty without a variance formula."""
        return self._table(self._parameters.variance.T, self._recipes.variance.names)

    @property
    def covariances(self) -> np.ndarray:
        """(components, responses, responses), where the variance covariates are zero.

        For Student components these are the scale matrices.
        """
        return self._parameters.covariance.copy()

    @property
    def df(self) -> np.ndarray:
        """Each component's degrees of freedom; infinite for Gaussians."""
        return self._parameters.df.copy()

    def _by_group(self, data: Any, groups: Any, response: bool) -> tuple[Mixtures, Encoded, Any]:
        """With the first row of each row's group, if there are groups."""
        rows = self._recipes.encode(data, response=response, by_group=True, groups=groups)
        mixtures = self._mixtures(rows)[0]
        if rows.groups is None:
            return mixtures, rows, slice(None)
        _, firsts, codes = np.unique(rows.groups, return_index=True, return_inverse=True)
        varying = np.argwhere(np.abs(rows.z - rows.z[firsts[codes]]) > 1e-9 * np.abs(rows.z))
        if len(varying):
            raise DataError(
                f"The gate covariate {self._recipes.gate.names[varying[0, 1]]!r} is not constant "
                f"within the group of row {listed(rows.index[varying[0, :1]])}."
            )
        return mixtures, rows, firsts[codes]

    def posterior(self, data: Any, *, groups: Any = None) -> pd.DataFrame:
        """The probability that each row comes from each component, given its response too.

        Parameters
        ----------
        data : DataFrame or dict
            Covariates and response.
        groups : str or array_like, optional
            Groups whose rows share a component, and so a posterior. By default the column that
            the model was fitted with.

        Returns
        -------
        DataFrame
        """
        mixtures, rows, leaders = self._by_group(data, groups, True)
        assert rows.y is not None
        evidence = mixtures.component_logpdf(rows.y[None])[:, 0]
        if rows.groups is not None:
            evidence *= 1.0 if rows.weights is None else rows.weights
            evidence = np.array([np.bincount(leaders, own)[leaders] for own in evidence])
        joint = np.maximum(evidence, -1e307) + mixtures.log_weights
        columns = component_columns(self.k_components)
        return pd.DataFrame(np.exp(normalised(joint).T), rows.index, columns)

    def simulate(self, data: Any, *, seed: Any = 0, groups: Any = None) -> pd.DataFrame:
        """Draw a response for each row.

        Parameters
        ----------
        data : DataFrame or dict
            The covariates.
        seed : int, Generator or None
            Seeds the draws.
        groups : str or array_like, optional
            As in `posterior`.

        Returns
        -------
        DataFrame
            A copy of the data with the responses, and the `component` of each row.
        """
        mixtures, rows, leaders = self._by_group(data, groups, False)
        rng = np.random.default_rng(entropy_of(seed))
        components = mixtures.draw_components(rng, 1)[:, leaders]
        drawn = dict(zip(self._responses, mixtures.draw(components, rng)[0].T, strict=True))
        known = ~np.isnan(mixtures.log_weights[0])
        table = pd.DataFrame(index=rows.index) if data is rows else self._recipes.frame(data).table
        labels = components[0] if known.all() else np.where(known, components[0], np.nan)
        table = table.copy()
        for name, values in (drawn | {"component": labels}).items():
            table[name] = values
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the density as JSON, for `mixreg.load`. The file is written whole or not at all."""
        from ._storage import save

        save(self, path)
