"""What the two solvers that rotate the weights share: one formula, and a Gaussian prior."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeslin._common import Array, Parameters, usable_sd
from bayeslin.core.objective import Descent
from bayeslin.core.programs import row_of
from bayeslin.data.matrices import sparse_origin
from bayeslin.inference.optimizers import minimise
from bayeslin.models.regression.checks.collinear import Dependence, null_directions
from bayeslin.models.regression.gaussian.summary import RowSummary
from bayeslin.models.regression.priors.gaussian import GaussianPrior
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters
from bayeslin.models.regression.solve.rotated.basis import Basis, Factorisation, factorise
from bayeslin.models.regression.solve.rotated.descent import RawDescent
from bayeslin.models.regression.solve.rotated.objective import LinearObjective
from bayeslin.models.regression.solve.rotated.space import WeightSpace
from bayeslin.models.regression.solve.solver import RegressionSolver


class WeightSolver(RegressionSolver, ABC):
    @cached_property
    def hyper(self) -> Hyperparameters:
        return self.prior.gaussian.hyper

    @cached_property
    def gaussian(self) -> GaussianPrior:
        return replace(self.prior.gaussian, hyper=self.hyper)

    @property
    def softmax_classes(self) -> int:
        return sum(self.prior.classes)

    @property
    @abstractmethod
    def factorisation(self) -> Factorisation: ...

    @property
    @abstractmethod
    def space(self) -> WeightSpace: ...

    def objective_in(self, space: WeightSpace, jacobian: bool = False) -> LinearObjective:
        raise NotImplementedError

    def objective_with_jacobian(self) -> LinearObjective:
        return self.objective_in(self.space, jacobian=True)

    def likely_points(self) -> list[Parameters]:
        """The modes that are found from the usual starts; where there is none, that start."""
        objective, ends, heights = self.objective_with_jacobian(), [], list[float]()
        for start in objective.starts:
            path = minimise(objective, start=start, max_iter=100, tol=0.1)
            if not path.converged:
                ends.append(start)
            elif all(abs(path.objective[-1] - other) > 0.1 for other in heights):
                ends.append(path.vectors[-1])
                heights.append(path.objective[-1])
        return [row_of(objective.parameters(end[None]), 0) for end in ends]

    def centred(self, summary: RowSummary) -> tuple[Array, Array]:
        """The centre of X and y, which is 0 with no intercept, and their root about it."""
        if self.gaussian.has_intercept:
            return summary.mean, summary.centred
        return np.zeros_like(summary.shift), summary.uncentred

    def _rotated_space(self, summary: RowSummary) -> WeightSpace:
        origin = self.centred(summary)[0][:-1]
        return WeightSpace(self.gaussian, self.factorisation.basis, origin, self.softmax_classes)

    def _factorise(self, summary: RowSummary) -> Factorisation:
        (origin, root), count = (part[..., :-1] for part in self.centred(summary)), summary.count
        norms = np.sqrt(np.sum(root**2, axis=0) + count * origin**2)
        prior_row = origin - self.gaussian.centre if self.gaussian.proper_intercept else None
        return factorise(
            root, norms, self.count, None if self.hyper.flat else self.gaussian.scale, prior_row
        )

    def unrotated_space(self, origin: Array, sd: Array) -> WeightSpace:
        """Coordinates that need no factorisation."""
        basis = Basis(1 / usable_sd(sd) if self.hyper.flat else self.gaussian.scale)
        return WeightSpace(self.gaussian, basis, origin, self.softmax_classes)

    def sparse_space(self) -> WeightSpace:
        """Coordinates in which a sparse X gives a sparse design. The prior must be proper."""
        origin = (
            sparse_origin(sparse.csr_array(self.rows.counted().X)) * self.gaussian.has_intercept
        )
        return self.unrotated_space(origin, np.empty(0))

    def _descent(self, space: WeightSpace, start: Parameters | None) -> Descent:
        return RawDescent(self.objective_in(space), start, self.space if self.is_singular else None)

    @property
    def is_singular(self) -> bool:
        """Whether a flat prior leaves some direction undecided."""
        return self.hyper.flat and self.factorisation.rank < self.layout.features.width

    @cached_property
    def drops_what_the_intercept_decides(self) -> bool:
        """Whether columns with a flat prior add up to a constant, beside a proper intercept.

        The rotation drops that direction, since no row sees it, but the intercept's prior does.
        """
        if not (self.gaussian.proper_intercept and self.is_singular):
            return False
        unseen, gap = null_directions(self.factorisation), self.space.origin - self.gaussian.centre
        return bool(np.any(np.abs(unseen @ gap) > 1e-8 * (np.abs(unseen) @ np.abs(gap))))

    @property
    def _dependence(self) -> Dependence:
        return Dependence.of(self.factorisation, list(self.features), self.gaussian.has_intercept)

    def warn_if_singular(self) -> None:
        if self.is_singular:
            self._dependence.warn_of_least_norm()

    def require_full_rank(self) -> None:
        if self.is_singular:
            raise self._dependence.improper()
