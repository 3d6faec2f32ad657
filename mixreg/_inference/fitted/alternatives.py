"""What else could explain several components: curvature, a spread that varies, skew or heaping.

Each is tried on a single regression, by plain least squares where possible, so it costs little.
"""

from collections.abc import Sequence

import numpy as np

from ..._families import allows
from ..._fitting.engine.rows import TiledRows
from ..._fitting.search.concluding import Fit
from ..._fitting.search.problem import Problem
from ..._fitting.search.settings import SearchSettings
from ..._formula.language.splines import Spline
from ..._model.specification import Specification
from ..._rows.setup import Setup
from ..._support.notes import COMPONENTS, Kind, Note
from ..._support.parallel import WorkerPool

_MOST_ROWS = 200_000
_MOST_COVARIATES = 12
_FEWEST_VALUES = 12  # of a covariate that could show a curve
_WORTH = 6.0  # in BIC: what an option must gain to be named
_NEAR = 10.0  # in BIC: a single regression so near the pick is a rival
_SPLINE_SIZES = (4, 7, 9)
_SCORING_STEPS = 25
_HEAP = 1 / 3  # of a component's rows on one value
_BEATEN = 10.0  # in BIC: a single regression so far ahead is worth a warning


def usual_suspects(model: Specification) -> str:
    """Advice for a criterion that keeps falling, with the options that this model could take."""
    options = [] if model.penalty.smoothing.smooths else ["s(x) in the formula"]
    if allows(model, "variance"):
        options.append("variance=")
    return (
        "Many components may only follow a curve, a spread that varies or skew: compare "
        f"{', '.join(options)}{' or ' if options else ''}another family."
    )


class _Regression:
    """One Gaussian regression, which takes each extension that lowers its BIC."""

    def __init__(self, y: np.ndarray, x: np.ndarray, counts: np.ndarray, price: float) -> None:
        self.y = y
        self.x = x
        self.v = np.ones((len(y), 1))
        self.counts = counts
        self.price = price
        self.bic, self.residuals = self.fitted(y, x, self.v)
        self.options: list[str] = []

    def fitted(self, y: np.ndarray, x: np.ndarray, v: np.ndarray) -> tuple[float, np.ndarray]:
        """BIC and the standardised residuals. The log variance is linear in v, by scoring."""
        logs = np.zeros(len(y))
        root = np.sqrt(self.counts)
        x = x / (np.abs(x).max(axis=0) + 1e-300)
        for _ in range(_SCORING_STEPS if v.shape[1] > 1 else 1):
            weights = root * np.exp(-logs / 2)
            coefficients, _, rank, _ = np.linalg.lstsq(x * weights[:, None], y * weights)
            residuals = y - x @ coefficients
            logs += np.log(np.average(residuals**2 * np.exp(-logs), weights=self.counts))
            standard = residuals * np.exp(-logs / 2)
            deviance = self.counts @ (np.log(2 * np.pi) + logs + standard**2)
            step = v @ np.linalg.lstsq(v * root[:, None], (standard**2 - 1) * root)[0]
            if not np.abs(step).max() > 1e-4:
                break
            logs += step / max(np.abs(step).max(), 1.0)
        return float(deviance + self.price * (rank + v.shape[1])), standard

    def extend(self, options: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
        """By the best of these designs of the mean and the variance, if it is worth it."""
        fits = {text: self.fitted(self.y, *designs) for text, designs in options.items()}
        best = min(fits, key=lambda text: fits[text][0], default=None)
        if best is not None and fits[best][0] < self.bic - _WORTH:
            self.bic, self.residuals = fits[best]
            self.x, self.v = options[best]
            self.options.append(best)

    def _other_errors(self, family: str) -> float:
        """BIC with those errors, about the same means. The full fit can only be better."""
        from scipy.optimize import minimize
        from scipy.special import gammaln, log_ndtr

        def deviance(point: np.ndarray) -> float:
            z = (self.residuals - point[0]) * np.exp(-point[1])
            df = np.exp(point[2])
            if family == "t":
                logs = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df / 2) / 2
                logs = logs - (df + 1) / 2 * np.log1p(z * z / df)
            else:
                logs = np.log(2) - z * z / 2 + log_ndtr(point[2] * z)
            return -2 * self.counts @ (logs - point[1])

        side = np.sign(self.counts @ self.residuals**3)
        start = [0.0, -0.3, 1.5] if family == "t" else [-side, 0.3, 3 * side]
        lowest = minimize(
            deviance, start, method="Nelder-Mead", options={"fatol": 0.01, "xatol": 0.1}
        ).fun
        return self.bic + lowest - self.counts @ self.residuals**2 + self.price

    def try_families(self) -> None:
        bics = {family: self._other_errors(family) for family in ("t", "skew-normal")}
        if self.y.min() > 0:
            logs = np.log(self.y)
            bics["lognormal"] = self.fitted(logs, self.x, self.v)[0] + 2 * self.counts @ logs
        if bics[family := min(bics, key=bics.__getitem__)] < self.bic - _WORTH:
            self.bic = bics[family]
            self.options.append(f"family={family!r} ({'heavy tails' if family == 't' else 'skew'})")


def _one_regression(setup: Setup) -> _Regression:
    sample = setup.sample
    columns = setup.designs.training.rows.columns
    y = (sample.y - sample.offset)[:, 0]
    price = np.log(setup.row_counts.units)
    single = _Regression(y, sample.x, np.asarray(sample.counts), price)
    numbers = {
        name if name.isidentifier() or name.startswith("lag(") else f"Q({name!r})": columns[
            name
        ].to_numpy(float)
        for name in setup.recipes.covariates[:_MOST_COVARIATES]
        if columns[name].ndim == 1 and columns[name].dtype.kind in "iuf"
        if columns[name].nunique() >= _FEWEST_VALUES and np.isfinite(columns[name]).all()
    }
    for name, x in numbers.items():
        spline = Spline()
        spline.memorize_chunk(x)
        basis = spline.transform(x)  # its smoothest columns stand for the penalised fit
        designs = [np.hstack([single.x, basis[:, :size]]) for size in _SPLINE_SIZES]
        best = min(designs, key=lambda design: single.fitted(y, design, single.v)[0])
        single.extend({f"s({name}) for {name} (curvature)": (best, single.v)})
    numbers |= {f"np.log({name})": np.log(x) for name, x in numbers.items() if x.min() > 0}
    spreads = {
        name: np.column_stack([single.v, (x - x.mean()) / x.std()]) for name, x in numbers.items()
    }
    single.extend(
        {f'variance="~ {n}" (a spread that varies)': (single.x, v) for n, v in spreads.items()}
    )
    single.try_families()
    return single


def _heaps(setup: Setup, fit: Fit) -> list[Note]:
    sample = setup.sample
    family = setup.family
    claims = family.mix(fit.parameters, sample).posteriors
    values, codes = np.unique(sample.y[:, 0], return_inverse=True)
    totals = np.array(
        [
            np.bincount(codes, of_component * sample.counts)
            for of_component in claims[: len(fit.theta)]
        ]
    )
    heaped = (totals.max(axis=1) > _HEAP * totals.sum(axis=1)) & (totals.max(axis=1) > 3)
    notes = []
    for k in np.flatnonzero(heaped)[:1].tolist():
        value = values[totals[k].argmax()]
        finding = f"Component {COMPONENTS} may only be a heap of responses at {value:g}."
        advice = "If they were rounded, select again with interval(lower, upper) as the response."
        notes.append(Note(Kind.NOT_CLASSES, finding, advice, components=(k,)))
    return notes


def _one_component_note(fit: Fit, options: Sequence[str], single_bic: float, bic: float) -> Note:
    with_options = f" with {' and '.join(options)}" if options else ""
    finding = (
        f"These {len(fit.theta)} components need not be classes. One component{with_options} has "
        f"a BIC of about {single_bic:.0f}, against {bic:.0f} here."
    )
    advice = "Compare with that fit."
    return Note(Kind.NOT_CLASSES, finding, advice, warns=bool(single_bic < bic - _BEATEN))


def _overdispersion(setup: Setup, fit: Fit, bic: float) -> list[Note]:
    """Several Poisson components may only stand for counts that vary more than one law allows."""
    model = setup.specification.with_responses(family="negative-binomial")
    problem = Problem(TiledRows(setup.sample, model, WorkerPool()), SearchSettings(0), WorkerPool())
    if not (found := problem.single()):
        return []
    price = np.log(setup.row_counts.units) * problem.engine(1).layout.dim
    single_bic = price - 2 * (found.best.llf + problem.data.llf_shift)
    if single_bic > bic + _NEAR:
        return []
    return [_one_component_note(fit, ["family='negative-binomial'"], single_bic, bic)]


def simpler_explanations(setup: Setup, fit: Fit, bic: float, smaller_bic: float) -> list[Note]:
    """Notes on a fit with this BIC. `smaller_bic` is the best known with fewer components."""
    model = setup.specification
    sample = setup.sample
    if len(fit.theta) == 1 or model.composite or model.m or not fit.parameters.holds_gate:
        return []
    if model.family == "poisson":
        return _overdispersion(setup, fit, bic)
    plain = model.family == "gaussian" and model.p == 1 and not (model.fixed or model.r)
    if (
        not (plain and model.observation.is_exact and sample.rows_are_units)
        or len(sample) > _MOST_ROWS
    ):
        return []
    with np.errstate(all="ignore"):
        single = _one_regression(setup)
        notes = _heaps(setup, fit)
    rival_bic = bic - _BEATEN
    if single.options:
        rival_bic = max(bic + _NEAR, smaller_bic if len(fit.theta) > 2 else bic)
    if single.bic < rival_bic:
        notes.insert(0, _one_component_note(fit, single.options, single.bic, bic))
    return notes
