"""What a model is, apart from its rows and its number of components."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Specification:
    """Plain values. `_families.checked` makes one from the user's arguments.

    The widths of the designs are zero until the designs are built.
    """

    family: str = "gaussian"
    covariance: str = "full"
    df: float | None = None  # fixed degrees of freedom
    gate_penalty: float = 0.0
    min_variance: tuple[float, ...] | None = None  # one for each response
    p: int = 0  # responses
    d: int = 0  # columns of the mean
    q: int = 0  # columns of the gate
    r: int = 0  # columns of the variance formula

    @property
    def tied(self) -> bool:
        """Whether all components have the same spread."""
        return self.covariance.startswith("tied")

    @property
    def full(self) -> bool:
        """Whether the responses may be correlated."""
        return self.covariance in ("full", "tied")

    @property
    def spherical(self) -> bool:
        """Whether the responses have the same variance."""
        return self.covariance.endswith("spherical")
