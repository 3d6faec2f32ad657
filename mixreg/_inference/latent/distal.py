"""An outcome's law in each component, where the outcome had no say in the components."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._families import ModelOptions, family_of, response_families, takes
from ..._formula.encoding.smooths import smooths_of
from ..._formula.language.syntax import Formulas
from ..._formula.training.designs import Designs
from ..._formula.training.options import RowOptions
from ..._formula.training.training import Training
from ..._mixtures.distributions import Distributions
from ..._model.conditioning import Bases
from ..._model.layout import Parameters
from ..._model.links import LOG, LOGIT, OF_PROBABILITIES
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._observation.survival import SURVIVAL
from ..._rows.setup import Setup
from ..._support.caller import warn
from ..._support.checks import listed
from ..._support.notes import Kind, Note, remark
from ..._support.types import Data
from ...exceptions import DataError, DataWarning, FitError
from ..errors.bands import Band, Range
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .last_step import LINK_SPREAD, LastStep, Outcome
from .matching import matched, one_row_each
from .relation import Curves, Estimates, Relation, notes_and_counts, units_of
from .three_step import AUTO, BCH, TWO_STEP, Solution, ThreeSteps
from .units import TrainingUnits

# Their means solve equations in which the spread cancels, so BCH needs no estimate of it.
_FREE_OF_SPREAD = "gaussian", "gamma", "inverse-gaussian"
_MEAN_SPREAD = 10.0  # of the prior without a link, in the outcome's own spreads
_FEW = 20  # observed values or events in a component, under which it gets no spread of its own
# BCH's error on a link's scale, over which its intervals lose their level: it is then near the end
# of the range, where the negative weights may leave no maximum at all.
_UNSTEADY = 0.3
_CURVE_POINTS = 100
_NOT_BCH = remark(
    "BCH is unsteady for this outcome, or has no estimate, so this is the two-step method. It is "
    "more precise, but relies on the outcome's law."
)


class _OutcomeModel:
    """The outcome's law on one row for each unit."""

    def __init__(
        self, units: TrainingUnits, seen: np.ndarray, sample: Sample, model: Specification
    ) -> None:
        self.units = units
        self.seen = seen
        self.sample = sample
        self.family = family_of(model)
        self.layout = self.family.layout(len(units.fitted.logs))
        self.conditioning = self.family.conditioning(
            sample, Bases.of(replace(sample, z=sample.z[:, :0]))
        )
        # The size of each of the engine's entries on its link's scale; NaN for a mean without one.
        self.scales = np.ones(self.layout.width)
        self.scales[self.layout.means] = self.family.link_spreads(self.conditioning).repeat(model.d)

    @property
    def is_free_of_spread(self) -> bool:
        model = self.layout.specification
        return model.family in _FREE_OF_SPREAD and model.observation.is_exact

    def tied(self) -> "_OutcomeModel":
        """With one spread for all components, if the law has any."""
        model = self.layout.specification
        if not takes(model.family, "covariance"):
            return self
        return _OutcomeModel(
            self.units, self.seen, self.sample, model.with_responses(covariance="tied")
        )

    def _gate_design(self) -> np.ndarray:
        """Orthonormal rows. Membership may vary with whatever the outcome is conditioned on."""
        sample = self.sample
        entry = sample.columns.get("entry", np.ones(len(sample)))
        covariates = np.column_stack([np.ones(len(sample)), sample.x, entry, entry**2])
        sizes = np.abs(covariates).max(axis=0) + 1e-300
        axes, lengths, _ = np.linalg.svd(covariates / sizes, full_matrices=False)
        return axes[:, lengths > 1e-9 * lengths[0]].T * np.sqrt(len(sample))

    def steps(self, method: str) -> ThreeSteps:
        layout, sample, observation = self.layout, self.sample, self.family.observation
        free = layout.free.copy()
        if method == BCH and self.is_free_of_spread:
            free[:, layout.means.stop :] = -1
        spreads = np.concatenate([block.prior_spreads for block in layout.blocks.values()])
        spreads[layout.means] = np.nan_to_num(
            LINK_SPREAD / self.scales[layout.means], nan=_MEAN_SPREAD
        )
        rows = [sample, observation.condition(sample)] if observation.is_conditional else [sample]
        evaluators = [self.family.evaluator(each, self.conditioning) for each in rows]
        outcome = Outcome(free, layout.start, spreads, *evaluators)
        step = LastStep(
            False, layout.k, outcome, self._gate_design(), self.units.weights[self.seen]
        )
        return ThreeSteps(self.units, self.seen, step, method)

    def observed_counts(self) -> np.ndarray:
        """In each component, the expected number of values that were not censored."""
        claims = self.units.fitted.posteriors[:, self.seen]
        informative = self.family.observation.informative(self.sample)
        if informative is not None:  # an event says much of its unit's component
            pilot = self.tied().steps(TWO_STEP)
            claims = pilot.step.claims(pilot.step.terms(pilot.estimates()[0]), pilot.known)[1]
            claims = claims * informative
        return claims @ self.units.sample.unit_copies[self.seen]

    def _by_bch(self, robust: Solution, few: bool) -> Solution | None:
        """None if it is unsteady. That is judged at the other estimate, which BCH's luck spares."""
        try:
            steps = self.steps(BCH)
            foreseen = steps.at(robust.point[: steps.step.first_gate])
            scales = steps.step.outcome.flat(np.nan_to_num(self.scales))  # type: ignore[union-attr]
            if (
                foreseen.flat.size
                or (np.diag(foreseen.covariance) * scales**2).max() > _UNSTEADY**2
            ):
                return None
            solution = steps.solved(few=few)
        except FitError:
            return None
        return None if solution.flat.size else solution

    def solved(self, method: str, few: bool, can_assign: bool) -> Solution:
        if method != AUTO:
            return self.steps(method).solved(few=few)
        if can_assign and self.is_free_of_spread and np.isnan(self.scales[0]):
            return self.steps(BCH).solved(few=few)
        robust = self.steps(TWO_STEP).solved(few=few)
        return (can_assign and not robust.has_prior and self._by_bch(robust, few)) or robust

    def parameters(self, solution: Solution, point: np.ndarray) -> Parameters:
        theta = solution.step.outcome.theta(point)  # type: ignore[union-attr]
        return self.layout.to_parameters(theta, self.conditioning)

    def laws(self, solution: Solution, point: np.ndarray) -> Distributions:
        """Where the covariates have their means."""
        x = np.average(self.sample.x, axis=0, weights=self.units.weights[self.seen])
        row = replace(self.sample.take(slice(1)), x=x[None])
        return self.family.distributions(self.parameters(solution, point), row)


def _coefficients(
    model: _OutcomeModel, solution: Solution, density: Density, components: pd.Index
) -> tuple[Estimates, list[str], dict[str, list[int]]]:
    """Those of each component, their names in a hypothesis, and their places by column."""
    layout = model.layout
    shown = layout.free[0] >= 0
    shown[layout.means.stop :] &= layout.specification.categorical
    labels = density.labels
    free = layout.free[:, shown]
    columns = pd.Index([labels[j].caption for j in free[0]], name="term")
    values, root = solution.delta(
        lambda point: model.parameters(solution, point).matrix[:, shown].ravel()
    )
    series = pd.Series(values, pd.MultiIndex.from_product([components, columns]))
    names = [str(replace(labels[j], component=k)) for k, row in enumerate(free) for j in row]
    firsts = dict(zip(free.ravel()[::-1], range(free.size)[::-1], strict=True))
    for j, place in firsts.items():  # a shared coefficient goes by its own name once
        names[place] = str(labels[j])
    places = {name: [firsts[j] for j in free[:, c]] for c, name in enumerate(columns)}
    return Estimates(series, root), names, places


def _curves(model: _OutcomeModel, solution: Solution) -> Curves:
    times = np.linspace(0, model.sample.y.max(), _CURVE_POINTS)

    def chances(point: np.ndarray) -> np.ndarray:
        return model.laws(solution, point).sf(times[:, None, None])[..., 0].T.ravel()

    values, root = solution.delta(chances)
    return Curves(times, Band(values, np.linalg.norm(root, axis=1), Range([LOGIT])))


def _as_statistics(
    relation: Relation, model: _OutcomeModel, solution: Solution, outputs: pd.Index
) -> Relation:
    """With each component's mean, or its median time, in place of the coefficients."""
    family, components = model.family, relation.components
    is_time = SURVIVAL in family.observation.options
    within = Range([LOG] if is_time else family.range_links)

    def statistics(point: np.ndarray) -> np.ndarray:
        laws = model.laws(solution, point)
        return np.ravel(laws.ppf(np.full(laws.size, 0.5)) if is_time else laws.means)

    index = components if len(outputs) == 1 else pd.MultiIndex.from_product([components, outputs])
    values, root = solution.delta(statistics)
    is_bounded = set(within.links) <= OF_PROBABILITIES
    name = "median" if is_time else "probability" if is_bounded and family.discrete else "mean"
    relation = replace(
        relation,
        title=f"{name.capitalize()} of the Outcome by Component",
        reported=Estimates(pd.Series(values, index), root),
        statistic=name,
        ratio="",
        range=within,
    )
    if len(outputs) > 1:
        return relation
    line = (
        Range([family.link])
        if getattr(family, "has_linked_mean", False) and not is_time
        else within
    )
    values, root = solution.delta(lambda point: line.to_line(statistics(point)))
    names = [f"{name}[{k}]" for k in range(len(components))]
    return replace(
        relation,
        tested=Estimates(pd.Series(values, names), root),
        places={relation.outcome: range(len(components))},
        terms={relation.outcome: [relation.outcome]},
    )


def _notes(model: _OutcomeModel, counts: np.ndarray, components: pd.Index) -> list[Note]:
    notes = []
    specification = model.layout.specification
    if counts.min() < _FEW:
        what = "events" if SURVIVAL in specification.observation.options else "observed outcomes"
        tied = " The components are therefore given one spread or shape." * specification.tied
        finding = (
            f"Component {components[counts.argmin()]} has about {counts.min():.0f} {what}, so its "
            f"figures are rough.{tied}"
        )
        notes.append(Note(Kind.FEW_CLUSTERS, finding))
    if specification.family == "gaussian" and np.isin(model.sample.y, (0, 1)).all():
        finding = "The outcome is 0 or 1, and these intervals may leave that range."
        notes.append(Note(Kind.MOMENT, finding, "Pass family='binomial'."))
    return notes


def distal(
    estimate: Estimate,
    formula: Any,
    data: Data | None,
    method: str,
    options: ModelOptions,
    shared: str | None,
    scope: Mapping[str, Any],
) -> Relation:
    units = units_of(estimate, method, "distal")
    table, codes = matched(units, data)
    is_bare = isinstance(formula, str) and (formula in table or "~" not in formula)
    needs_quotes = is_bare and formula in table and not formula.isidentifier()
    code = f"Q({formula!r})" if needs_quotes else formula
    formulas = Formulas.of(f"{code} ~ 1" if is_bare else formula, shared=shared)
    training = Training(table, formulas.sides, scope, RowOptions())
    specification = options.specification()
    designs = Designs.of_formulas(training, formulas, 1, response_families([specification]))
    recipes = designs.recipes
    if len(recipes.responses) > 1:
        raise ValueError("distal takes one outcome at a time.")
    if smooths_of(recipes):
        raise ValueError("A smooth does not combine with distal. Use cr(x, df=5).")
    if inside := set(recipes.response.variables) & set(estimate.recipes.response.variables):
        raise DataError(f"{listed(inside)} is a response of the model. See item_table or params.")
    specification = Setup(designs, specification).specification.with_gate(0)
    sample, seen = one_row_each(designs.sample, codes[training.keep], formulas.texts["formula"])
    warn(DataWarning, *training.finish())

    components = estimate.components
    with np.errstate(all="ignore"):
        model = _OutcomeModel(units, seen, sample, specification)
        counts = model.observed_counts()
        few = bool(counts.min() < _FEW)
        model = model.tied() if few else model
        solution = model.solved(method, few, units.is_assigned_alike(()))
        density = Density(recipes, model.parameters(solution, solution.point))
        estimates, names, places = _coefficients(model, solution, density, components)
        notes = _notes(model, counts, components)
        if method == AUTO and solution.method == TWO_STEP:
            notes.append(_NOT_BCH)
        about = {"Outcome": formula, "Family": specification.family, "Method": solution.method}
        if shared is not None:
            about["Adjusted for"] = shared
            if is_bare:
                notes.append(remark("The figures hold where the covariates have their means."))
        relation = Relation(
            "Outcome by Component",
            about,
            components,
            estimates,
            Estimates(estimates.values.set_axis(names), estimates.root),
            places,
            {name: [name] for name, each in places.items() if len(set(each)) > 1},
            recipes.mean,
            *notes_and_counts(units, seen, solution, notes),
            outcome=formula if needs_quotes else recipes.responses[0],
            ratio=model.family.ratio,
            curves=_curves(model, solution) if SURVIVAL in recipes.options else None,
        )
        return _as_statistics(relation, model, solution, density.outputs) if is_bare else relation
