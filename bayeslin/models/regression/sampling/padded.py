"""A small regression's density for NUTS, in a shape that other regressions share.

The program would compile again for each new number of rows or columns. Here the vector of
parameters is padded with zeros, and the rows come in blocks, of which only those in use are read:

    energy = |A vector - b|^2 / 2 - log p(own parameters) - sum_i w_i log p(y_i | x_i . vector)

up to a constant. The first term is the Gaussian prior on the weights. A parameter with a formula
has a design of its own. A test holds this to the program, and so does `compare()`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import SHARED_SIZES, call_compiled, padded, shared_size
from bayeslin.data.layout import Rows, details_in
from bayeslin.inference.density import WITH_JACOBIAN
from bayeslin.models.regression.likelihoods.base import Likelihood
from bayeslin.models.regression.likelihoods.special import bounded_exp
from bayeslin.models.regression.priors.hyperparameters import STATIC, Hyperprior
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.coordinates import is_latent_gaussian, ordered
from bayeslin.models.regression.solve.density import LatentGaussianDensity
from bayeslin.models.regression.solve.prior_rows import prior_rows

BLOCKS, BLOCK_ROWS = 32, 64
CUTPOINTS = 12
LOG_FAR = 20.0  # the gaps to cutpoints that are only padding, below which all the mass lies
INVERSE_LINKS = {"log": bounded_exp, "logit": jax.nn.sigmoid}


def fits_padding(prior: RegressionPrior, rows: Rows, size: int) -> bool:
    """Whether it is small, and has a Gaussian prior that no other parameter scales."""
    if len(rows) > BLOCKS * BLOCK_ROWS or size > max(SHARED_SIZES) or not len(rows.counted()):
        return False
    if sparse.issparse(rows.X) or not is_latent_gaussian(prior):
        return False
    hyper, cutpoints = prior.gaussian.hyper, prior.cutpoints
    if prior.classes or prior.likelihood.samples_variance or hyper.learned or hyper.by_sigma:
        return False
    return cutpoints is None or (cutpoints.is_gaussian and cutpoints.count <= CUTPOINTS)


def tallied(rows: Rows) -> Rows:
    """Rows that are alike become one, with their total weight. A table of counts has many."""
    columns = [rows.X, rows.y, rows.offset_or_zeros, *rows.details.values()]
    table = np.column_stack(columns if rows.parameter_X is None else [*columns, rows.parameter_X])
    _, firsts, which = np.unique(table, axis=0, return_index=True, return_inverse=True)
    weights, order = np.bincount(which.ravel(), rows.weights_or_ones), np.argsort(firsts)
    return replace(rows[firsts[order]], weights=weights[order])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PaddedEnergy:
    """The vector is the likelihood's own parameters, any cutpoints, and then the line's."""

    family: Likelihood = field(metadata=STATIC)  # with no priors in it
    links: tuple[tuple[str, str], ...] = field(metadata=STATIC)  # of each parameter with a formula
    is_cutpoint: Array | None
    unknown: list[Hyperprior]
    known: dict[str, Array]
    prior_matrix: Array  # A
    prior_mean: Array  # b
    blocks: dict[str, Array]
    used: Array

    @property
    def width(self) -> int:
        return len(self.prior_mean)

    @property
    def work(self) -> float:
        return float(self.used * BLOCK_ROWS * self.width * (1 + len(self.links)))

    def _own(self, vector: Numeric) -> dict[str, Numeric]:
        own = {prior.site: prior.value(vector[at]) for at, prior in enumerate(self.unknown)}
        if self.is_cutpoint is not None:
            own["cutpoints"] = ordered(jnp.where(self.is_cutpoint, vector[:CUTPOINTS], LOG_FAR))
        return own | self.known

    def _prior_energy(self, vector: Numeric) -> Numeric:
        """With the Jacobians of the own parameters and of the cutpoints."""
        own, weights, energy = self._own(vector), vector, 0.0
        if self.is_cutpoint is not None:
            first = vector[:CUTPOINTS]
            energy -= jnp.where(self.is_cutpoint, first * (np.arange(CUTPOINTS) > 0), 0).sum()
            cutpoints = jnp.where(self.is_cutpoint, own["cutpoints"], first)
            weights = jnp.concatenate([cutpoints, vector[CUTPOINTS:]])
        scores = self.prior_matrix @ weights - self.prior_mean
        energy += scores @ scores / 2
        for at, prior in enumerate(self.unknown):
            energy -= prior.log_density(own[prior.site]) + prior.log_jacobian(vector[at])
        return energy

    def _block_energy(self, vector: Numeric, block: dict[str, Numeric]) -> Numeric:
        predictor = vector @ block["design"] + block["offset"]
        own = self._own(vector) | {
            name: INVERSE_LINKS[link](
                vector @ block[f"design of {name}"] + block[f"offset of {name}"]
            )
            for name, link in self.links
        }
        terms = self.family._log_kernel(block["y"], predictor, **own, **details_in(block))
        return -block["weights"] @ terms

    def within_jax(self, vector: Numeric, jacobian: Numeric = WITH_JACOBIAN) -> Any:
        """The energy and its gradient, always with the Jacobian."""

        def add_block(index: Numeric, total: Any) -> Any:
            block = {name: stack[index] for name, stack in self.blocks.items()}
            return jax.tree.map(
                jnp.add, total, jax.value_and_grad(self._block_energy)(vector, block)
            )

        of_prior = jax.value_and_grad(self._prior_energy)(vector)
        return lax.fori_loop(0, self.used, add_block, of_prior)

    def __call__(self, vector: Array, jacobian: Numeric = WITH_JACOBIAN) -> tuple[Array, Array]:
        value, gradient = call_compiled(
            PaddedEnergy.within_jax, (), self, padded(vector, self.width)
        )
        return value, gradient[: len(vector)]


class PaddedDensity(LatentGaussianDensity):
    """It serves only NUTS, and never traces the program. No row may have a weight of 0."""

    def _site_shapes(self) -> dict[str, tuple[int, ...]]:
        """Any cutpoints come first, so that their place does not depend on the columns."""
        shapes = super()._site_shapes()
        return {name: shapes[name] for name in sorted(shapes, key=lambda name: name != "cutpoints")}

    def log_jacobian(self, vectors: Array) -> Array:
        total = vectors[:, self.site_of == "cutpoints"][:, 1:].sum(axis=1)
        ranges = enumerate(self.prior.likelihood.ranges)
        return total + sum(one.log_jacobian(vectors[:, at]) for at, one in ranges)

    def _design(self, x: Array, coef: str, intercept: str, chosen: Array) -> Array:
        """Blocks x width x rows, whose product with the padded vector is x . coef + intercept."""
        rows = np.zeros((len(x), shared_size(self.size)))
        rows[:, self.at(coef)], rows[:, self.at(intercept)] = x, 1.0
        return rows[chosen].mT.copy()

    def _gaussian_prior(self) -> tuple[Array, Array]:
        """A and b. Each row of A vector - b is standard normal under the prior."""
        rows, width = prior_rows(self.prior), shared_size(self.size)
        matrix = np.zeros((len(rows.b), width))
        matrix[:, np.concatenate([self.at(site) for site in self.prior.weight_sites])] = rows.A
        return padded(matrix, width, width), padded(rows.b, width)

    @cached_property
    def value_and_gradient(self) -> PaddedEnergy:  # type: ignore[override]
        likelihood, rows = self.prior.likelihood, self.rows
        # The padding repeats the first row, so that its density is finite, with a weight of 0.
        chosen = padded(np.arange(len(rows)), BLOCKS * BLOCK_ROWS).reshape(BLOCKS, BLOCK_ROWS)
        blocks = {
            "design": self._design(rows.X, "coef", "intercept", chosen),
            "offset": rows.offset_or_zeros[chosen],
            "y": rows.y.astype(float)[chosen],
            "weights": padded(rows.weights_or_ones, chosen.size).reshape(chosen.shape),
        }
        blocks |= {name: one.astype(float)[chosen] for name, one in rows.details.items()}
        for one in likelihood.predicted:
            design = self._design(one.columns(rows), one.coef_site, one.intercept_site, chosen)
            blocks[f"design of {one.name}"] = design
            blocks[f"offset of {one.name}"] = (one.offset(rows) + np.zeros(len(rows)))[chosen]
        (matrix, mean), cutpoints = self._gaussian_prior(), len(self.at("cutpoints"))
        return PaddedEnergy(
            family=likelihood.family._without_priors(),
            links=tuple((one.name, one.link) for one in likelihood.predicted),
            is_cutpoint=np.arange(CUTPOINTS) < cutpoints if cutpoints else None,
            unknown=likelihood.ranges,
            known={name: np.array(value) for name, value in likelihood.known.items()},
            prior_matrix=matrix,
            prior_mean=mean,
            blocks=blocks,
            used=np.array(-(-len(rows) // BLOCK_ROWS)),
        )
