"""The way to solve a regression with any likelihood, any terms and any prior.

Under a Gaussian prior the derivatives are those of energy.py. Under any other, JAX takes them from
the program. With group effects or smooths, the joint density is highest where an sd is 0 and its
effects all vanish. So the searches work on a density from which the effects are integrated out.

A subclass replaces some methods with quicker ones, and choice.py picks it.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.joint import Joint
from bayeslin.core.objective import Objective
from bayeslin.core.programs import row_of
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.core.sites import Program
from bayeslin.core.solution import Exact, Optimum, Solution
from bayeslin.core.solver import Solver
from bayeslin.data.layout import Layout, Rows
from bayeslin.errors import ImproperPosteriorError, UnavailableError
from bayeslin.inference.exact import program_quadrature, require_few_parameters
from bayeslin.inference.laplace import Laplace, gaussian_at_mode
from bayeslin.inference.modes import Modes
from bayeslin.inference.warmup import Guess
from bayeslin.models.regression.checks import collinear, conflict, effects, existence
from bayeslin.models.regression.checks.tails import Tail, tails
from bayeslin.models.regression.gaussian.given_theta.exact import (
    ExactGivenTheta,
    closed_form_of,
    is_gaussian_given_theta,
)
from bayeslin.models.regression.linearised import information, spread_of, times_counted
from bayeslin.models.regression.priors.ard import ArdPrior
from bayeslin.models.regression.priors.horseshoe import HorseshoePrior
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.sampling.effects.guess import guess_with_effects
from bayeslin.models.regression.sampling.horseshoe import HorseshoeCoordinates
from bayeslin.models.regression.sampling.padded import PaddedDensity, fits_padding, tallied
from bayeslin.models.regression.solve import lasso, path, relevance
from bayeslin.models.regression.solve.coordinates import is_latent_gaussian
from bayeslin.models.regression.solve.density import LatentGaussianDensity
from bayeslin.models.regression.solve.joint import LatentGaussianJoint, RegressionJoint
from bayeslin.models.regression.solve.laplace import RegressionLaplace
from bayeslin.models.regression.solve.marginal.basis_size import shortfalls
from bayeslin.models.regression.solve.marginal.density import marginal_density
from bayeslin.models.regression.solve.marginal.laplace import (
    NO_CORRELATION_MODE,
    MarginalLaplace,
    near_the_mode,
)
from bayeslin.models.regression.solve.marginal.search import MarginalObjective
from bayeslin.models.regression.solve.rotated.basis import Factorisation
from bayeslin.models.regression.solve.starts import RegressionDensity
from bayeslin.models.regression.terms.groups import FactorPrior

NO_HORSESHOE_MODE = (
    "The horseshoe has no MAP, and no Gaussian fits it: the joint density grows without bound as "
    "a coefficient and its scale go to 0 together. Use sample()."
)


class RegressionSolver(Solver):
    has_closed_form = False

    def __init__(self, problem: Any) -> None:
        super().__init__(problem)
        self.prior: RegressionPrior = problem.prior
        self.layout: Layout = problem.layout
        self.likelihood, self.features = self.prior.likelihood, self.layout.features.names
        self.count, self.has_rows = problem.count, problem.has_rows

    @property
    def rows(self) -> Rows:
        return self.problem.rows

    def with_prior(self, **changes: Any) -> Self:
        prior = replace(self.prior, **changes)
        return type(self)(replace(self.problem, prior=prior, refinement=None))

    def with_hyper(self, hyper: Hyperparameters) -> Self:
        """With another precision. Only the likelihood says what sigma is."""
        gaussian = replace(self.prior.gaussian, hyper=hyper.with_variance(1.0))
        return self.with_prior(gaussian=gaussian)

    def quick_program(self) -> Program:
        return self.problem.program(self.rows)

    def without_rows(self) -> Any:
        return replace(self.problem, batches=())

    # The density on which the searches work.

    def density(self) -> Any:
        """Made once, unless it runs a user's code, which may have changed since."""
        return self._kept_density if self.likelihood.family._is_built_in else self._new_density()

    @cached_property
    def _kept_density(self) -> RegressionDensity:
        return self._new_density()

    def _new_density(self) -> RegressionDensity:
        undecided = self._singular and self._singular.undecided
        if self.prior.effects:
            counts = tuple(len(grouping.levels) for grouping in self.problem.groupings)
            return marginal_density(self.prior, self.rows, counts, undecided)
        kind = LatentGaussianDensity if is_latent_gaussian(self.prior) else RegressionDensity
        return kind(self.quick_program(), self.prior, self.rows, undecided)

    def objective_on_density(self, jacobian: bool = False) -> existence.RegressionObjective:
        kind = MarginalObjective if self.prior.effects else existence.RegressionObjective
        return kind(self.density(), jacobian)

    def objective_with_jacobian(self) -> Any:
        """That keeps the mode off every bound."""
        return self.objective_on_density(jacobian=True)

    # What can go wrong.

    @cached_property
    def _why_no_maximum(self) -> str:
        return existence.why_no_maximum(self.prior, self.layout, self.rows)

    @cached_property
    def _singular(self) -> collinear.Singular | None:
        if not self.has_rows:
            return None
        return collinear.among_flat_columns(self.prior, self.features, self.rows)

    @cached_property
    def _tails(self) -> dict[FactorPrior, list[Tail]]:
        flat = [factor for factor in self.prior.factors if factor.sd is None and self.has_rows]
        return {factor: tails(self.prior, factor, self.rows) for factor in flat}

    def require_proper(self) -> None:
        if reason := self._why_no_maximum or existence.why_no_posterior(self.prior, self.rows):
            raise ImproperPosteriorError(reason)
        if self._singular:
            raise self._singular.dependence.improper()
        effects.require_proper(self.prior, self._tails)

    def require_mode(self) -> None:
        if isinstance(self.prior.coef, HorseshoePrior):
            raise ImproperPosteriorError(NO_HORSESHOE_MODE)
        if self._why_no_maximum:
            raise ImproperPosteriorError(self._why_no_maximum)
        effects.require_digits(self.prior, self.layout, self.rows)

    def finite_moments(self) -> dict[str, Any]:
        return effects.finite_moments(self.prior, self.layout, self._tails)

    # The prior against the data.

    def prior_warnings(self, solution: Solution) -> list[str]:
        doubts = [self.prior_conflict(solution), self._uninformed]
        return [*filter(None, doubts), *shortfalls(self.prior, solution)]

    def prior_conflict(self, solution: Solution) -> str | None:
        if not self.has_rows or isinstance(self.prior.coef, HorseshoePrior):
            return None
        found = None
        if self.prior.learns_precision:
            fixed = conflict.at_learned_precision(self, solution)
            found = fixed and conflict.of_weights(fixed)
        elif not self.problem.prior_is_known_weak:
            found = self._conflict_of_weights(solution)
        return found or self._conflict_of_noise

    def _conflict_of_weights(self, solution: Solution) -> str | None:
        """Every method has the same verdict, so the first one's is kept."""
        if "_conflict" not in vars(self):
            near = solution.points() if isinstance(solution, Optimum) else None
            self._conflict = conflict.of_weights(self, near and row_of(near, 0))
        return self._conflict

    @cached_property
    def _conflict_of_noise(self) -> str | None:
        return conflict.of_noise(self)

    @property
    def seen_weights(self) -> int:
        """How many the searches have to find."""
        sites = self.problem.sites
        return sum(math.prod(sites[site].shape) for site in self.prior.weight_sites)

    def factorised_if_cheap(self) -> Factorisation | None:
        """Of X, unless it is plainly of full rank or too large to check."""
        if not 0 < len(self.features) <= collinear.MOST_COLUMNS:
            return None
        return collinear.factorised_if_singular(self.rows, self.prior.can_shift)

    @property
    def _uninformed(self) -> str | None:
        """With too few rows any columns are dependent, and a prior is then there by design."""
        can_shift = self.prior.can_shift
        if self.count < len(self.features) + can_shift or self.prior.flat_columns.all():
            return None
        if (found := self.factorised_if_cheap()) is None or not len(found.dependent):
            return None
        return collinear.Dependence.of(found, list(self.features), can_shift).only_the_prior

    def curvatures(self, mode: Parameters) -> Array:
        """The log likelihood's, in coordinates where the prior of coef is N(0, I / precision)."""
        if not self.has_rows:
            return np.empty(0)
        spread = spread_of(self.rows, self.likelihood.family)
        sigma = (self.likelihood.known | mode).get("sigma", spread.response_sd)
        in_all = times_counted(self.rows).sum() * information(self.likelihood, self.rows) / sigma**2
        return in_all * (self.prior.gaussian.coef_sds * spread.sd) ** 2

    # The methods.

    def exact(self) -> Exact:
        if self.prior.effects or is_gaussian_given_theta(self.prior):
            closed = closed_form_of(self.problem)
            self.require_proper()
            with single_threaded_blas():
                return ExactGivenTheta.of(self.problem, closed)
        size = self.problem.size - self.likelihood.samples_variance
        require_few_parameters("This regression", size)
        self.require_proper()
        density = self.density()
        return program_quadrature(self.problem, density, density.first_guesses)

    def objective(self) -> Objective:
        self.require_mode()
        if any(factor.pairs and factor.concentration < 1 for factor in self.prior.factors):
            raise ImproperPosteriorError(NO_CORRELATION_MODE)
        if self._singular:
            self._singular.dependence.warn_of_least_norm()
        return self.objective_on_density()

    def laplace(self) -> Laplace:
        self.require_mode()
        self.require_proper()
        kind = MarginalLaplace if self.prior.effects else RegressionLaplace
        with single_threaded_blas(self.problem.is_small):
            return kind.of(self.density(), self.heaviest_mode)

    def guess(self) -> Guess:
        prior, rows = self.prior, self.rows
        if prior.effects:
            return guess_with_effects(self.problem, self.density(), self.heaviest_mode)
        if isinstance(prior.coef, HorseshoePrior):
            horseshoe = HorseshoeCoordinates(self.quick_program(), prior, rows)
            return Guess(horseshoe, horseshoe.rough_gaussian())
        plain = self.density()
        density = self._padded_density if fits_padding(prior, rows, self.problem.size) else plain
        if not (prior.is_fixed_gaussian or plain.may_have_several_modes):
            return Guess(density, density.rough_gaussian())
        # The padded density has the same coordinates, but that any cutpoints come first.
        modes = density.modes if prior.is_ordinal else plain.modes
        rough = Guess(density, density.rough_gaussian(), modes=modes)
        is_placed = len(modes) > 1 or (modes and prior.is_fixed_gaussian)
        return rough.at_heaviest_mode() if is_placed else rough

    @cached_property
    def _padded_density(self) -> PaddedDensity:
        return PaddedDensity(self.quick_program(), self.prior, tallied(self.rows.counted()))

    def modes(self) -> Modes | None:
        """The horseshoe has none, since its density has no top."""
        if isinstance(self.prior.coef, HorseshoePrior) or not (self.has_rows and self.count):
            return Modes()
        density = self.density()
        return density.modes if density.may_have_several_modes else Modes()

    @property
    def heaviest_mode(self) -> Parameters | None:
        """None unless there are several."""
        return (self.modes() or Modes()).heaviest

    def joint(self) -> Joint | None:
        if is_latent_gaussian(self.prior) and all(one.is_centred for one in self.prior.smooths):
            return LatentGaussianJoint(self)
        return RegressionJoint(self, RegressionDensity(self.quick_program(), self.prior, self.rows))

    def likely_points(self) -> list[Parameters]:
        """One near each mode that there may be, from which to search the joint density."""
        density = self.density()
        if self.prior.effects:  # from effects of 0, a search would fall into the funnel
            expansion = near_the_mode(density, [self.heaviest_mode])[1]
            return [expansion.values | expansion.effects]
        points = density.parameters(density.first_guesses)
        return [row_of(points, at) for at in range(len(density.first_guesses))]

    # Many precisions of the prior.

    def at_precision(self, precision: float) -> Self:
        return self.with_hyper(self.prior.gaussian.hyper.with_precision(precision))

    def default_precisions(self) -> Array:
        return path.spanning(self.curvatures({}), 25, below=1e4)

    def gaussian_fit(self, last: Any = None) -> Any:
        """Laplace's `centre`, `root` and `evidence`. `last` is the fit at a nearby precision."""
        self.require_mode()
        return gaussian_at_mode(self.objective_with_jacobian(), self.heaviest_mode)

    def path_step(self, fit: Any) -> path.Path:
        """The path's figures at this solver's precision."""
        return path.laplace_step(self, fit)

    def path_figures(self, precisions: Array) -> path.Path:
        self.require_proper()
        return path.laplace_path(self, precisions)

    def flat_figures(self) -> path.Path:
        flat = self.with_hyper(self.prior.gaussian.hyper.flattened())
        flat.require_proper()
        return flat.path_step(flat.gaussian_fit())

    def regularization_path(self, precisions: Array | None) -> path.Path:
        """The fields of a `RegularizationPath`."""
        self._require_coefficients("A regularisation path")
        if self.prior.coef is not None:
            return lasso.lasso_path(self, precisions)
        unit = self.at_precision(1.0)
        precisions = unit.default_precisions() if precisions is None else precisions
        figures = path.including_zero(precisions, unit.path_figures, unit.flat_figures)
        argument = "penalty" if self.prior.gaussian.hyper.by_sigma else "precision"
        return {"precision": precisions, "argument": argument} | figures

    def maximise_evidence(self) -> tuple[Any, dict[str, Any]]:
        """The problem at the precision that maximises the evidence, and the numbers found."""
        self._require_coefficients("Empirical Bayes")
        if isinstance(self.prior.coef, ArdPrior):
            return relevance.best_precisions(self)
        if self.prior.coef is not None:
            raise UnavailableError(
                "Empirical Bayes needs a Gaussian prior or ARD, whose evidence has Laplace's "
                "approximation. Use one of those, or compare a few fits with loo()."
            )
        unit = self.at_precision(1.0)
        unit.require_proper()
        precision, evidence = path.best_precision(unit)
        best = self.with_hyper(self.prior.gaussian.hyper.with_precision(precision))
        return best.problem, {"precision": precision, "log_evidence": evidence}

    def _require_coefficients(self, what: str) -> None:
        if self.prior.effects and not self.features:
            raise UnavailableError(
                f"{what} with group effects or smooths needs ordinary coefficients, whose prior it "
                "varies. The effects learn their own sds, which are in summary()."
            )
