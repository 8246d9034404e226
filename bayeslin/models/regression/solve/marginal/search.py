"""The search for the mode of the marginal density, which may lie at sd 0 or correlation -1 or 1.

In the coordinates log sd and atanh correlation those bounds are infinitely far away. So a
coordinate that is still heading for one, with almost nothing left to gain, is sent there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters, listing
from bayeslin.core.objective import Objective, Path
from bayeslin.core.programs import row_of
from bayeslin.errors import warn
from bayeslin.inference import optimizers
from bayeslin.inference.maximum import FAR
from bayeslin.models.regression.checks.existence import RegressionObjective
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.marginal.density import MarginalDensity

SD_BOUND, CORRELATION_BOUND = 100.0, 25.0  # coordinates that are at a bound, to rounding
HEADING_OUT, LITTLE_LEFT = 0.25, 1e-2  # a step, and a slope of the log density
SPACING = 1e-4  # of a difference, in sds
FLAT = 1e-6  # the least curvature; at sd 0, for one, a correlation has none
STALE, MOST_UPDATES = 0.3, 6  # a move in a logarithm, and a count, that call for a new Hessian
WEAK = 0.25  # an sd whose logarithm is less certain than this may have a higher mode at 0
QUICK_STEPS, SETTLED = 6, 0.01  # of a rough search; and its squared distance from a mode, in sds


class MarginalObjective(RegressionObjective):
    density: MarginalDensity
    derivatives: Any

    def __init__(self, density: MarginalDensity, jacobian: bool = False) -> None:
        prior, starts = density.prior, density.first_guesses
        is_simple = prior.is_fixed_gaussian and not density.may_have_several_modes
        super().__init__(density, jacobian, starts[:1] if is_simple else starts)
        self.jacobian, self.prefers_lbfgs = jacobian, False
        self.is_sd = np.isin(density.site_of, [term.sd_site for term in prior.effects])
        self.is_correlation = np.isin(density.site_of, [one.corr_site for one in prior.factors])
        self.bounds = np.select(
            [self.is_sd, self.is_correlation], [SD_BOUND, CORRELATION_BOUND], np.inf
        )
        root = density.rough_gaussian().root
        self._rough_root = np.diag(root) if root.ndim == 1 else root
        self._measured_at, self._updates = np.empty(0), 0

    # The Hessian.

    def measured_hessian(self, vector: Array, central: bool = False) -> Array:
        """By differences of the gradient, along directions that are each about one sd long."""
        axes, latest = self._rough_root, self._latest_hessian[1]
        if latest.size:
            axes = optimizers.Curvature(latest).covariance_root()
            axes = axes / np.maximum(np.abs(axes[self.density.is_constrained]).max(axis=0), 1.0)
        reach = 2 * SPACING * np.abs(axes).max(axis=1)
        vector = np.where(np.abs(vector - self.kinks) < reach, self.kinks + reach, vector)

        def gradients(spacing: float) -> Array:
            moved = vector + spacing * axes.T
            return np.array([self.derivatives.value_and_gradient(one)[1] for one in moved])

        behind = -SPACING if central else 0.0
        changes = (gradients(SPACING) - gradients(behind)) / (SPACING - behind)
        white = np.nan_to_num(changes @ axes)
        curvatures, directions = np.linalg.eigh((white + white.T) / 2)
        self.is_peaked = bool(curvatures[0] > FLAT)
        # With each curvature made positive, Newton's step goes downhill even from a saddle.
        root = np.linalg.solve(axes.T, directions) * np.sqrt(np.maximum(np.abs(curvatures), FLAT))
        return root @ root.T

    def _smooth_hessian(self, vector: Array) -> Array:
        """Measured after a long move. After a short one, the last is updated as in BFGS."""
        before, hessian = self._latest_hessian
        if np.array_equal(vector, before):
            return hessian
        if self._is_fresh(vector):
            now, earlier = (self.derivatives.value_and_gradient(at)[1] for at in (vector, before))
            step, change = vector - before, now - earlier
            expected = hessian @ step
            if step @ change > 0.2 * step @ expected > 1e-20:
                hessian = hessian + np.outer(change, change) / (step @ change)
                hessian = hessian - np.outer(expected, expected) / (step @ expected)
                self._latest_hessian, self._updates = (vector.copy(), hessian), self._updates + 1
                return hessian
            if step @ expected <= 1e-19:
                return hessian
        self._latest_hessian = vector.copy(), self.measured_hessian(vector)
        self._measured_at, self._updates = vector.copy(), 0
        return self._latest_hessian[1]

    def curvature(self, vector: Array) -> optimizers.Curvature:
        self.require_smooth(vector)
        curvature = optimizers.Curvature(self.measured_hessian(vector, central=True))
        curvature.damped = not self.is_peaked
        return curvature

    def _is_fresh(self, vector: Array) -> bool:
        if not self._measured_at.size or not np.isnan(self.kinks).all():
            return False
        moved = np.abs(vector - self._measured_at)[self.density.is_constrained]
        return self._updates < max(MOST_UPDATES, self.size) and moved.max(initial=0) < STALE

    def rough_hessian(self, vector: Array) -> Array:
        return np.diag(self._smooth_hessian(vector)).copy()

    # The bounds.

    def at_bound(self, vector: Array) -> Array:
        return np.abs(vector) > self.bounds - 5

    def moved(self, vector: Array, step: Array) -> Array:
        end = super().moved(vector, step)
        if self.jacobian:  # then the density falls to 0 at a bound
            return end
        slopes = self.derivatives.value_and_gradient(vector)[1]
        is_leaving = (np.abs(step) > HEADING_OUT) & (np.abs(slopes) < LITTLE_LEFT)
        is_leaving &= (self.is_sd & (step < 0)) | (np.isfinite(self.bounds) & (step * vector > 1))
        trial = np.where(is_leaving, np.copysign(self.bounds, step), end)
        trial = np.where(self.at_bound(vector), vector, trial)
        there, short = (
            (self.derivatives.value_and_gradient(one)[0] for one in (trial, end))
            if is_leaving.any()
            else (0, 0)
        )
        return trial if there <= short else end

    def best_of(self, paths: list[Path]) -> Path:
        best = Objective.best_of(self, paths)
        if best.converged and not self.jacobian:
            limit, tol = optimizers.MAX_ITERATIONS["newton"], optimizers.TOLERANCE
            others = [optimizers.newton(self, at, limit, tol) for at in self._other_starts(best)]
            best = Objective.best_of(self, [best, *(one for one in others if one.converged)])
        self._refuse_ends(best, has_failed=not best.converged)
        end = best.vectors[-1]
        has_strayed = self.density.is_constrained & (np.abs(end - self.starts[0]) > FAR)
        if np.any(has_strayed & ~self.at_bound(end)):  # there may be no mode at all
            best = super().best_of([best])
        if not self.jacobian:
            mode = row_of(self.parameters(best.vectors[-1:]), 0)
            # A smooth whose sd is 0 is a straight line, which is an ordinary answer.
            lines = [
                one.sd_site for one in self.density.prior.smooths if not mode[one.sd_site].all()
            ]
            on_bound = self.at_bound(end) & ~np.isin(self.density.site_of, lines)
            if fault := singularity(self.density.prior, mode):
                warn(fault)
            elif on_bound.any():
                sites = dict.fromkeys(self.density.site_of[on_bound])
                warn(
                    f"The mode of {listing(sites)} is on a bound of its prior. Widen the prior, "
                    "or use sample()."
                )
        return best

    def _other_starts(self, path: Path) -> Iterator[Array]:
        """From a bound, those that lead back inside. From inside, those on a nearby bound."""
        end, usual = path.vectors[-1], self.starts[0]
        is_scale = np.isfinite(self.bounds)
        root = optimizers.Curvature(self.hessian(end)).covariance_root()
        sd_is_weak = np.linalg.norm(root, axis=1) > WEAK
        if np.any(is_scale & (self.at_bound(end) | (np.abs(end - usual) > FAR))):
            if not np.array_equal(path.vectors[0], usual):
                yield usual
            inside = np.where(self.at_bound(end), usual - 1, end)
            for sign in (1, -1) if self.is_correlation.any() else (0,):
                yield np.where(self.is_correlation, sign / 2, inside)
        for axis in np.flatnonzero(self.is_sd & sd_is_weak & ~self.at_bound(end)):
            start = np.where(np.arange(self.size) == axis, -SD_BOUND, end)
            # Unless the prior vanishes there, the density is level in log sd.
            is_level = abs(self.derivatives.value_and_gradient(start)[1][axis]) < 1e-6
            if is_level and (self.density.prior.factors or self._may_beat(path, start, root)):
                yield start

    def _may_beat(self, path: Path, start: Array, root: Array) -> bool:
        """Whether a straight line may beat a smooth, by a few steps with the mode's Hessian."""
        root = root * ~self.at_bound(start)[:, None]
        for _ in range(QUICK_STEPS):
            energy, slopes = self.derivatives.value_and_gradient(start)
            white = slopes @ root
            if white @ white < SETTLED:
                return energy < path.objective[-1] + 10 * SETTLED
            start = start - root @ white / max(1.0, np.linalg.norm(white) / 3)
        return True

    # The sites.

    def parameters(self, vectors: Array) -> Parameters:
        """With the effects at their mode given the rest."""
        points = self.density.parameters(vectors) | self.derivatives.effects(vectors)
        for term in self.density.prior.effects:
            points |= term.on_bounds(points)
        return points

    def vector(self, parameters: Parameters) -> Array:
        """The effects follow from the rest, so any that are given are passed over."""
        usual = row_of(self.density.parameters(self.starts[0][None]), 0)
        values = {name: parameters.get(name, usual[name]) for name in usual}
        # At or very near a bound the density is level in these coordinates, so move inside.
        for term in self.density.prior.effects:
            sd, least = values[term.sd_site], 1e-3 * usual[term.sd_site]
            values[term.sd_site] = np.where((sd >= 0) & (sd < least), least, sd)
        for factor in self.density.prior.factors:
            if factor.pairs and np.abs(values[factor.corr_site]).max() <= 1:
                values[factor.corr_site] = (1 - 1e-9) * values[factor.corr_site]
        return self._vector_of(values)


def singularity(prior: RegressionPrior, mode: Parameters) -> str:
    """In words, how the effects' covariance is singular; empty if it is not."""
    faults = []
    for factor in prior.factors:
        sd = mode[factor.sd_site]
        if not sd.all():
            faults.append(f"{factor.sd_site} is 0" if len(sd) == 1 else f"{factor.sd_site} has a 0")
        if factor.pairs:
            matrix, (rows, columns) = np.eye(factor.width), np.transpose(factor.pairs)
            matrix[columns, rows] = mode[factor.corr_site]
            if np.abs(mode[factor.corr_site]).max() == 1:
                faults.append(f"{factor.corr_site} has a correlation of -1 or 1")
            elif np.linalg.eigvalsh(matrix)[0] < 1e-12:
                faults.append(f"{factor.corr_site} makes one term a combination of the others")
    if not faults:
        return ""
    return (
        f"This is a singular fit: at the mode, {' and '.join(faults)}. That is common with few "
        "levels, and does not show that the true value is there. Use sample(), which averages "
        "over the others."
    )
