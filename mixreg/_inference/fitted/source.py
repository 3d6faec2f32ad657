"""The rows and the search behind a fit, and what only they can tell of its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._fitting.engine.engine import Engine
from ..._fitting.search.concluding import Fit, matching_order, mode_beside
from ..._fitting.search.settings import SearchSettings
from ..._fitting.sweep import Sweep
from ..._model.specification import Specification
from ..._rows.setup import Setup
from ..errors.bends import bends_of
from ..errors.covariance import CovarianceType, Uncertainty, uncertainty_of
from .approximation import Approximation
from .density import Density

_NEARLY_AS_HIGH = 3.0  # in llf, or 6 in BIC: less is weak evidence against another optimum
_MOST_OPTIMA = 5  # each costs an information matrix, and its own predictions


@dataclass(frozen=True)
class Source:
    """A saved file does not hold it."""

    model: Any  # the public model
    setup: Setup
    fit: Fit
    settings: SearchSettings
    covariance_type: CovarianceType

    def engine(self) -> Engine:
        return self.setup.engine(
            len(self.fit.theta), self.fit.parameters, self.covariance_type.clusters
        )

    @property
    def searched(self) -> Specification:
        """The model, with the prior that its search had."""
        model = self.setup.specification
        if model.penalty.tentative and not self.settings.uses_tentative_prior:
            return replace(model, penalty=model.penalty.with_prior(None))
        return model

    def uncertainty(self, *, brief: bool = False) -> Uncertainty:
        return uncertainty_of(
            self.engine(), self.fit, self.covariance_type, self.setup.sample, brief=brief
        )

    def _mode(self, density: Density, uncertainty: Uncertainty) -> Approximation | None:
        """Under the weak prior, beside a maximum in which some parameters run off."""
        if (
            not (uncertainty.runaway & uncertainty.unidentified).any()
            or not self.fit.parameters.holds_gate
        ):
            return None
        if (fit := mode_beside(self.engine(), self.fit)) is None:
            return None
        source = replace(self, fit=fit)
        uncertainty = source.uncertainty(brief=True)
        bends = bends_of(source.engine(), fit, uncertainty)
        return Approximation(density.at(fit.parameters.flat()), uncertainty, bends)

    def _other_optima(self, density: Density) -> list[Approximation]:
        """No interval about one optimum allows for another, so those nearly as high count too."""
        close = [
            (theta, llf) for theta, llf in self.fit.rivals if llf > self.fit.llf - _NEARLY_AS_HIGH
        ]
        if not close or not self.fit.parameters.holds_gate:
            return []
        engine = self.engine().with_prior(self.searched.penalty.prior)
        found = []
        for theta, llf in close[:_MOST_OPTIMA]:
            theta = engine.layout.rearranged(theta, matching_order(engine, self.fit.theta, theta))
            source = replace(self, fit=self.fit.at(theta, llf, engine.layout))
            found.append(
                Approximation(
                    density.at(source.fit.parameters.flat()), source.uncertainty(brief=True)
                )
            )
        return found

    def approximation(self, density: Density, uncertainty: Uncertainty) -> Approximation:
        bends = bends_of(self.engine(), self.fit, uncertainty)
        return Approximation(
            density,
            uncertainty,
            bends,
            self._mode(density, uncertainty),
            self._other_optima(density),
        )

    def sweep(self, ks: Sequence[int]) -> Sweep:
        """The same search, for other K."""
        if self.setup.specification.unlike and list(ks) != [len(self.fit.theta)]:
            raise ValueError("components fixes K, so there is no other K to test. Compare by BIC.")
        if self.fit.restrictions is not None:
            raise ValueError(
                "A constrained fit cannot be searched again, as cross-validation and lr_test do. "
                "Compare it by BIC, or test the constraints with wald_test on the free fit."
            )
        sample = self.setup.all_rows("Cross-validation or lr_test")
        return Sweep(sample, self.setup.specification, ks, self.settings)
