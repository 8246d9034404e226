"""gp(x) and gp(x, z): a Gaussian process, whose covariance at a distance d is

    sd^2 exp(-d^2 / (2 lengthscale^2)),

with a length scale for each input. In a box of half-width L it is nearly a sum of sine waves with
independent weights (Solin and Särkkä 2020):

    f(x) = sum_j sin(w_j (x + L)) / sqrt(L) * sqrt(S(w_j)) * effects_j,    w_j = j pi / (2 L),
    S(w) = sd^2 sqrt(2 pi) lengthscale exp(-(w lengthscale)^2 / 2),        effects_j ~ N(0, 1).

That errs in two ways. The waves above the highest are lost, which matters if the length scale is
short. And each wave is 0 at the walls, which matters within a few length scales of them.
`errors` measures both, and solve/marginal/basis_size.py makes the basis large enough.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayeslin._common import Array, Numeric, Parameters
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.core.sites import Site
from bayeslin.data.layout import Rows
from bayeslin.errors import DataError
from bayeslin.models.regression.terms import scales
from bayeslin.models.regression.terms.base import Values
from bayeslin.models.regression.terms.smooth import Smooth
from bayeslin.models.source import Source, comment, shaped

ROUGHLY = 0.05  # the share of the variance that the first basis may lose, in each way
SIZES = 2 ** (np.arange(-80, 160) / 8)  # in ranges of the data. Like tables then get like bases


def span(x: Array, reach: float) -> tuple[Array, Array]:
    """For each column, its middle, and how far from that a row may lie."""
    low, high = x.min(axis=0), x.max(axis=0)
    return (low + high) / 2, (high - low) * (0.5 + reach)


def share_above(frequency: Numeric, lengthscale: Numeric) -> Array:
    """A bound on the share of the variance that lies in higher frequencies."""
    return np.exp(-((frequency * lengthscale) ** 2) / 2)


def share_near_wall(distance: Numeric, lengthscale: Numeric) -> Array:
    """The share of the variance that is lost at this distance from a wall."""
    return np.exp(-2 * (distance / lengthscale) ** 2)


@record("gaussian_process")
@dataclass(frozen=True, eq=False)
class GaussianProcess(Smooth):
    lengthscale: dist.Distribution
    reach: float  # how far beyond the training rows it must predict, in their ranges
    # Each of the rest has an entry for each input.
    centre: Array  # of the box
    limit: Array  # how far from the centre it may be used
    half_width: Array
    waves: Array  # how many fit along that side
    typical: Array  # a length scale from which a search may start

    is_centred = False  # high frequencies have roots too small for a float

    @classmethod
    def around(cls, x: Array, lengthscales: Array, **fields: Any) -> Self:
        """With a basis that roughly serves these draws from the prior. Both have a row for each."""
        (centre, limit), typical = span(x, fields["reach"]), np.median(lengthscales, axis=0)
        term = cls(
            **fields, centre=centre, limit=limit, half_width=limit, waves=0 * limit, typical=typical
        )
        return term.with_basis(*term.needs(lengthscales, ROUGHLY, ROUGHLY))

    @property
    def lengthscale_site(self) -> str:
        return self.site("lengthscale")

    @property
    def _by_input(self) -> dict[str, Any]:
        return {self.site("input"): self.inputs} if len(self.inputs) > 1 else {}

    @property
    def _lengthscale_shape(self) -> tuple[int, ...]:
        return (len(self.inputs),) if self._by_input else ()

    @cached_property
    def frequencies(self) -> Array:
        """Basis functions x inputs. With two inputs, only those within an ellipse are kept."""
        orders = np.array(list(itertools.product(*(range(1, count + 1) for count in self.waves))))
        is_kept = np.sum(((orders - 1) / self.waves) ** 2, axis=1) < 1
        return orders[is_kept] * np.pi / (2 * self.half_width)

    @property
    def highest(self) -> Array:
        return self.waves * np.pi / (2 * self.half_width)

    @property
    def axes(self) -> dict[str, Any]:
        return {self.site("basis"): range(1, len(self.frequencies) + 1)}

    def scale_sites(self) -> dict[str, Site]:
        lengthscale = Site(self._by_input, positive=True)
        return {self.sd_site: Site({}, positive=True), self.lengthscale_site: lengthscale}

    @property
    def middle(self) -> Array:
        return self.centre

    def basis(self, rows: Rows) -> Array:
        self._require_inside(x := self.columns(rows))
        basis = np.ones((len(x), self.size))
        for column, frequencies, L in zip((x - self.centre).T, self.frequencies.T, self.half_width):
            basis *= np.sin(np.outer(column + L, frequencies)) / np.sqrt(L)
        return basis

    def _require_inside(self, x: Array) -> None:
        for row, at in np.argwhere(np.abs(x - self.centre) > self.limit * (1 + 1e-9))[:1]:
            low, high = self.centre[at] - self.limit[at], self.centre[at] + self.limit[at]
            reach = math.ceil(abs(x[row, at] - self.centre[at]) / self.ranges[at] - 0.5)
            raise DataError(
                f"A row has {self.inputs[at]} = {x[row, at]:g}, but the basis of {self.name} holds "
                f"only from {low:g} to {high:g}. To predict there, fit it with "
                f"gp({', '.join(self.inputs)}, reach={reach}): the distance beyond the rows, as a "
                "multiple of their range."
            )

    # The program.

    def sample_scales(self) -> Values:
        sd = numpyro.sample(self.sd_site, scales.in_program(self.sd, ()))
        prior = scales.in_program(self.lengthscale, self._lengthscale_shape)
        return {
            self.sd_site: sd,
            self.lengthscale_site: numpyro.sample(self.lengthscale_site, prior),
        }

    def sample(self, earlier: Values) -> Values:
        values, effects = self.sample_scales(), dist.Normal().expand((*self.classes, self.size))
        return values | {self.effects_site: numpyro.sample(self.effects_site, effects.to_event())}

    def predictor(self, values: Values, rows: Rows) -> Numeric:
        lengthscale = jnp.atleast_1d(values[self.lengthscale_site])
        logs = jnp.log(np.sqrt(2 * np.pi) * lengthscale) - (self.frequencies * lengthscale) ** 2 / 2
        weights = values[self.sd_site] * jnp.exp(logs.sum(axis=1) / 2) * values[self.effects_site]
        return self.basis(rows) @ weights.T

    # For the solver.

    @cached_property
    def scales(self) -> list[Any]:
        lengthscale = scales.Scale.of(
            self.lengthscale_site, self.lengthscale, self._lengthscale_shape
        )
        return [scales.Scale.of(self.sd_site, self.sd, ()), lengthscale]

    def lengthscales(self, values: Values) -> Numeric:
        """With a last axis over the inputs."""
        found = values[self.lengthscale_site]
        return found if self._by_input else namespace(found).asarray(found)[..., None]

    def root(self, values: Values) -> Numeric:
        lengthscales = self.lengthscales(values)
        xp = namespace(lengthscales)
        height = values[self.sd_site] * xp.exp(xp.log(2 * np.pi * lengthscales**2).sum(axis=-1) / 4)
        return height[..., None] * xp.exp(-(lengthscales**2) @ self.frequencies.T**2 / 4)

    def typical_scales(self, rows: Rows, noise: float, spread: float) -> Parameters:
        lengthscale = self.typical.reshape(self._lengthscale_shape)
        return {self.sd_site: np.array(spread), self.lengthscale_site: lengthscale}

    # The size of the basis.

    @property
    def ranges(self) -> Array:
        """Of the training rows."""
        return self.limit / (0.5 + self.reach)

    @property
    def rough_size(self) -> float:
        """About the number of its functions, which may be too many to list."""
        return float(np.prod(self.waves)) * (np.pi / 4) ** (len(self.waves) - 1)

    def needs(self, lengthscales: Array, of_waves: Any, of_walls: float) -> tuple[Array, Array]:
        """The least distance to the walls, and highest frequency, that lose at most these shares.

        The losses are averaged over the rows of `lengthscales`, for each of which `of_waves` may
        have an entry.
        """
        in_ranges = (lengthscales / self.ranges)[..., None]
        near_wall = share_near_wall(SIZES, in_ranges) / of_walls
        above = share_above(SIZES, in_ranges) / np.reshape(of_waves, (-1, 1, 1))
        to_wall, highest = (
            SIZES[np.sum(one.mean(axis=0)[:, :-1] > 1, axis=1)] for one in (near_wall, above)
        )
        return to_wall * self.ranges, highest / self.ranges

    def with_basis(self, to_wall: Array, highest: Array) -> Self:
        half_width = self.limit + to_wall
        waves = np.ceil(np.clip(2 * half_width * highest / np.pi - 1e-6, 4, 1e6)).astype(int)
        return replace(self, half_width=half_width, waves=waves)

    def errors(self, points: Parameters) -> tuple[Array, Array]:
        """Points x inputs: the shares of the variance that the basis loses, in each way."""
        lengthscales, to_wall = self.lengthscales(points), self.half_width - self.limit
        return share_above(self.highest, lengthscales), share_near_wall(to_wall, lengthscales)

    # In words, and as source text.

    def describe(self) -> list[str]:
        return [
            f"{self.name} ~ GP(0, {self.sd_site}^2 "
            f"exp(-(distance / {self.lengthscale_site})^2 / 2))",
            f"  as {self.size} sine waves, which suit the length scales that these rows allow",
            f"{self.sd_site} ~ {scales.in_words(self.sd)}",
            f"{self.lengthscale_site} ~ {scales.in_words(self.lengthscale)}",
        ]

    def write(self, source: Source, rows: Rows | None) -> str:
        name = source.variable(self.name)
        sd, length, effects = f"sd_{name}", f"lengthscale_{name}", f"effects_{name}"
        source.add(*comment(f"{self.name} is a Gaussian process, as a sum of sine waves."))
        scales.in_source(source, self.sd_site, sd, self.sd, ())
        site, shape = self.lengthscale_site, self._lengthscale_shape
        scales.in_source(source, site, length, self.lengthscale, shape)
        source.sample(
            self.effects_site, shaped("dist.Normal()", (*self.classes, self.size)), effects
        )
        frequencies = source.keyword(f"frequencies_{name}", self.frequencies.copy())
        source.add(
            f"logs = jnp.log(np.sqrt(2 * np.pi) * {length}) - ({frequencies} * {length}) ** 2 / 2",
            f"weights_{name} = {sd} * jnp.exp(logs.sum(axis=1) / 2) * {effects}",
        )
        basis = source.keyword(f"basis_{name}", None if rows is None else self.basis(rows))
        return f"{basis} @ weights_{name}{'.T' if self.classes else ''}"
