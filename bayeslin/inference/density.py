"""A program's log density as a function of one vector of real numbers, by tracing and autodiff.

Each site is mapped to the whole real line as NumPyro maps it: a positive one by its logarithm, a
bounded one by its logit, and so on. With x = t(u), the density of u is

    p(u) = p(x) |dt / du|.

NUTS and Laplace's approximation work with that. The MAP is the mode of p(x), so it drops the
Jacobian |dt / du|.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logit
from numpyro import handlers
from numpyro.distributions import biject_to, transforms
from numpyro.infer.util import constrain_fn, log_density, unconstrain_fn

from bayeslin._common import Array, Numeric, Parameters, listing
from bayeslin.core.problem import Problem
from bayeslin.core.programs import outside_support, row_of, site_log_densities
from bayeslin.core.sites import Message, Program, innermost, inspect_sites, role
from bayeslin.core.traced import Traced, at_each, traced
from bayeslin.errors import DataError
from bayeslin.inference.autodiff import Derivatives
from bayeslin.inference.climbing import Energy
from bayeslin.inference.mode_search import Terrain, find_modes
from bayeslin.inference.modes import Modes

TRIES = 100  # starting points for each one wanted, as in Stan
SIMPLE_QUANTILES = (
    dist.Normal,
    dist.Cauchy,
    dist.Laplace,
    dist.Exponential,
    dist.HalfNormal,
    dist.HalfCauchy,
    dist.LogNormal,
    dist.LogUniform,
    dist.Uniform,
)
WITH_JACOBIAN, WITHOUT_JACOBIAN = np.float64(1), np.float64(0)


def onto_support(message: Message) -> transforms.Transform:
    return biject_to(message["fn"].support)


def log_density_of_parts(
    program: Program,
    parts: dict[str, Numeric],
    jacobian: Numeric,
    to_site: Callable[[Message], transforms.Transform] = onto_support,
) -> tuple[Numeric, dict[str, Message]]:
    """At each site's unconstrained coordinates, with `jacobian` times the log Jacobian.

    The program's messages come too.
    """

    def constrained(message: Message) -> Numeric:
        if message["type"] != "sample" or message["name"] not in parts:
            return None
        return to_site(message)(parts[message["name"]])

    placed = handlers.substitute(program, substitute_fn=constrained)
    log_joint, messages = log_density(placed, (), {}, {})
    # The Jacobian is added out here, where no handler of the user's can rename or scale it.
    log_jacobian = 0.0
    for name, part in parts.items():
        message = messages[name]
        log_jacobian += jnp.sum(to_site(message).log_abs_det_jacobian(part, message["value"]))
    return log_joint + jacobian * log_jacobian, messages


class Density:
    is_standardised = False  # whether its coordinates are already all but independent
    may_have_kinks = True  # whether its program must be read for Laplace priors

    def __init__(self, program: Program) -> None:
        self.program = program
        self._read_program()

    def _read_program(self) -> None:
        self._lay_out(inspect_sites(self.program, _layout))

    def _lay_out(self, layout: dict[str, tuple[tuple[int, ...], bool]]) -> None:
        self.shapes = {name: shape for name, (shape, _) in layout.items()}
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        self.size = sum(sizes)
        self.site_of = np.repeat(list(layout), sizes)  # for each coordinate
        self.is_constrained = np.repeat([mapped for _, mapped in layout.values()], sizes)
        self._places = dict(zip(layout, np.split(np.arange(self.size), np.cumsum(sizes)[:-1])))

    @classmethod
    def of(cls, problem: Problem) -> "Density":
        """The problem's last one, with its traces, unless the program has changed since."""
        now, before = cls(problem.quick_program()), vars(problem).get("_density_before")
        # A trace that has no derivatives in it is quick, and shows any change.
        energy = now.plain_energy
        if before is not None and before.plain_energy.is_same(energy):
            return before
        vars(problem)["_density_before"] = now
        return now

    def __reduce__(self) -> tuple[Any, ...]:
        return Density, (self.program,)  # compiled code cannot be pickled

    def at(self, site: str) -> Array:
        """The coordinates of a site."""
        return self._places.get(site, np.arange(0)).copy()

    def split(self, vector: Numeric) -> dict[str, Numeric]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), jnp.split(vector, ends[:-1]))
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def join(self, parts: dict[str, Numeric]) -> Numeric:
        return jnp.concatenate([jnp.ravel(parts[name]) for name in self.shapes])

    def energy(self, vector: Numeric, jacobian: Numeric) -> Numeric:
        """Minus the log density. `jacobian` is 1 or 0, so that one compilation serves for both."""
        return -log_density_of_parts(self.program, self.split(vector), jacobian)[0]

    @cached_property
    def plain_energy(self) -> Traced:
        return traced(lambda at: self.energy(at, WITH_JACOBIAN), np.zeros(self.size))

    @cached_property
    def derivatives(self) -> Derivatives:
        return Derivatives(self.energy, self.size, WITH_JACOBIAN)

    @cached_property
    def value_and_gradient(self) -> Traced:
        """Of `energy`."""
        return traced(jax.value_and_grad(self.energy), np.zeros(self.size), WITH_JACOBIAN)

    @cached_property
    def _constrain(self) -> Traced:
        def constrain(vector: Numeric) -> list[Numeric]:
            values = constrain_fn(self.program, (), {}, self.split(vector))
            return [values[name] for name in self.shapes]

        return traced(constrain, np.zeros(self.size))

    def parameters(self, vectors: Array) -> Parameters:
        """Rows of vectors as the program's sites."""
        return dict(zip(self.shapes, self._constrain.at_each(vectors)))

    def _vector(self, values: Parameters) -> Numeric:
        return self.join(unconstrain_fn(self.program, (), {}, values))

    def vectors(self, points: Parameters) -> Array:
        """The inverse of `parameters`."""
        return at_each(self._vector, {name: points[name] for name in self.shapes})

    def outside_support(self, values: Parameters) -> str | None:
        """The first site that its prior rules out, if its coordinates would not show that."""
        return outside_support(self.program, values)

    def vectors_near(self, guesses: list[Parameters]) -> Array:
        """A site that a guess leaves out, or that its prior rules out, has the coordinate 0."""
        at_zero = row_of(self.parameters(np.zeros((1, self.size))), 0)
        points = {
            name: np.array([guess.get(name, at_zero[name]) for guess in guesses], dtype=float)
            for name in at_zero
        }
        vectors = self.vectors(points)
        return np.where(np.isfinite(vectors), vectors, 0.0)

    def scores(self, points: Parameters) -> tuple[Array, Array]:
        """Each point as a vector, and the gradient of that vector's log density."""

        def score(values: Parameters) -> tuple[Numeric, Numeric]:
            vector = self._vector(values)
            return vector, -jax.grad(self.energy)(vector, WITH_JACOBIAN)

        return at_each(score, {name: points[name] for name in self.shapes}, batch=256)

    # Where to start.

    @cached_property
    def modes(self) -> Modes:
        """Those of the vector's density. Nothing is known of a program's, so they are sought."""
        # A parameter that stands alone, such as a frequency, is the likeliest to have other modes.
        sizes = [math.prod(self.shapes[site]) for site in self.site_of]
        terrain = Terrain(
            self.at_quantiles, np.argsort(sizes, kind="stable"), self.value_and_gradient.work
        )
        return find_modes(
            self._energy(),
            self.parameters,
            self.is_constrained,
            [self.near_zero],
            terrain=terrain,
        )

    def _energy(self) -> Energy:
        """For the search, which calls it thousands of times."""
        energy = self.value_and_gradient.bound(np.zeros(self.size), WITH_JACOBIAN)
        return lambda vector: energy(vector, WITH_JACOBIAN)

    @property
    def near_zero(self) -> Array:
        """At 0 itself some of NumPyro's gradients are wrong."""
        return 1e-8 * np.random.default_rng(0).standard_normal(self.size)

    def near_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Vectors that are spread roughly as the prior is."""
        return self.at_quantiles(rng.uniform(0.02, 0.98, (count, self.size)))

    def at_quantiles(self, shares: Array) -> Array:
        """Vectors at roughly these quantiles of each coordinate's prior.

        True draws would take seconds to compile. So a site takes quantiles of its prior if they
        have a simple formula, and is otherwise placed around the prior's mean.
        """
        return self._place.at_each(shares, batch=64)

    @cached_property
    def _place(self) -> Traced:
        def place(shares: Numeric) -> Numeric:
            values = constrain_fn(self.program, (), {}, self.split(0 * shares))
            messages = handlers.trace(handlers.substitute(self.program, values)).get_trace()
            return self.join(
                {name: _placed(messages[name], part) for name, part in self.split(shares).items()}
            )

        return traced(place, np.zeros(self.size))

    def is_finite(self, vector: Array) -> bool:
        value, gradient = self.value_and_gradient(vector, WITH_JACOBIAN)
        return bool(np.isfinite(value) and np.isfinite(gradient).all())

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        """Points between -2 and 2 with a finite density and gradient; failing that, any others."""
        proposals = (
            lambda: rng.uniform(-2, 2, (TRIES * count, self.size)),
            lambda: self.near_prior(TRIES * count, rng),
            lambda: rng.uniform(-1, 1, (TRIES, self.size)) * np.geomspace(1, 1e-10, TRIES)[:, None],
        )
        found: list[Array] = []
        for propose in proposals:
            for vector in filter(self.is_finite, propose()):
                found.append(vector)
                if len(found) == count:
                    return np.array(found)
        if not found:
            raise self._nowhere_finite(rng.uniform(-2, 2, (TRIES, self.size)))
        return np.resize(found, (count, self.size))

    def _nowhere_finite(self, vectors: Array) -> DataError:
        points = self.parameters(vectors)
        densities = site_log_densities(self.program, points)
        failures = {name: np.mean(~np.isfinite(values)) for name, values in densities.items()}
        if worst := max(failures.values()):
            sites = [name for name, share in failures.items() if share == worst]
            value = densities[sites[0]][~np.isfinite(densities[sites[0]])][0]
            fault = f"The log density of {listing(sites)} is {value}"
        else:
            gradient = self.value_and_gradient(vectors[0], WITH_JACOBIAN)[1]
            sites = list(dict.fromkeys(self.site_of[~np.isfinite(gradient)]))
            fault = f"The gradient of the log density in {listing(sites)} is not finite"
        return DataError(
            f"{fault} at every starting point that was tried. Look for NaN in the data, a scale or "
            "rate that is not positive, the logarithm or square root of 0 or less, or an "
            "observation that the parameters rule out."
        )


def _placed(message: Message, shares: Numeric) -> Numeric:
    """A site's coordinates, from numbers between 0 and 1."""
    prior, to_site = innermost(message["fn"]), biject_to(message["fn"].support)
    if isinstance(prior, SIMPLE_QUANTILES):
        return to_site.inv(prior.icdf(shares))
    if isinstance(prior, dist.StudentT):
        return prior.loc + prior.scale * logit(shares)
    try:
        with np.errstate(all="ignore"):  # a prior need not have a mean
            centre = to_site.inv(jnp.broadcast_to(prior.mean, jnp.shape(message["value"])))
    except NotImplementedError:  # it is flat, or NumPyro has no formula for its mean
        centre = 0.0
    return jnp.where(jnp.isfinite(centre), centre, 0.0) + logit(shares)


def _layout(messages: dict[str, Message]) -> dict[str, tuple[tuple[int, ...], bool]]:
    """For each latent site, the shape of its coordinates, and whether a map constrains them."""
    layout: dict[str, Any] = {}
    for name, message in messages.items():
        if role(message) == "latent":
            transform = core = biject_to(message["fn"].support)
            while isinstance(core, transforms.IndependentTransform):
                core = core.base_transform
            shape = transform.inverse_shape(jnp.shape(message["value"]))
            layout[name] = shape, not isinstance(core, transforms.IdentityTransform)
    return layout
