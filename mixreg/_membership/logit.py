"""Each row draws its component from weights that are logistic in its covariates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._kernels.compiling import Kernel, call, inlined
from .._kernels.lanes import Lanes, exp, if_less, load, log, repeat, store, total
from .._likelihood import passes
from .._likelihood.buffers import (
    FIXED_DENSITY,
    LLF,
    MOMENTS,
    OTHERS_DENSITY,
    UNIT_WEIGHT,
    Workspace,
)
from .._mixtures.distributions import Distributions
from .._mixtures.mixtures import Mixtures
from .._model.layout import Parameters
from .._model.sample import Sample
from .._observation.observation import Observation
from .membership import Membership, Mixed

if TYPE_CHECKING:
    from .._families.family import Family


@inlined
def _exponentiate(shares: np.ndarray, first: int, count: int, at: int, top: Lanes) -> Lanes:
    """Replace logarithms by exp(logarithm - top), and return their sum."""
    mass = repeat(0.0)
    for k in range(first, first + count):
        share = exp(load(shares, k, at) - top)
        store(shares, k, at, share)
        mass += share
    return mass


@Kernel
def expect(work: Workspace, start: int, stop: int, level: int, origin: int) -> None:
    """The E-step on one block: add to llf, and leave posteriors and weights in work.shares."""
    shape = work.shape
    units = work.table.units
    theta = work.theta
    shares = work.shares
    out = work.out
    count = shape.count
    q = shape.q
    fixed = work.table.fixed
    call(work.kernels.log_density, work, start, stop)
    llf = normalisers = repeat(0.0)
    for t in range(start, stop):
        at = t - start
        top_gate = top_joint = repeat(-np.inf)
        for k in range(count):
            logit = repeat(0.0)
            joint = load(shares, k, at)
            if work.table.logits.shape[0]:
                logit = load(work.table.logits, t, k)
            if k == shape.k:
                joint = load(fixed, t, FIXED_DENSITY) + logit
            else:
                for c in range(q):
                    logit += theta[k, shape.experts + c] * load(units, t, c)
                joint += logit + load(fixed, t, OTHERS_DENSITY) if count > shape.k else logit
            store(shares, k, at, joint)
            store(shares, count + k, at, logit)
            top_joint = if_less(top_joint, joint, joint, top_joint)
            top_gate = if_less(top_gate, logit, logit, top_gate)
        joint_mass = _exponentiate(shares, 0, count, at, top_joint)
        gate_mass = _exponentiate(shares, count, count, at, top_gate)
        per_gate = 1.0 / gate_mass
        weight = load(units, t, q + UNIT_WEIGHT)
        unit_llf = top_joint - top_gate + log(joint_mass * per_gate)
        llf += weight * unit_llf
        if level != LLF or out.shape[0]:
            per_joint = 1.0 / joint_mass
            for k in range(count):
                store(shares, k, at, load(shares, k, at) * per_joint)
                store(shares, count + k, at, load(shares, count + k, at) * per_gate)
        if level == MOMENTS:  # only EM's own objective needs them
            normalisers += weight * (top_gate + log(gate_mass))
        if out.shape[0]:
            store(out, t - origin, 0, unit_llf)
            for k in range(shape.k):
                store(out, t - origin, 1 + k, load(shares, k, at))
    work.sums.llf[0] += total(llf)
    work.sums.log_normaliser[0] += total(normalisers)


def _log_densities(mixtures: Mixtures, observation: Observation, sample: Sample) -> np.ndarray:
    def of_part(laws: Distributions) -> np.ndarray:
        logs = observation.log_probability(laws, sample)
        if mixtures.two_part and not laws.has_atoms:  # a density counts for nothing beside a mass
            logs = np.where((sample.y[:, 0] == 0) & observation.exact_rows(sample), -np.inf, logs)
        return logs

    with np.errstate(all="ignore"):
        return mixtures.stacked(of_part)


def mix_rows(mixtures: Mixtures, observation: Observation, sample: Sample) -> Mixed:
    """Each row on its own, under any mixtures, such as those of an average of fits."""
    condition = None
    if observation.is_conditional:
        logs = _log_densities(mixtures, observation, observation.condition(sample))
        condition = Mixed(mixtures.log_weights, logs)
    return Mixed(mixtures.log_weights, _log_densities(mixtures, observation, sample), condition)


@dataclass(frozen=True)
class Logit(Membership):
    kernels = (passes.run_pass, expect)

    def mix(self, family: "Family", parameters: Parameters, sample: Sample) -> Mixed:
        return mix_rows(family.mixtures(parameters, sample), family.observation, sample)

    def posteriors(self, family: "Family", parameters: Parameters, sample: Sample) -> np.ndarray:
        return self.mix(family, parameters, sample).posteriors

    def draw(
        self, parameters: Parameters, mixtures: Mixtures, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        return mixtures.draw_components(rng, 1)[0]
