"""Group effects, as a term of the regression's program. For a factor g,

    sd_g ~ its prior,    corr_g ~ LKJ,    effects_g[level] ~ N(0, diag(sd_g) R diag(sd_g)),

where R holds the correlations, and row i's predictor gains z_i . effects_g[level of row i]. With
one term this is ridge regression on a column for each level, with a learned precision 1 / sd^2.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints
from scipy import sparse

from bayeslin._common import LOG_2PI, Array, Numeric, Parameters
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.core.sites import Site
from bayeslin.data.grouping import Grouping
from bayeslin.data.layout import Rows
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.terms import scales
from bayeslin.models.regression.terms.base import NO_SD, Effects, Values
from bayeslin.models.regression.terms.correlations import (
    Correlations,
    as_matrix,
    pairs,
    root_of_coordinates,
    root_of_correlations,
)
from bayeslin.models.source import Source, comment, shaped

OTHER_AXES = ("chain", "draw", "row", "feature", "cutpoint", "class")
NEARLY_1 = 1 - 1e-8  # a correlation beyond this is 1


@record("factor_prior_3")
@dataclass(frozen=True, eq=False)
class FactorPrior(Effects):
    """The population from which one factor's effects are drawn."""

    name: str
    blocks: tuple[int, ...]  # the sizes of the runs of terms that are correlated
    sd: dist.Distribution | None
    concentration: float
    parameter: str | None
    classes: tuple[int, ...]

    @property
    def width(self) -> int:
        return sum(self.blocks)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return pairs(self.blocks)

    @property
    def corr_site(self) -> str:
        return self.site("corr")

    def sample_scales(self) -> Values:
        sd = numpyro.sample(self.sd_site, scales.in_program(self.sd, (self.width,)))
        if not self.pairs:
            return {self.sd_site: sd}
        correlations = Correlations(self.blocks, self.concentration)
        return {self.sd_site: sd, self.corr_site: numpyro.sample(self.corr_site, correlations)}

    @cached_property
    def scales(self) -> list[Any]:
        sds = scales.Scale.of(self.sd_site, self.sd, (self.width,))
        correlations = scales.Correlation(self.corr_site, self.blocks, self.concentration)
        return [sds, correlations] if self.pairs else [sds]

    def root(self, values: Values) -> Numeric:
        """The Cholesky factor of the effects' covariance."""
        sd = values[self.sd_site]
        correlations = values[self.corr_site] if self.pairs else namespace(sd).zeros_like(sd)
        return sd[..., None] * as_matrix(root_of_correlations(self.blocks, correlations))

    def root_at(self, coordinates: Values) -> Numeric:
        """The correlations' coordinates, unlike their values, lose nothing at -1 and 1."""
        sd = self.scales[0].values(coordinates[self.sd_site])
        partials = coordinates.get(self.corr_site, sd[..., :0])
        return sd[..., None] * as_matrix(root_of_coordinates(self.blocks, partials))

    def _whitened(self, root: Array, effects: Array) -> tuple[small.Small, list[Array]]:
        """The root, and each term of root^-1 effects, with a last axis over the levels."""
        lower = small.lower(root[..., None, :, :])
        terms = [effects[..., term :: self.width] for term in range(self.width)]
        return lower, small.solve_lower(lower, terms)

    def log_prior(self, root: Array, effects: Array) -> Array:
        lower, white = self._whitened(root, effects)
        by_level = (small.dot(white, white) + self.width * LOG_2PI) / 2 + small.log_diagonal(lower)
        return -by_level.sum(axis=-1)

    def prior_slopes(self, root: Array, effects: Array) -> Array:
        slopes = small.solve_upper(*self._whitened(root, effects))
        return -np.stack(slopes, axis=-1).reshape(effects.shape)

    def typical_scales(self, rows: Any, noise: float, spread: float) -> Parameters:
        Z = rows.groups.of(self.name)[1]
        sizes = np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), np.abs(Z[0]))
        return {self.sd_site: spread / np.where(sizes > 0, sizes, 1.0)}

    def on_bounds(self, points: Parameters) -> Parameters:
        sd, effects = points[self.sd_site], points[self.effects_site]
        varies = np.expand_dims(sd > NO_SD, tuple(range(1, effects.ndim - 1)))
        found = {self.sd_site: sd * (sd > NO_SD), self.effects_site: np.where(varies, effects, 0.0)}
        if self.pairs:  # a term that does not vary is correlated with nothing
            correlations = points[self.corr_site]
            correlations = np.where(
                abs(correlations) > NEARLY_1, np.sign(correlations), correlations
            )
            both_vary = np.all(sd[:, self.pairs] > NO_SD, axis=-1)
            found[self.corr_site] = np.where(both_vary, correlations, 0.0)
        return found

    def matrix(self, rows: Any, count: int) -> Any:
        """Rows x (levels x terms), in which each row has its terms under its own level."""
        levels, Z = rows.groups.of(self.name)
        columns = levels[:, None] * self.width + np.arange(self.width)
        starts = np.arange(0, Z.size + 1, self.width)
        return sparse.csr_array((Z.ravel(), columns.ravel(), starts), (len(Z), count * self.width))

    def design(self, rows: Rows, points: Parameters) -> tuple[Any, Array]:
        effects = points[self.effects_site]
        return self.matrix(rows, effects.shape[-2]), effects.reshape(*effects.shape[:-2], -1)


class Population(dist.Distribution):
    """N(0, root root') for each level. NumPyro's own would call LAPACK for every one."""

    arg_constraints: ClassVar = {"root": constraints.real_matrix}
    support = constraints.real_matrix

    def __init__(self, root: Numeric, shape: tuple[int, ...]) -> None:
        """`shape` is that of any classes, and the levels."""
        self.root = root
        super().__init__(event_shape=(*shape, len(root)), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        return jax.random.normal(key, sample_shape + self.event_shape) @ self.root.T

    def log_prob(self, value: Numeric) -> Numeric:
        (*shape, terms), root = self.event_shape, small.entries(jnp.asarray(self.root))
        white = small.solve_lower(root, [value[..., term] for term in range(terms)])
        squares = jnp.sum(small.dot(white, white), axis=tuple(range(-len(shape), 0)))
        return -squares / 2 - math.prod(shape) * (small.log_diagonal(root) + terms * LOG_2PI / 2)


@dataclass(frozen=True, eq=False)
class GroupTerm:
    prior: FactorPrior
    grouping: Grouping

    @property
    def parameter(self) -> str | None:
        return self.prior.parameter

    @property
    def effects_site(self) -> str:
        return self.prior.effects_site

    @property
    def _shape(self) -> tuple[int, ...]:
        return (*self.prior.classes, len(self.grouping.levels))

    def sample(self, earlier: Values) -> Values:
        values = self.prior.sample_scales()
        population = Population(self.prior.root(values), self._shape)
        return values | {self.effects_site: numpyro.sample(self.effects_site, population)}

    def predictor(self, values: Values, rows: Any) -> Numeric:
        levels, Z = rows.groups.of(self.prior.name)
        effects = jnp.asarray(values[self.effects_site])
        # The levels are known to be in range, so the compiled code need not check them.
        own = [one.at[levels].get(mode="promise_in_bounds") for one in effects.T]
        return small.dot(own, list(Z.T[..., None] if self.prior.classes else Z.T))

    def sites(self, taken: list[str], classes: dict[str, Any]) -> tuple[dict[str, Site], Site]:
        """Those of the population, and that of the effects. No axis may have a `taken` name."""
        prior, terms, factor = self.prior, self.grouping.terms, self.grouping.factor
        by_term = {prior.site("term"): terms}
        sites = {prior.sd_site: Site(by_term, positive=True)}
        if prior.pairs:
            labels = [f"{terms[one]}, {terms[other]}" for one, other in prior.pairs]
            sites[prior.corr_site] = Site({prior.site("pair"): labels})
        axis = f"level_{factor}" if factor in (*OTHER_AXES, *taken) else factor
        return sites, Site(classes | {axis: self.grouping.labels} | by_term)

    # In words, and as source text.

    def text(self) -> str:
        place = "k, " * len(self.prior.classes) + self.grouping.factor
        effects, terms = f"{self.effects_site}[{place}]", self.grouping.terms
        if terms == ("intercept",):
            return effects
        return f"({', '.join('1' if term == 'intercept' else term for term in terms)}) . {effects}"

    def describe(self) -> list[str]:
        prior = self.prior
        population = f"Normal(0, {prior.sd_site}^2)"
        if prior.pairs:
            population = (
                f"MultivariateNormal(0, sds {prior.sd_site}, correlations {prior.corr_site})"
            )
        sd = scales.in_words(prior.sd)
        lines = [f"{prior.effects_site}[level] ~ {population}", f"{prior.sd_site} ~ {sd}"]
        if prior.pairs:
            lines.append(f"{prior.corr_site} ~ LKJ({prior.concentration:g})")
        return lines

    def write(self, source: Source, rows: Any) -> str:
        prior, width, name = self.prior, self.prior.width, source.variable(self.prior.name)
        levels, terms = len(self.grouping.levels), ", ".join(self.grouping.terms)
        source.add(
            *comment(f"Each of the {levels} levels of {self.grouping.factor} has its own {terms}.")
        )
        scales.in_source(source, prior.sd_site, f"sd_{name}", prior.sd, (width,))
        population = shaped(f"dist.Normal(0.0, sd_{name})", (*self._shape, width))
        if prior.pairs:
            self._write_covariance(source, name)
            normal = f"dist.MultivariateNormal(np.zeros({width}), covariance_{name})"
            population = shaped(normal, (*self._shape, width), event_axes=1)
        source.sample(prior.effects_site, population, f"effects_{name}")

        codes, Z = (None, None) if rows is None else map(np.array, rows.groups.of(prior.name))
        place = ":, " * len(prior.classes) + source.keyword(f"level_{name}", codes)
        added = f"effects_{name}[{place}, 0]"
        if self.grouping.terms != ("intercept",):
            added = f"jnp.sum({source.keyword(f'Z_{name}', Z)} * effects_{name}[{place}], axis=-1)"
        return added + ".T" * len(prior.classes)

    def _write_covariance(self, source: Source, name: str) -> None:
        prior = self.prior
        if len(prior.pairs) == 1 and prior.concentration == 1:
            correlations = shaped("dist.Uniform(-1.0, 1.0)", (1,))
        else:
            source.imports.append(f"from {Correlations.__module__} import Correlations")
            source.add("# The LKJ density, over the pairs within blocks of so many terms.")
            correlations = f"Correlations({prior.blocks}, concentration={prior.concentration!r})"
        source.sample(prior.corr_site, correlations, f"corr_{name}")
        rows, columns = map(list, zip(*prior.pairs))
        zeros = f"jnp.zeros(({prior.width}, {prior.width}))"
        source.add(
            f"upper = {zeros}.at[{rows}, {columns}].set(corr_{name})",
            f"correlations = np.eye({prior.width}) + upper + upper.T",
            f"covariance_{name} = jnp.outer(sd_{name}, sd_{name}) * correlations",
        )
