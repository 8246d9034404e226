"""`Posterior.log_density`, quick enough for a sampler that a student writes by hand."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np

from bayeslin._common import Array, Numeric, Parameters, listing
from bayeslin.core.problem import Problem
from bayeslin.core.programs import log_terms
from bayeslin.core.runtime import compiled, float64
from bayeslin.core.traced import Traced, traced
from bayeslin.errors import DataError

# Kept beside each problem and not in it, since compiled code cannot be pickled or copied.
_READY: "WeakKeyDictionary[Problem, _LogDensity]" = WeakKeyDictionary()


@float64
def log_density(problem: Problem, values: Any) -> Any:
    if isinstance(values, Mapping) and values.keys().isdisjoint(problem.discrete_values):
        problem = problem.without_discrete()
    if problem not in _READY:
        _READY[problem] = _LogDensity(problem)
    return _READY[problem](values)


class _LogDensity:
    """The program is traced and compiled once, and then only called."""

    def __init__(self, problem: Problem) -> None:
        self.sites = problem.latent(problem.sites)
        self.ignored = (problem.sites.keys() | problem.derived_sites.keys()) - self.sites.keys()
        discrete = list(problem.discrete_values)  # the quick program would sum these out
        program = problem.program(problem.rows) if discrete else problem.quick_program()

        def log_joint(values: Parameters) -> Numeric:
            whole = {name: values[name].astype(int) for name in discrete}
            by_site = list(log_terms(program, values | whole).values())
            by_site += [jnp.where(whole[name] == values[name], 0.0, -jnp.inf) for name in discrete]
            terms = jnp.array([jnp.sum(term) for term in by_site])
            # Past a site that is impossible, the others mean nothing.
            return jnp.where(jnp.any(terms == -jnp.inf), -jnp.inf, terms.sum())

        self.example = {name: np.zeros(site.shape) for name, site in self.sites.items()}
        self.traced = traced(log_joint, self.example)

    @cached_property
    def _at_one_point(self) -> Callable[..., Any]:
        return compiled(Traced.within_jax, (), self.traced, self.example)

    def __call__(self, values: Any) -> Any:
        points, shape = self._checked(values)
        if not shape:
            return float(self._at_one_point(self.traced, points))
        rows = {name: points[name].reshape(-1, *site.shape) for name, site in self.sites.items()}
        if not np.prod(shape):
            return np.empty(shape)
        return self.traced.compiled_at_each(rows).reshape(shape)

    def _checked(self, values: Any) -> tuple[Parameters, tuple[int, ...]]:
        """Each site's values, and the axes that come before its own: those of the points."""
        if not isinstance(values, Mapping) or not self.sites.keys() <= values.keys():
            raise DataError(
                f"log_density() needs a dict with a value for each of {listing(self.sites)}."
            )
        if unknown := values.keys() - self.sites.keys() - self.ignored:
            raise DataError(
                f"The model has no parameter {listing(unknown)}. Use one of {listing(self.sites)}."
            )
        arrays = {name: self._numbers(name, values[name]) for name in self.sites}
        leading = {
            name: array.shape[: array.ndim - len(self.sites[name].shape)]
            for name, array in arrays.items()
        }
        if not any(leading.values()):
            return arrays, ()
        try:
            shape = np.broadcast_shapes(*leading.values())
        except ValueError:
            raise DataError(
                f"The parameters are given at different numbers of points: {leading}. Give each "
                "the same number, or one value for all."
            ) from None
        return {
            name: np.broadcast_to(array, shape + self.sites[name].shape)
            for name, array in arrays.items()
        }, shape

    def _numbers(self, name: str, value: Any) -> Array:
        shape = self.sites[name].shape
        try:
            array = np.asarray(value, dtype=float)
            if array.shape != shape:
                array = np.broadcast_to(
                    array, array.shape[: max(array.ndim - len(shape), 0)] + shape
                )
        except (TypeError, ValueError):
            raise DataError(
                f"{name}={value!r} does not fit. Give numbers of shape {shape}, with any axes over "
                "points before that."
            ) from None
        if not np.isfinite(array).all():
            raise DataError(f"{name}={value!r} is not finite. Give finite numbers.")
        return array
