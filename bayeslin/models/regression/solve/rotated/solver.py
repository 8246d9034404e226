"""The solver for a likelihood with no unknown of its own, such as the logit, softmax or Poisson.

It works in the coordinates of space.py, so X may be wide, sparse or badly scaled. The precision of
the Gaussian prior may be learned.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayeslin._common import Array, Parameters
from bayeslin.core.objective import Descent, Target
from bayeslin.core.problem import ALL_MOMENTS
from bayeslin.core.programs import row_of
from bayeslin.core.solution import Exact
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import column_moments, dense
from bayeslin.errors import ImproperPosteriorError
from bayeslin.inference.autodiff import PlainDescent
from bayeslin.inference.exact import ByQuadrature, require_few_parameters
from bayeslin.inference.modes import Modes
from bayeslin.inference.optimizers import Curvature, minimise, newton
from bayeslin.inference.scalar_search import REACH
from bayeslin.models.regression.checks.existence import why_no_maximum
from bayeslin.models.regression.gaussian.summary import RowSummary, rough_mean, summarise_rows
from bayeslin.models.regression.linearised import spread_of, times_counted
from bayeslin.models.regression.sampling.logit import LogitSampler
from bayeslin.models.regression.solve import path
from bayeslin.models.regression.solve.leave_one_out import rotated_held_out_loss
from bayeslin.models.regression.solve.rotated.basis import Factorisation
from bayeslin.models.regression.solve.rotated.laplace import RotatedLaplace
from bayeslin.models.regression.solve.rotated.loss import RowLoss
from bayeslin.models.regression.solve.rotated.objective import LinearObjective
from bayeslin.models.regression.solve.rotated.space import WeightSpace
from bayeslin.models.regression.solve.rotated.weights import WeightSolver

ROTATION_WORK = 3e7  # multiplications, beyond which a tall X is not worth factorising
MOST_WIDE_ROWS = 2_000
SMALL_SPARSE = 2e6  # cells, up to which a sparse X is worth rotating, although that fills it
NO_MODE = (
    "There is no MAP: the joint density grows without bound as precision goes to infinity. Fix "
    "precision, or use a Gamma prior. The mean from sample() needs no mode."
)


class RotatedSolver(WeightSolver):
    # The coordinates.

    @cached_property
    def _counted(self) -> Rows:
        return self.rows.counted()

    def _plain_space(self) -> WeightSpace:
        """Coordinates that need no factorisation."""
        X = self._counted.X
        if sparse.issparse(X) and not self.hyper.flat:
            return self.sparse_space()
        sd = column_moments(X, self._counted.weights_or_ones)[1] if self.hyper.flat else np.empty(0)
        return self.unrotated_space(rough_mean(X) * self.gaussian.has_intercept, sd)

    @cached_property
    def _summary(self) -> RowSummary:
        rows = self.rows if (counts := times_counted(self.rows)).all() else self.rows[counts > 0]
        return summarise_rows(Rows(rows.X, np.zeros(len(rows)), weights=rows.weights))

    @cached_property
    def factorisation(self) -> Factorisation:
        return self._factorise(self._summary)

    @property
    def _is_wide(self) -> bool:
        """Whether the rows are so few that the rotated coordinates are few too."""
        count, width = self._counted.X.shape
        return count < width and count <= MOST_WIDE_ROWS

    @cached_property
    def space(self) -> WeightSpace:
        count, width = self._counted.X.shape
        stays_sparse = sparse.issparse(self.rows.X) and count * width > SMALL_SPARSE
        cheap = self._is_wide or count * width**2 <= ROTATION_WORK
        if self.hyper.flat or (cheap and not stays_sparse):
            return self._rotated_space(self._summary)
        return self._plain_space()

    def _for_laplace(self) -> Self:
        """This solver, in the form whose dense Hessian is the cheapest to factorise."""
        if sparse.issparse(self.loss.design) and self._is_wide:
            return type(self)(self.problem.on_rows(replace(self.rows, X=dense(self.rows.X))))
        return self

    def _loss_in(self, space: WeightSpace) -> RowLoss:
        return RowLoss(self.likelihood, space, self._counted)

    @cached_property
    def loss(self) -> RowLoss:
        return self._loss_in(self.space)

    def _start(self, space: WeightSpace) -> Array:
        """With the same predictor in every row, and that where the likelihood is not level."""
        rows, start = self._counted, np.zeros(space.size)
        if self.likelihood.family.link == "log":
            no_columns = replace(rows, X=np.empty((len(rows), 0)))
            intercept = spread_of(no_columns, self.likelihood.family).response_mean
            start = space.theta(np.zeros(len(self.features)), np.array(intercept))
            if space.first or not space.size:
                return start
            from scipy.sparse.linalg import lsqr

            # The columns must carry the predictor there, which may be beyond any step from 0.
            return start + lsqr(self.loss.design, np.full(len(rows), intercept), iter_lim=50)[0]
        if rows.offset is not None:
            start[: space.first] = -np.average(rows.offset, weights=rows.weights)
        return start

    def objective_in(self, space: WeightSpace, jacobian: bool = False) -> LinearObjective:
        loss = self.loss if space is vars(self).get("space") else self._loss_in(space)
        starts = [self._start(space)]
        if self.hyper.learned:  # "no signal" and "all signal" can each be a mode
            typical = (loss.design[:, space.first :] ** 2).mean() or 1.0
            starts = [
                np.append(starts[0], self.hyper.point(1.0, typical * times))
                for times in (1, 1e-3, 1e3)
            ]
        return LinearObjective(space, self.hyper, loss, starts, jacobian)

    # What can go wrong.

    @cached_property
    def _why_no_maximum(self) -> str:
        return why_no_maximum(self.prior, self.layout, self.rows, self._overlap_is_certain)

    def _overlap_is_certain(self) -> bool:
        """A cheap proof that spares most fits the linear programme.

        The classes overlap if positive weights on the rows' margins sum to zero (Stiemke's lemma).
        The residuals after one more Newton step are such weights, if it moves no logit by 1.
        """
        if not self.likelihood.is_logit:
            return False
        objective = self.objective_in(self.space)
        vector = newton(objective, objective.starts[0], max_iter=25, tol=1e-3).vectors[-1]
        curvature = Curvature(objective.hessian(vector))
        step = curvature.solve(objective.value_and_gradient(vector)[1])
        moves = self.space.contrasts @ step.reshape(self.space.shape) @ self.loss.design.T
        largest = np.ptp(moves, axis=0).max() if self.prior.classes else np.abs(moves).max()
        return not curvature.damped and largest < 0.25

    def require_proper(self) -> None:
        self.require_mode()
        self.require_full_rank()

    @cached_property
    def _precision_tail(self) -> float:
        """The power of lambda in the posterior of log lambda, so far out that the prior rules."""
        if self.hyper.learned is None or self.hyper.learned.high is not None:
            return -np.inf
        far = np.array([[REACH - 1], [REACH]])
        with np.errstate(invalid="ignore"):
            (slope,) = np.diff(self.hyper.log_prior(far, jacobian=True))
        return -np.inf if np.isnan(slope) else float(slope)

    @property
    def has_mode(self) -> bool:
        return self._precision_tail - 1 + self.space.penalized_count / 2 < 1e-3

    def finite_moments(self) -> dict[str, Any]:
        order = np.sum(np.arange(1, ALL_MOMENTS + 1) + self._precision_tail < -1e-3)
        return {"precision": order} if self.hyper.learned else {}

    def _require_joint_mode(self) -> None:
        self.require_mode()
        if not self.has_mode:
            raise ImproperPosteriorError(NO_MODE)
        self.warn_if_singular()

    # The prior against the data.

    def factorised_if_cheap(self) -> Factorisation | None:
        return vars(self).get("factorisation") or super().factorised_if_cheap()

    @property
    def seen_weights(self) -> int:
        return self.space.size

    def curvatures(self, mode: Parameters) -> Array:
        """At coef = 0."""
        if not self.has_rows:
            return np.empty(0)
        start = self._start(self.space)
        curvatures = self.loss.hessian_diagonal(start.reshape(self.space.shape))
        return np.atleast_2d(curvatures)[0, self.space.first :]

    # The methods.

    def objective(self) -> LinearObjective:
        self._require_joint_mode()
        return self.objective_in(self.space)

    def _mode_from(self, start: Parameters) -> Parameters:
        objective = self.objective()
        # Only a learned precision can make a second mode, which the usual starts must then find.
        usual = objective.starts if self.hyper.unknown else []
        objective.starts = [objective.vector(start), *usual]
        return row_of(objective.parameters(minimise(objective).vectors[-1:]), 0)

    def laplace(self) -> RotatedLaplace:
        self.require_proper()
        if self._precision_tail + self.space.penalized_count / 2 > -1e-3:
            raise ImproperPosteriorError(
                "No Gaussian fits: the joint density keeps rising as log precision goes to "
                "infinity. Use sample(), fix precision, or give it a Gamma prior."
            )
        solver = self._for_laplace()
        with_jacobian = solver.objective_in(solver.space, jacobian=True)
        return RotatedLaplace.of(with_jacobian, solver.objective(), self._kind, self.heaviest_mode)

    @property
    def _kind(self) -> str:
        return "logit" if self.likelihood.is_logit else "other"

    def descent(self, start: Parameters | None) -> Descent:
        """A step that is safe everywhere needs a bound on the curvature, which the logit has."""
        if not self.likelihood.is_logit:
            return PlainDescent(super().objective(), start)
        self._require_joint_mode()
        return self._descent(self._plain_space(), start)

    @cached_property
    def _sampler(self) -> LogitSampler:
        return LogitSampler(self.objective_in(self.space), self.rows)

    def target(self) -> Target | None:
        return self._sampler.target if self.likelihood.is_logit else None

    def modes(self) -> Modes | None:
        if not (self.hyper.learned and self.has_rows):
            return Modes()
        return self._sampler.modes if self.likelihood.is_logit else super().modes()

    def exact(self) -> Exact:
        if not self.likelihood.is_logit:
            return super().exact()
        require_few_parameters("Logistic regression", self.problem.size)
        self.require_proper()
        grid = self._sampler.quadrature(min(2, int(self.finite_moments().get("precision", 0))))
        return ByQuadrature.on(self.problem, grid, self._sampler.parameters_at, self._mode_from)

    # Many precisions of the prior.

    def with_prior(self, **changes: Any) -> Self:
        """The rotation and the loss serve every precision but 0, and any sd of the intercept."""
        other = super().with_prior(**changes)
        if other.gaussian.scale is self.gaussian.scale and other.hyper.flat == self.hyper.flat:
            vars(other).update(space=replace(self.space, prior=other.gaussian), loss=self.loss)
            vars(other.problem)["rows"] = self.rows
        return other

    def at_precision(self, precision: float) -> Self:
        hyper = self.hyper.with_precision(precision)
        if self.hyper.flat:
            return self.with_hyper(hyper)._for_laplace()
        return self._for_laplace().with_hyper(hyper)

    def default_precisions(self) -> Array:
        return path.spanning(self.curvatures({}), 100)[::2]

    def gaussian_fit(self, last: RotatedLaplace | None = None) -> RotatedLaplace:
        start = self._start(self.space) if last is None else last.centre
        objective = LinearObjective(self.space, self.hyper, self.loss, [start])
        return RotatedLaplace.of(objective, objective, self._kind)

    def path_step(self, fit: RotatedLaplace) -> path.Path:
        (mean, sd), shape = fit.moments(), self.space.shape
        loadings = fit.root.reshape(*shape, len(fit.centre))
        of_coef = loadings[:, self.space.first :]
        # Each direction counts by the share of its curvature that comes from the data.
        from_prior = self.hyper.known_precision * np.sum(of_coef**2)
        return mean | {
            "sd": sd["coef"],
            "effective_df": of_coef[..., 0].size - from_prior,
            "log_evidence": fit.evidence,
            "loo_error": rotated_held_out_loss(self.loss, fit.centre.reshape(shape), loadings),
        }
