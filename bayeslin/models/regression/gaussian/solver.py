"""The solver for Gaussian noise under a Gaussian prior. Each method is from the factorisation."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro

from bayeslin._common import LOG_2PI, Array, Parameters
from bayeslin.core.joint import Joint
from bayeslin.core.objective import Descent, Target
from bayeslin.core.sites import Program
from bayeslin.core.solution import Solution
from bayeslin.inference.modes import Modes
from bayeslin.models.regression.checks import closed_form
from bayeslin.models.regression.gaussian.empirical_bayes import best_scales
from bayeslin.models.regression.gaussian.exact import GaussianExact
from bayeslin.models.regression.gaussian.factorised import Factorised
from bayeslin.models.regression.gaussian.loss import SquaredError, SummaryJoint
from bayeslin.models.regression.gaussian.marginal import Marginal
from bayeslin.models.regression.gaussian.path import least_squares_step, ridge_path
from bayeslin.models.regression.gaussian.sparse import marginal_with_same_tails
from bayeslin.models.regression.gaussian.summary import RowSummary
from bayeslin.models.regression.likelihoods.gaussian import Gaussian
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.program import Term, sample_parameters
from bayeslin.models.regression.sampling.gaussian import ridge_modes, ridge_target
from bayeslin.models.regression.solve import path
from bayeslin.models.regression.solve.rotated.basis import Factorisation
from bayeslin.models.regression.solve.rotated.descent import RawDescent
from bayeslin.models.regression.solve.rotated.laplace import RotatedLaplace
from bayeslin.models.regression.solve.rotated.objective import LinearObjective, Loss
from bayeslin.models.regression.solve.rotated.space import WeightSpace


def on_summary(terms: Sequence[Term], likelihood: ResolvedLikelihood, summary: RowSummary) -> None:
    values, shift, root = sample_parameters(terms, likelihood), summary.shift, summary.root
    coef, sigma = values["coef"], values["sigma"]
    at_shift = values["intercept"] + shift[:-1] @ coef - shift[-1]
    residuals = root[:, -1] - root[:, 1:-1] @ coef - root[:, 0] * at_shift
    misfit = jnp.sum((residuals / sigma) ** 2)
    numpyro.factor("y", -summary.count * (jnp.log(sigma) + LOG_2PI / 2) - misfit / 2)


class GaussianSolver(Factorised):
    def quick_program(self) -> Program:
        """The same density from the R factor, at a cost that does not grow with the rows."""
        if self.on_sparse_rows:
            return super().quick_program()
        return partial(on_summary, self.problem.terms, self.likelihood, self.summary)

    # The methods.

    def exact(self) -> GaussianExact:
        if self.on_sparse_rows:
            return self.summarised.exact()
        self.warn_of_least_squares()
        return GaussianExact(self.refined)

    def objective_in(self, space: WeightSpace, jacobian: bool = False) -> LinearObjective:
        root = self.refinement.corrected(self.root) if self.refinement else self.root
        loss = SquaredError.on_root(root, self.total_weight, self.origin[-1], space)
        return self._objective(space, loss, self.origin[-1], jacobian)

    def _objective(
        self, space: WeightSpace, loss: Loss, mean_y: float, jacobian: bool = False
    ) -> LinearObjective:
        hyper, fixed, count = self.hyper, {}, loss.noisy_rows
        if self.fits_perfectly:
            hyper, fixed = hyper.with_variance(1.0), self.zero_noise()
        theta = np.zeros(space.size)
        theta[: space.first] = mean_y
        # "It is all noise" and "it is all signal" can each be a mode, so start near both.
        variance = 2 * loss.value_and_gradient(theta[None])[0] / count or 1.0
        mean_square = loss.hessian_diagonal(theta[None])[space.first :].sum() / count or 1.0
        precision = mean_square / variance
        points = [hyper.point(variance**0.5, precision)]
        if hyper.unknown and not hyper.flat:
            points.append(hyper.point(1e-4 * variance**0.5, 1e-4 * precision))
        starts = [np.append(theta, point) for point in points]
        return LinearObjective(space, hyper, loss, starts, jacobian, fixed)

    def objective(self) -> LinearObjective:
        if self.on_sparse_rows:
            return self._sparse_objective()
        self.require_own_intercept()
        self.warn_of_least_squares()
        if not self.fits_perfectly:
            self.marginal.require_mode()
        return self.refined.objective_in(self.refined.space)

    def descent(self, start: Parameters | None) -> Descent:
        if self.on_sparse_rows:
            return RawDescent(self._sparse_objective(), start, None)
        self.require_own_intercept()
        self.warn_of_least_squares()
        if self.hyper.unknown and not self.fits_perfectly:
            self.marginal.require_mode()
        return self._descent(self.unrotated_space(self.origin[:-1], self.summary.sd[:-1]), start)

    def laplace(self) -> RotatedLaplace:
        if self.on_sparse_rows:
            return self.summarised.laplace()
        self.require_proper()
        self.marginal.require_mode(jacobian=True)
        refined = self.refined
        with_jacobian = refined.objective_in(refined.space, jacobian=True)
        return RotatedLaplace.of(with_jacobian, self.objective(), "gaussian", self._modes.heaviest)

    def modes(self) -> Modes | None:
        if not self.on_sparse_rows:
            return self._modes
        return None if self.hyper.unknown and not self.hyper.by_sigma else Modes()

    @cached_property
    def _modes(self) -> Modes:
        return ridge_modes(self)

    def target(self) -> Target | None:
        return None if self.on_sparse_rows else ridge_target(self)

    def guess(self) -> Any:
        """A large sparse X is sampled from its program."""

    def joint(self) -> Joint | None:
        """On the statistics, at a cost that does not grow with the rows."""
        return None if self.on_sparse_rows else SummaryJoint(self)

    # The prior against the data.

    @property
    def _is_factorised(self) -> bool:
        """A large sparse X is not factorised just for these checks."""
        return not self.on_sparse_rows or "summary" in vars(self)

    def prior_conflict(self, solution: Solution) -> str | None:
        if not self._is_factorised:
            return None
        return closed_form.conflict(self) or closed_form.noise_conflict(self)

    def factorised_if_cheap(self) -> Factorisation | None:
        return self.factorisation if self._is_factorised else None

    def curvatures(self, mode: Parameters) -> Array:
        if self.on_sparse_rows:
            return np.empty(0)
        return (self.spectrum.singular / (self.likelihood.known | mode)["sigma"]) ** 2

    # A large sparse X, which is not factorised for `optimize()` or `sample()`.

    @cached_property
    def _sparse_parts(self) -> tuple[SquaredError, Marginal]:
        space, rows = self.sparse_space(), self.rows.counted()
        loss = SquaredError.on_sparse_rows(rows, space)
        return loss, marginal_with_same_tails(loss, rows, self.hyper, space)

    def _sparse_objective(self) -> LinearObjective:
        (loss, marginal), rows = self._sparse_parts, self.rows
        marginal.require_mode()
        mean_y = np.average(rows.y - rows.offset_or_zeros, weights=rows.weights)
        return self._objective(marginal.space, loss, mean_y)

    def require_proper(self) -> None:
        if self.on_sparse_rows:
            self._sparse_parts[1].require_proper()
        else:
            super().require_proper()

    def finite_moments(self) -> dict[str, Array]:
        """A large X under proper priors has them all."""
        return {} if self.on_sparse_rows else super().finite_moments()

    # Many precisions of the prior.

    def default_precisions(self) -> Array:
        hyper = self.hyper
        variance = self.marginal.typical[0] ** 2 if hyper.noise else hyper.known_variance
        return path.spanning(self.spectrum.singular**2 / (1.0 if hyper.by_sigma else variance), 100)

    def path_figures(self, precisions: Array) -> path.Path:
        return ridge_path(self, precisions)

    def flat_figures(self) -> path.Path:
        return least_squares_step(self)

    def maximise_evidence(self) -> tuple[Any, dict[str, float]]:
        """The closed form gives the evidence exactly, and an unknown sigma is chosen too."""
        unit = self.at_precision(1.0)
        variance, precision, log_evidence = best_scales(unit.marginal)
        best, sigma = (
            unit.at_precision(precision * variance if self.hyper.by_sigma else precision),
            variance**0.5,
        )
        known = ResolvedLikelihood(Gaussian(sigma), {"sigma": sigma})
        numbers = {"precision": precision, "sigma": sigma, "log_evidence": log_evidence}
        return best.with_prior(likelihood=known).problem, numbers
