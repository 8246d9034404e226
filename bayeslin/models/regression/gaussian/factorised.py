"""The data of a ridge regression, factorised once for every method."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.errors import ImproperPosteriorError, warn
from bayeslin.models.regression.gaussian.closed_form import Spectrum
from bayeslin.models.regression.gaussian.least_squares import (
    Projection,
    Refinement,
    project_response,
    refined_least_squares,
    worth_refining,
)
from bayeslin.models.regression.gaussian.marginal import Marginal
from bayeslin.models.regression.gaussian.summary import RowSummary, summarise_rows
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters, Hyperprior
from bayeslin.models.regression.solve.rotated.basis import Factorisation
from bayeslin.models.regression.solve.rotated.space import WeightSpace
from bayeslin.models.regression.solve.rotated.weights import WeightSolver


class Factorised(WeightSolver):
    has_closed_form = True

    @cached_property
    def hyper(self) -> Hyperparameters:
        """With sigma, which the closed form treats as it does the precision."""
        likelihood, hyper = self.likelihood, self.prior.gaussian.hyper
        if not likelihood.unknown:
            return hyper.with_variance(likelihood.known["sigma"] ** 2)
        (noise,) = likelihood.ranges
        if getattr(likelihood.family, noise.site) is None:  # the default, in its quicker form
            noise = Hyperprior(noise.site, rate=float(noise.distribution.rate))
        return replace(hyper, noise=noise)

    @property
    def on_sparse_rows(self) -> bool:
        """A large sparse X has no statistics, until a method needs them."""
        return self.problem.statistics is None

    @cached_property
    def summary(self) -> RowSummary:
        return self.problem.statistics or summarise_rows(self.rows)

    @cached_property
    def summarised(self) -> Self:
        """For a method that needs the factorisation, however large and sparse X is."""
        return type(self)(replace(self.problem, statistics=self.summary))

    @property
    def total_weight(self) -> float:
        """The n of the formulas: the number of rows, if they have no weights."""
        return self.summary.count

    @cached_property
    def counted_rows(self) -> int:
        """How many have a weight above 0."""
        return int(np.count_nonzero(self.rows.weights_or_ones))

    def without_rows(self) -> Any:
        return replace(self.refined.problem, statistics=self.summary, batches=())

    # The factorisation.

    @cached_property
    def origin(self) -> Array:
        return self.centred(self.summary)[0]

    @cached_property
    def root(self) -> Array:
        return self.centred(self.summary)[1]

    @cached_property
    def factorisation(self) -> Factorisation:
        found = self._factorise(self.summary)
        if self.refinement is None:
            return found
        return found._replace(basis=replace(found.basis, axes=self.refinement.axes))

    @cached_property
    def space(self) -> WeightSpace:
        return self._rotated_space(self.summary)

    @cached_property
    def _projection(self) -> Projection:
        return project_response(
            self.root, self.origin, self.total_weight, self.count, self.gaussian, self.factorisation
        )

    @property
    def refinement(self) -> Refinement | None:
        return Refinement(*self.problem.refinement) if self.problem.refinement else None

    @cached_property
    def _refined(self) -> Self | None:
        least_squares = (
            self.hyper.flat and not self.gaussian.proper_intercept and not self.is_singular
        )
        if not (least_squares and worth_refining(self.count, self.factorisation.singular)):
            return None
        has_intercept, projected = self.prior.has_intercept, self._projection.projected
        refinement = refined_least_squares(
            self.rows.counted(), self.origin, has_intercept, self.factorisation, projected
        )
        return type(self)(replace(self.problem, refinement=refinement))

    @property
    def refined(self) -> Self:
        """The same solver; for least squares, with the rounding taken out while the rows last."""
        return (self._refined if self.has_rows else None) or self

    @cached_property
    def spectrum(self) -> Spectrum:
        (projected, residual), prior, space = self._projection, self.gaussian, self.space
        row, expected = space.intercept_prior
        return Spectrum(
            count=float(self.total_weight),
            singular=self.factorisation.singular,
            projected=projected,
            residual=self.refinement.residual if residual and self.refinement else residual,
            mean_y=float(self.origin[-1]),
            prior_row=-row[space.first :] * prior.intercept_sd,
            prior_residual=float(self.origin[-1] - expected * prior.intercept_sd)
            * prior.proper_intercept,
            intercept_variance=prior.intercept_sd**2,
            intercept=prior.intercept_kind,
            flat=self.hyper.flat,
        )

    @cached_property
    def marginal(self) -> Marginal:
        return Marginal(self.spectrum, self.hyper, self.space)

    # What can go wrong.

    @cached_property
    def fits_perfectly(self) -> bool:
        """Whether this is least squares with nothing left over, which drives sigma's MAP to 0."""
        if not self.hyper.flat or self.hyper.noise is None or self.spectrum.residual:
            return False
        try:
            self.marginal.require_mode()
        except ImproperPosteriorError:
            return True
        return False

    def zero_noise(self) -> Parameters:
        return dict.fromkeys(self.hyper.sites(), np.zeros(()))

    def warn_of_least_squares(self) -> None:
        if self.is_singular:
            self.warn_if_singular()
        elif self.hyper.flat and self.hyper.noise and not self.spectrum.residual:
            warn(
                "The line fits y perfectly, so the data cannot say how large the noise is. The "
                "MAP is the least-squares fit. For a posterior, fix sigma at a number."
            )

    def require_own_intercept(self) -> None:
        if self.drops_what_the_intercept_decides:
            raise ImproperPosteriorError(
                "Under a flat prior some columns add up to a constant, so no row can tell them "
                "from the intercept, which has a prior of its own. Drop such a column, leave "
                "intercept= out, or give a precision above 0."
            )

    def require_proper(self) -> None:
        self.require_own_intercept()
        self.require_full_rank()
        self.marginal.require_proper()

    def finite_moments(self) -> dict[str, Array]:
        return self.marginal.finite_moments()

    @property
    def weight_count(self) -> int:
        return self.space.size + self.space.free_sizes[0]

    def parameters_at(self, points: Array, z: Array) -> Parameters:
        """The sites, for rows of hyperparameters and of weights whitened given those."""
        given, size = self.marginal.given(points), self.space.size
        sd = None if self.hyper.flat else given.precision**-0.5
        weights = self.space.parameters(given.theta(z[:, :size]), sd, z[:, size:])
        return weights | self.hyper.values(points)

    def at_precision(self, known_precision: float) -> Self:
        """The same solver under another lambda, sharing the factorisation if that still holds."""
        if self.on_sparse_rows:
            return self.summarised.at_precision(known_precision)
        other = super().at_precision(known_precision)
        if not self.hyper.flat:
            vars(other).update(factorisation=self.factorisation, _projection=self._projection)
        return other
