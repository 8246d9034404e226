"""The search for a program's mode, from the program alone."""

from collections.abc import Iterable

import numpy as np
import numpyro.distributions as dist
from jax import numpy as jnp

from bayeslin._common import EPSILON, Array, Numeric, Parameters, listing
from bayeslin.core.objective import Objective, Path
from bayeslin.core.programs import one_row, row_of, run_forwards
from bayeslin.core.sites import Message, innermost, inspect_sites, role
from bayeslin.errors import DataError, ImproperPosteriorError
from bayeslin.inference.autodiff import Derivatives, OnceDifferentiable
from bayeslin.inference.climbing import LOST
from bayeslin.inference.density import WITH_JACOBIAN, WITHOUT_JACOBIAN, Density
from bayeslin.inference.kinks import lowest_point
from bayeslin.inference.maximum import judged
from bayeslin.inference.optimizers import Curvature

LONGEST_STEP = 3.0  # in logits or logarithms
MOST_NEWTON = 300  # coordinates, beyond which a Hessian costs more than it saves
PROBES = 16  # random directions from which the size of the Hessian's rows is estimated
MANY_STARTS, FEW_STARTS = 8, 2


class _FiniteDifferences(Derivatives):
    """For a program that JAX can differentiate only once, such as one that solves an ODE."""

    def __init__(self, density: Density, jacobian: Numeric) -> None:
        self.size, self.arguments, self._density = density.size, (jacobian,), density

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        value, gradient = self._density.value_and_gradient(vector, *self.arguments)
        return float(value), gradient

    def times_hessian(self, vector: Array, direction: Array) -> Array:
        spacing = 1e-5 * (1 + np.abs(vector * direction).max())
        up, down = (self.value_and_gradient(vector + h * direction)[1] for h in (spacing, -spacing))
        return (up - down) / (2 * spacing)


class ProgramObjective(Objective):
    """A site with a Laplace prior has a kink at its centre, where the mode may lie exactly."""

    def __init__(
        self, density: Density, jacobian: bool = False, starts: Array | None = None
    ) -> None:
        """`starts` are a model's own guesses, which take the place of random ones."""
        self.density, self.size = density, density.size
        weight = WITH_JACOBIAN if jacobian else WITHOUT_JACOBIAN
        try:
            self.derivatives = density.derivatives.given(weight)
        except OnceDifferentiable:
            self.derivatives = _FiniteDifferences(density, weight)
        self.starts = self._usable(() if starts is None else starts) or self._starts()
        self._latest_hessian = np.empty(0), np.empty(0)  # where it was taken, and its value
        self.kinks = _kinks(density, self.starts[0])  # NaN for a coordinate that has none
        self.prefers_lbfgs = self.size > MOST_NEWTON and bool(np.isnan(self.kinks).all())

    def _starts(self) -> list[Array]:
        """Near 0, and the highest modes that the search found.

        A few more, from the prior and between -2 and 2, show if the density has no upper bound.
        """
        rng, density = np.random.default_rng(0), self.density
        count = FEW_STARTS if self.size > MOST_NEWTON else MANY_STARTS
        modes = sorted(density.modes.found, key=lambda mode: -mode.height)[:count]
        tops = [mode.gaussian.centre for mode in modes]
        from_prior = density.near_prior(count // 2, rng)
        spread = rng.uniform(-2, 2, (count // 2 - 1, self.size))
        finite = self._usable([density.near_zero, *tops, *from_prior, *spread])
        return finite or list(density.starts(count, rng))

    def _usable(self, vectors: Iterable[Array]) -> list[Array]:
        return [
            vector
            for vector in vectors
            if np.isfinite(np.append(*self.derivatives.value_and_gradient(vector))).all()
        ]

    def _slopes(self, vector: Array) -> tuple[Array, Array]:
        """The gradient just to the left of every kink that the vector is at, and to the right."""
        nudge = (vector == self.kinks) * np.maximum(np.spacing(np.abs(vector)), 1e-150)
        left, right = (self.derivatives.value_and_gradient(vector + h)[1] for h in (-nudge, nudge))
        return left, right

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        """At a kink the gradient is that of the downhill side, or 0 if both sides go up."""
        value, gradient = self.derivatives.value_and_gradient(vector)
        at_kink = vector == self.kinks
        if not at_kink.any():
            return value, gradient
        left, right = self._slopes(vector)
        return value, np.where(at_kink, np.minimum(right, 0) + np.maximum(left, 0), gradient)

    def held(self, vector: Array) -> Array:
        """Which coordinates rest at a kink."""
        at_kink = vector == self.kinks
        return at_kink & (self.value_and_gradient(vector)[1] == 0) if at_kink.any() else at_kink

    def _smooth_hessian(self, vector: Array) -> Array:
        if not np.array_equal(vector, self._latest_hessian[0]):
            hessian = _finite(self.derivatives.hessian(vector))
            self._latest_hessian = vector.copy(), (hessian + hessian.T) / 2
        return self._latest_hessian[1]

    def hessian(self, vector: Array) -> Array:
        free = ~self.held(vector)
        return self._smooth_hessian(vector) * np.outer(free, free) + np.diag(~free)

    def curvature(self, vector: Array) -> Curvature:
        """For Laplace's approximation."""
        self.require_smooth(vector)
        return Curvature(self.hessian(vector))

    def require_smooth(self, vector: Array) -> None:
        if (held := self.held(vector)).any():
            raise ImproperPosteriorError(
                f"The mode of {listing(dict.fromkeys(self.density.site_of[held]))} is at a kink of "
                "its prior, where there is no curvature for a Gaussian to match. Use sample()."
            )

    def step_past_kinks(self, vector: Array) -> Array | None:
        has_kink = ~np.isnan(self.kinks)
        if not has_kink.any():
            return None
        # A Laplace prior adds rate |x - centre|, so the slope jumps by twice the rate there.
        left, right = self._slopes(np.where(has_kink, self.kinks, vector))
        rates = np.where(has_kink, np.nan_to_num(right - left) / 2, 0.0)
        now = np.where(has_kink, vector - self.kinks, 0.0)
        smooth = np.mean(self._slopes(vector), axis=0) - rates * np.sign(now)
        return lowest_point(self._smooth_hessian(vector), smooth, rates, now) - now

    def rough_hessian(self, vector: Array) -> Array:
        """The length of each row of the Hessian, from its products with random signs."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, self.size))
        products = np.array([self.derivatives.times_hessian(vector, one) for one in signs])
        return np.maximum(np.sqrt(np.mean(_finite(products) ** 2, axis=0)), 1e-30)

    def shortened(self, step: Array) -> Array:
        longest = np.abs(step[self.density.is_constrained]).max(initial=0)
        return step / max(1.0, longest / LONGEST_STEP)

    def is_lost(self, vector: Array) -> bool:
        return bool(np.any(np.abs(vector[self.density.is_constrained]) > LOST))

    def moved(self, vector: Array, step: Array) -> Array:
        """A coordinate that ends within rounding of its kink is put exactly there."""
        near = np.abs(vector + step - self.kinks) <= 4 * EPSILON * (np.abs(vector) + np.abs(step))
        return np.where(near, self.kinks, vector + step)

    def parameters(self, vectors: Array) -> Parameters:
        return self.density.parameters(vectors)

    def vector(self, parameters: Parameters) -> Array:
        values = row_of(self.parameters(self.starts[0][None]), 0) | parameters
        return self._vector_of(values)

    def _vector_of(self, values: Parameters) -> Array:
        vector = self.density.vectors(one_row(values))[0]
        bad = self.density.outside_support(values)
        if bad or not np.isfinite(vector).all():
            site = bad or self.density.site_of[~np.isfinite(vector)][0]
            raise DataError(
                f"start has {site}={values[site]}, which is not inside the range of {site}. Give "
                "a value that its prior allows, away from any bound."
            )
        return vector

    def best_of(self, paths: list[Path]) -> Path:
        return judged(self, self.density, paths)


def _finite(curvatures: Array) -> Array:
    """Deep in a funnel they overflow."""
    return np.clip(np.nan_to_num(curvatures), -1e150, 1e150)


def _kinks(density: Density, vector: Array) -> Array:
    """The centre of each Laplace prior, unless it moves with the other parameters."""

    def centre_of(message: Message) -> Numeric:
        """A distribution with a prior for each entry lists its own."""
        prior = innermost(message["fn"]) if role(message) == "latent" else None
        return prior.loc if isinstance(prior, dist.Laplace) else getattr(prior, "kinks", None)

    def has_kink(message: Message) -> bool:
        return centre_of(message) is not None

    def centres(messages: dict[str, Message]) -> Numeric:
        parts = {}
        for name, shape in density.shapes.items():
            centre = centre_of(messages[name]) if has_kink(messages[name]) else np.nan
            parts[name] = jnp.broadcast_to(centre, shape)
        return density.join(parts)

    def has_any(messages: dict[str, Message]) -> bool:
        return any(map(has_kink, messages.values()))

    if not (density.may_have_kinks and inspect_sites(density.program, has_any)):
        return np.full(density.size, np.nan)
    points = density.parameters(np.array([vector, vector + 0.1]))
    here, elsewhere = run_forwards(density.program, points, 2, 0, centres)
    return np.where(here == elsewhere, here, np.nan)
