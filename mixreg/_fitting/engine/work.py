"""What a pass over the rows costs, in multiplications. 1e10 of them take about a second."""

from typing import NamedTuple

from ..._model.layout import Layout

WORK_IN_A_SECOND = 1e10
STEPS_PER_HESSIAN = 4  # of L-BFGS, which take a start at least as far as one of Newton's method
_EXP_WORK = 60  # what a component's exponentials cost in a row
_GRADIENT_WORK = 6  # and each entry of theta, in a pass of L-BFGS; with a share of its metrics
_STEP_WORK = 45  # and each pair of entries in its step, which is not vector code


class PassWork(NamedTuple):
    hessian: float  # of a step of Newton's method
    gradient: float  # of one of L-BFGS

    @classmethod
    def of_mixing(cls, layout: Layout, rows: float) -> "PassWork":
        """All that there is to pay where the law has kernels of its own."""
        size = layout.k * layout.width
        return cls(
            rows * (size * (size / 2 + 4) + _EXP_WORK * layout.k) + layout.dim**3 / 6,
            rows * (_GRADIENT_WORK * size + _EXP_WORK / 2 * layout.k) + _STEP_WORK * size**2,
        )

    def plus(self, hessian: float, gradient: float) -> "PassWork":
        return PassWork(self.hessian + hessian, self.gradient + gradient)

    @property
    def step(self) -> float:
        """A start takes a Newton step, or as many quasi-Newton steps as do the same."""
        return min(self.hessian, STEPS_PER_HESSIAN * self.gradient)
