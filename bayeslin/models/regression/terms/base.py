"""What a term of a linear predictor supplies."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.data.grouping import prefixed
from bayeslin.data.layout import Rows

Values = dict[str, Numeric]  # of the sites so far
NO_SD = 1e-35  # an sd below this is 0


class Term(Protocol):
    @property
    def parameter(self) -> str | None:
        """Whose predictor it adds to; None for that of the first formula."""

    def sample(self, earlier: Values) -> Values:
        """Its own sites."""

    def predictor(self, values: Values, rows: Rows) -> Numeric:
        """What it adds to each row's linear predictor."""


class Effects(ABC):
    """A term whose weights are Gaussian, given a few scales that are learned with them:

        weights = root(scales) . u,    u ~ N(0, I).

    Group effects and smooths are such terms. solve/marginal/ knows only this much of them.
    """

    name: str  # such as g or s(x); in the formula for sigma, sigma_g
    parameter: str | None  # whose predictor it adds to; None for the first
    classes: tuple[int, ...]  # (K,) for softmax, where each class has effects of its own
    sd: Any  # the prior of its sds; None is flat

    def site(self, kind: str) -> str:
        own_name = self.name.removeprefix(prefixed(self.parameter, ""))
        return prefixed(self.parameter, f"{kind}_{own_name}")

    @property
    def sd_site(self) -> str:
        return self.site("sd")

    @property
    def effects_site(self) -> str:
        return self.site("effects")

    @property
    @abstractmethod
    def scales(self) -> list[Any]:
        """Its sites but for the effects, in the program's order, as scales.py has them."""

    @abstractmethod
    def sample_scales(self) -> Values:
        """The NumPyro lines of those sites."""

    @abstractmethod
    def root(self, values: Values) -> Numeric:
        """At one value of the sites, or at many along the first axes."""

    def root_at(self, coordinates: Values) -> Numeric:
        """`root`, from each site's unconstrained coordinates."""
        return self.root({one.site: one.values(coordinates[one.site]) for one in self.scales})

    def root_of(self, coordinates: Array) -> Array:
        """`root`, from those coordinates end to end, along a last axis."""
        by_site, start = {}, 0
        for one in self.scales:
            by_site[one.site], start = coordinates[..., start : start + one.size], start + one.size
        return self.root_at(by_site)

    @abstractmethod
    def log_prior(self, root: Array, effects: Array) -> Array:
        """Of the site of the effects, flattened along a last axis. The other axes broadcast."""

    @abstractmethod
    def prior_slopes(self, root: Array, effects: Array) -> Array:
        """The gradient of `log_prior` in the effects."""

    @abstractmethod
    def typical_scales(self, rows: Rows, noise: float, spread: float) -> Parameters:
        """Where a search may start, if one row measures its predictor to within `noise`.

        `spread` is how far the term might move the predictor.
        """

    @abstractmethod
    def on_bounds(self, points: Parameters) -> Parameters:
        """Its sites, with any scale that a search has all but taken to a bound put right on it."""

    @abstractmethod
    def design(self, rows: Rows, points: Parameters) -> tuple[Any, Array]:
        """A matrix and the weights at each point, whose product it adds to the predictor.

        The matrix is rows x weights, and may be sparse. The weights are along a last axis.
        """
