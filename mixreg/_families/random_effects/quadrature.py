"""Random effects on the mean's predictor of any law, by adaptive Gauss-Hermite quadrature.

The effects are L u, with u standard normal. Each group's nodes lie about the mode of its u, on the
scale of its curvature there. Derivatives are those of the integral at fixed nodes.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ..._kernels.tracing.expression import Expression, Graph
from ..._likelihood.buffers import HESSIAN, LLF
from ..._likelihood.terms import (
    Evaluator,
    LinearTerm,
    RowTerms,
    UnitSums,
    UnitTerms,
    chained,
    with_exponentials,
)
from ..._likelihood.traced.pieces import Effects, Piece, Predictor, Slope, traced_predictors
from ..._likelihood.traced.quadrature import (
    FAR_OFF,
    GUESS_RIDGE,
    LEAST_BEND,
    LONGEST_STEP,
    MODE_STEPS,
    MODE_TOLERANCE,
    MOST_EFFECTS,
    MOST_NODES,
)
from ..._mixtures.integrated import FEWEST_NODES, Integrated
from ..._mixtures.mixtures import Mixtures, log_sum, normalised
from ..._model.conditioning import Conditioning
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._support.checks import check_limit
from ...exceptions import DataError
from ..extended import Extended
from ..law import Law
from .blocks import PredictorCovariance, root_of
from .marginal import Marginal

_FEWEST_STEADY = 7  # with fewer nodes the integral depends on their place, and so must its scores
_SCORE_STEP = 1e-3


class Posterior(NamedTuple):
    """Of each group's effects, under each component."""

    evidence: np.ndarray  # (k, groups)
    means: np.ndarray  # (k, groups, m)
    covariances: np.ndarray  # (k, groups, m, m)
    nodes: np.ndarray  # (k, nodes, groups, m)
    weights: np.ndarray  # (k, nodes, groups)


def _rule(count: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes (count**m, m), and log weights for an integrand that holds its own Gaussian factor."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    logs = np.log(weights / weights.sum()) + nodes**2 / 2
    return np.array(list(product(nodes, repeat=m))), np.sum(list(product(logs, repeat=m)), axis=1)


class _Integral:
    """On rows whose groups follow each other."""

    def __init__(self, family: "Quadrature", sample: Sample, conditioning: Conditioning) -> None:
        self.law = family.law
        self.sample = sample
        self.units = UnitSums(sample)
        self.linearised = family.law.linearised(sample, conditioning)
        self.block = family.block
        self.count = family.specification.response.quadrature
        self.entries = np.arange(family.layout(1).width)[family.layout(1)["random"]]
        design = np.linalg.solve(conditioning.bases.random.T, sample.columns["random"].T)
        self.design = conditioning.spread[0, 0] * design  # (m, rows)

    def _guess(self, mean: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """Modes by least squares. Down a steep tail, Newton's method would take too many steps."""
        residuals = self.law.working_response(self.sample)[:, 0] - mean
        gram = np.moveaxis(self.units.total(loadings[:, :, None] * loadings[:, None]), 3, 1)
        ridge = GUESS_RIDGE * np.eye(loadings.shape[1])
        return _solved(gram + ridge, self.units.total(loadings * residuals[:, None]))

    def _modes(
        self, values: Sequence[np.ndarray], loadings: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(k, m, groups), and the curvature there, (k, groups, m, m). By Newton, with halving."""
        units = self.units
        unit = np.eye(loadings.shape[1])
        modes, step = np.zeros((2, *loadings.shape[:2], self.sample.unit_count))
        best = np.full(modes[:, 0].shape, -np.inf)
        curvature = unit + 0.0 * modes[:, 0, :, None, None]
        products = loadings[:, :, None] * loadings[:, None]
        for done in range(MODE_STEPS):
            trial = modes + step
            mean = values[0] + (loadings * units.spread(trial)).sum(axis=1)
            rows = self.law.row_terms([mean, *values[1:]], self.sample, HESSIAN, mean_only=True)
            height = units.total(rows.logs) - (trial * trial).sum(axis=1) / 2
            better = height >= best - MODE_TOLERANCE**2 * (1 + np.abs(height))
            slopes = units.total(loadings * rows.scores[0][:, None]) - trial
            bends = np.moveaxis(units.total(products * rows.curvature[0, 0][:, None, None]), 3, 1)  # type: ignore[index]
            bends = np.nan_to_num(bends) + unit
            if len(unit) > 1 or bends.min() < LEAST_BEND:
                least = np.linalg.eigvalsh(bends)[..., :1, None]
                bends += unit * np.maximum(LEAST_BEND - least, 0.0)
            newton = _solved(bends, slopes).clip(-LONGEST_STEP, LONGEST_STEP)
            modes = np.where(better[:, None], trial, modes)
            best = np.where(better, height, best)
            curvature = np.where(better[..., None, None], bends, curvature)
            step = np.where(better[:, None], np.nan_to_num(newton), step / 2)
            if not done and (lost := ~(height > -FAR_OFF * self.sample.by_unit(1.0))).any():
                step = np.where(lost[:, None], self._guess(values[0], loadings), step)
                best[lost] = -np.inf
            if np.abs(step).max() < MODE_TOLERANCE:
                break
        return modes + step, curvature

    def at_nodes(
        self, theta: np.ndarray, level: int, count: int
    ) -> tuple[np.ndarray, np.ndarray, UnitTerms]:
        """Nodes (k, nodes, m, groups), each one's log share of the integral, and its terms."""
        values, terms = self.linearised(theta)
        k = len(theta)
        loadings = self.block.triangles(theta[:, self.entries]).swapaxes(1, 2) @ self.design
        modes, curvature = self._modes(values, loadings)
        sizes, axes = np.linalg.eigh(curvature)
        roots = (axes / np.sqrt(sizes)[..., None, :]) @ axes.swapaxes(-1, -2)
        standard, log_weights = _rule(count, loadings.shape[1])
        nodes = modes[:, None] + np.einsum("kgab,qb->kqag", roots, standard)
        by_row = self.units.spread(nodes)
        repeats = len(standard)
        mean = (values[0][:, None] + (loadings[:, None] * by_row).sum(axis=2)).reshape(
            k * repeats, -1
        )
        rows = self.law.row_terms(
            [mean, *(v.repeat(repeats, 0) for v in values[1:])], self.sample, level
        )
        if level != LLF:
            first, second = np.tril_indices(len(self.design))
            design = (self.design[first] * by_row[:, :, second]).reshape(
                k * repeats, len(first), -1
            )
            terms = [
                term._replace(design=term.design.repeat(repeats, 0))
                if term.design.ndim == 3
                else term
                for term in terms
            ] + [LinearTerm(0, self.entries, design)]
        found = chained(rows, terms, self.units, theta.shape[1])
        logs = (
            found.logs.reshape(k, repeats, -1) + log_weights[:, None] - (nodes**2).sum(axis=2) / 2
        )
        return nodes, logs - np.log(sizes).sum(axis=-1)[:, None] / 2, found

    def _logs(self, theta: np.ndarray) -> np.ndarray:
        return log_sum(self.at_nodes(theta, LLF, self.count)[1].swapaxes(0, 1))

    def __call__(self, theta: np.ndarray, level: int) -> UnitTerms:
        if level == LLF:
            return UnitTerms(self._logs(theta))
        _, logs, found = self.at_nodes(theta, level, max(self.count, _FEWEST_STEADY))
        shares, each = (
            softmax(logs, axis=1),
            np.reshape(np.asarray(found.scores), (*logs.shape[:2], -1, logs.shape[2])),
        )  # type: ignore[arg-type]
        scores = np.einsum("kqg,kqeg->keg", shares, each)

        def curvatures(weights: np.ndarray) -> np.ndarray:
            """By Louis' identity."""
            weighted = weights[:, None] * shares
            gaps = each - scores[:, None]
            sums = found.curvatures(weighted.reshape(-1, logs.shape[2]))  # type: ignore[misc]
            sums = sums.reshape(2, *logs.shape[:2], *sums.shape[2:]).sum(axis=2)
            sums[1] -= ((gaps * weighted[:, :, None]) @ gaps.swapaxes(2, 3)).sum(axis=1)
            return sums

        if self.count >= _FEWEST_STEADY:
            terms = UnitTerms(log_sum(logs.swapaxes(0, 1)), scores, curvatures)
            return with_exponentials(terms, self.law.exponentials)
        steps = _SCORE_STEP * np.eye(theta.shape[1])
        rises = [self._logs(theta + step) - self._logs(theta - step) for step in steps]
        exact = np.stack(rises, axis=1) / (2 * _SCORE_STEP)
        terms = UnitTerms(self._logs(theta), exact, curvatures)
        return with_exponentials(terms, self.law.exponentials)


def _solved(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Of matrices (k, groups, m, m) and sides (k, m, groups)."""
    if sides.shape[1] == 1:
        return sides / matrices[:, None, :, 0, 0]
    return np.linalg.solve(matrices, sides.swapaxes(1, 2)[..., None])[..., 0].swapaxes(1, 2)


def _with_loadings(terms: RowTerms, coordinates: Sequence[Expression]) -> RowTerms:
    """For further predictors, each of which adds to the first its product with a coordinate."""
    count = len(terms.scores)

    def widened(pairs: Any) -> Any:
        found = dict(pairs)
        for i, coordinate in enumerate(coordinates):
            found |= {(count + i, j): coordinate * pairs.get((j, 0), 0.0) for j in range(count)}
            for j in range(i + 1):
                found[count + i, count + j] = coordinate * found[count + j, 0]
        return found

    scores = [*terms.scores, *(terms.scores[0] * coordinate for coordinate in coordinates)]
    return RowTerms(terms.logs, scores, widened(terms.metric), widened(terms.curvature))


class Quadrature(Extended):
    """Any law with random effects. Row by row, its distributions are marginal over them."""

    block: PredictorCovariance

    def __init__(self, law: Law) -> None:
        super().__init__(law, PredictorCovariance(law.specification))
        self.title = f"{law.title} Mixed-Effects"

    @property
    def row_work(self) -> float:
        nodes = max(self.specification.response.quadrature, _FEWEST_STEADY) ** self.specification.m
        return self.law.row_work * (nodes + 5)  # about so many steps find the modes

    def check_response(self, sample: Sample, name: str) -> None:
        check_limit("integrated effects", self.specification.m, "random", "Use fewer terms.")
        self.law.check_response(sample, name)
        free_spread = self.dispersion or self.specification.response.levels or sample.y.max() <= 1
        if free_spread and sample.by_unit(1.0).max() < 2:
            raise DataError(
                "With one row in each group, random effects cannot be told from the law's own "
                "spread. Check groups, or leave out random."
            )

    def evaluator(self, sample: Sample, conditioning: Conditioning) -> Evaluator:
        return _Integral(self, sample, conditioning)

    @property
    def is_traceable(self) -> bool:
        model = self.specification
        count = model.response.quadrature
        is_small = model.m <= MOST_EFFECTS and count**model.m <= MOST_NODES
        return self.law.is_traceable and is_small and count >= _FEWEST_STEADY

    def pieces(
        self, graph: Graph, places: np.ndarray, sample: Sample, conditioning: Conditioning
    ) -> list[Piece]:
        m = self.specification.m
        integral = _Integral(self, sample, conditioning)
        exponentials = self.law.exponentials
        predictors = traced_predictors(graph, integral.linearised, places, exponentials)
        entries = self.block.triangles(places[None, integral.entries])[0]
        loadings = []
        for j in range(m):
            slopes = [Slope(entries[i, j], integral.design[i]) for i in range(j, m)]
            value = sum(graph.parameter(entry) * rate for entry, rate in slopes)
            loadings.append(Predictor(graph.lifted(value), slopes))
        coordinates = [graph.coordinate(j) for j in range(m)]
        mean, *others = (predictor.value for predictor in predictors)
        shift = sum(each.value * u for each, u in zip(loadings, coordinates, strict=True))
        terms = _with_loadings(self.law.traced_terms([mean + shift, *others], sample), coordinates)
        residual = self.law.working_response(sample)[:, 0] - mean
        effects = Effects(np.column_stack(_rule(integral.count, m)), residual)
        return [Piece(terms, predictors + loadings, places[exponentials].tolist(), True, effects)]

    def on_boundary(self, theta: np.ndarray) -> np.ndarray:
        marked = super().on_boundary(theta)
        entries = self.layout(1)["random"]
        marked[self.block.is_singular(theta[:, entries]), entries] = True
        return marked

    def named_predictors(self, parameters: Parameters, sample: Sample) -> dict[str, np.ndarray]:
        return self.law.named_predictors(parameters, sample)

    def _spreads(self, covariances: np.ndarray, sample: Sample) -> np.ndarray:
        """(k, rows): those of the effects on each row's predictor."""
        design = sample.columns["random"]
        variances = ((design[:, None] @ covariances)[:, :, 0] * design).sum(axis=-1)
        return np.sqrt(np.maximum(variances, 0.0))

    def _marginal(self, parameters: Parameters, sample: Sample) -> Marginal:
        spreads = self._spreads(parameters["random"][:, None], sample)
        predictors = self.named_predictors(parameters, sample)
        return Marginal(self.law, predictors, sample.in_units(None), spreads)

    def distributions(self, parameters: Parameters, sample: Sample) -> Integrated:
        return self._marginal(parameters, sample).distributions()

    def effects(self, parameters: Parameters, sample: Sample, count: int = 0) -> Posterior:
        """Rows must be complete."""
        unit = Conditioning.unit(self.specification)
        layout = parameters.layout
        entries = layout.by_block(parameters.matrix)
        theta = np.hstack([block.to_engine(entries, unit) for block in self.blocks()])
        integral = _Integral(self, sample.take(np.argsort(sample.unit_of_row, kind="stable")), unit)
        with np.errstate(all="ignore"):
            nodes, logs, _ = integral.at_nodes(theta, LLF, count or integral.count)
        nodes = np.einsum("kab,kqbg->kqga", self.block.triangles(theta[:, integral.entries]), nodes)
        weights = softmax(logs, axis=1)
        means = np.einsum("kqg,kqga->kga", weights, nodes)
        gaps = nodes - means[:, None]
        covariances = np.einsum("kqg,kqga,kqgb->kgab", weights, gaps, gaps)
        return Posterior(log_sum(logs.swapaxes(0, 1)), means, covariances, nodes, weights)

    def unit_log_densities(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        fixed = [
            sample.by_unit(self.observation.log_probability(laws, sample)[0])
            for laws in self.fixed_distributions(sample)
        ]
        return np.vstack([self.effects(parameters, sample).evidence, *fixed])

    def given(
        self, parameters: Parameters, sample: Sample, past: Sample, units: np.ndarray
    ) -> Integrated:
        """A known group's effects have their own nodes; a new group's, the marginal law's."""
        found = self.effects(parameters, past, int(FEWEST_NODES ** (1 / self.specification.m)))
        return replace(
            self._marginal(parameters, sample),
            known=units >= 0,
            shifts=(found.nodes[:, :, units] * sample.columns["random"]).sum(axis=-1),
            log_weights=np.log(found.weights[:, :, units] + 1e-300),
        ).distributions()

    def draws(
        self,
        parameters: Parameters,
        sample: Sample,
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        standard = sample.by_row(rng.standard_normal((sample.unit_count, self.specification.m, 1)))
        effects = (root_of(parameters["random"])[:, None] @ standard)[..., 0]
        predictors = self.named_predictors(parameters, sample)
        predictors["mean"] = predictors["mean"] + (effects * sample.columns["random"]).sum(axis=-1)
        parts = self.confined_at(predictors, sample), *self.fixed_distributions(sample)
        log_weights = normalised(parameters.logits(sample) + 0.0 * sample.x[:, 0])
        return Mixtures(log_weights, parts).predictive().draw(components[None], rng)[0]
