"""A program's log joint density and its gradient, traced once for all that the search asks of it.

A point is one row of numbers: the continuous sites' coordinates as `Density` lays them out, then
the values of the discrete sites, and last a setting that says how much of the data counts.
"""

import itertools
import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.primitives import Messenger

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.core.problem import Problem
from bayeslin.core.sites import Message, Program
from bayeslin.core.traced import Traced, traced
from bayeslin.inference.density import WITH_JACOBIAN, Density, log_density_of_parts

ALL_DATA, NO_DATA = -1.0, -2.0  # the settings
SHARING = 32  # how many probes share the factorisation of a matrix


class Evaluated(NamedTuple):
    log_density: Array  # with the Jacobian; -inf where the program gives NaN
    gradient: Array  # in the continuous coordinates
    values: Parameters  # of the continuous sites


class LogJoint:
    def __init__(self, problem: Problem, kept: Array | None = None) -> None:
        """To leave rows out, give `kept`: a setting then names a row, and that share counts."""
        self.problem, self.kept = problem, kept
        self.discrete = {name: problem.sites[name].shape for name in problem.discrete_values}
        self.density = Density.of(problem)
        self.shapes = self.density.shapes | self.discrete
        self._ends = ends = np.cumsum([0, *map(math.prod, self.shapes.values())])
        self.columns = {
            name: np.arange(*pair) for name, pair in zip(self.shapes, itertools.pairwise(ends))
        }
        self.width = int(ends[-1]) + 1

    @cached_property
    def joint_values(self) -> Array:
        """A row for each combination of the discrete sites' values."""
        possible = self.problem.discrete_values
        entries = [possible[name] for name in possible for _ in self.columns[name]]
        return np.array(list(itertools.product(*entries)), dtype=float)

    def columns_of(self, names: list[str]) -> Array:
        return np.concatenate([np.arange(0), *(self.columns[name] for name in names)])

    def with_each_discrete(self, vectors: Array) -> Array:
        """The points of each vector with each of the discrete sites' joint values, in turn."""
        table, count = self.joint_values, len(vectors) * len(self.joint_values)
        parts = np.repeat(vectors, len(table), axis=0), np.tile(table, (len(vectors), 1))
        return np.column_stack([*parts, np.full(count, ALL_DATA)])

    def _parts(self, points: Array) -> tuple[list[Array], Array]:
        """Each site's columns, and the setting."""
        stretches = itertools.pairwise(self._ends)
        return [points[..., start:stop] for start, stop in stretches], points[..., -1]

    @cached_property
    def _traced(self) -> Traced:
        problem, count = self.problem, len(self.density.shapes)
        whole = problem.program(problem.rows)
        data = problem.survey.observed.keys() | problem.survey.factor.keys()

        def log_density(continuous: list, discrete: list, setting: Numeric) -> tuple:
            def weight(name: str) -> Numeric:
                if self.kept is None:
                    return setting != NO_DATA if name in data else None
                shares = jnp.where(np.arange(len(self.kept)) == setting, self.kept, 1.0)
                return shares if name in problem.row_sites else None

            parts = zip(self.shapes.items(), [*continuous, *discrete])
            shaped = {name: part.reshape(shape) for (name, shape), part in parts}
            chosen = {name: shaped.pop(name).astype(int) for name in self.discrete}
            program = _Weighted(handlers.substitute(whole, chosen), weight)
            total, messages = log_density_of_parts(program, shaped, WITH_JACOBIAN)
            return total, [messages[name]["value"] for name in shaped]

        def with_gradient(parts: list, setting: Numeric) -> tuple:
            both = jax.value_and_grad(log_density, has_aux=True)
            return both(parts[:count], parts[count:], setting)

        return traced(with_gradient, *self._parts(np.zeros(self.width)))

    @property
    def work(self) -> float:
        """Roughly, the arithmetic at one point."""
        return self._traced.work * (4 if self.factorises else 1)

    @property
    def factorises(self) -> bool:
        return "cholesky" in self._traced.operations

    def __call__(self, points: Array) -> Evaluated:
        (total, values), gradients = self._traced.compiled_at_each(*self._parts(points))
        by_site = dict(zip(self.density.shapes, values))
        return Evaluated(np.fmax(total, -np.inf), np.hstack(gradients), by_site)

    def at_a_few(self, points: Array) -> Evaluated:
        """Evaluate a few points, for a first look, which most often shows no conjugacy.

        So it uses the code that the other methods need, and costs `compare` no compilation. A
        single parameter is most often conjugate, and then the code here is all that is needed.
        """
        if self.discrete or self.density.size == 1:
            return self(points)
        vectors = np.ascontiguousarray(points[:, :-1])
        found = [self.density.value_and_gradient(vector, WITH_JACOBIAN) for vector in vectors]
        energies, gradients = map(np.array, zip(*found))
        return Evaluated(np.fmax(-energies, -np.inf), -gradients, self.density.parameters(vectors))

    def gradients_around(self, points: Array, names: list[str], probes: Array) -> Array:
        """Points x probes x columns: the gradient in these sites, when they take these values."""
        columns, (count, each, _) = self.columns_of(names), probes.shape
        if not self.factorises or count == 1 or each < SHARING / 4:
            moved = np.repeat(points, each, axis=0)
            moved[:, columns] = probes.reshape(count * each, -1)
            return self(moved).gradient[:, columns].reshape(probes.shape)
        groups = -(-each // SHARING)
        padded = np.pad(probes, [(0, 0), (0, groups * SHARING - each), (0, 0)])
        arguments = np.repeat(points, groups, axis=0), padded.reshape(count * groups, SHARING, -1)
        gradients = self._shared(tuple(names)).compiled_at_each(*arguments, batch=32)
        return gradients.reshape(padded.shape)[:, :each]

    @cached_property
    def _shared_traces(self) -> dict[tuple[str, ...], Traced]:
        return {}

    def _shared(self, names: tuple[str, ...]) -> Traced:
        """The gradient at a group of probes that differ in only these sites.

        JAX then does just once whatever depends on the other sites, such as a factorisation.
        """
        places = [list(self.shapes).index(name) for name in names]
        ends = np.cumsum([len(self.columns[name]) for name in names])

        def gradient(point: Numeric, probe: Numeric) -> Numeric:
            parts, setting = self._parts(point)
            for place, part in zip(places, jnp.split(probe, ends[:-1])):
                parts[place] = part
            gradients = self._traced.within_jax(parts, setting)[1]
            return jnp.concatenate([gradients[place] for place in places])

        if names not in self._shared_traces:
            examples = np.zeros(self.width), np.zeros((SHARING, ends[-1]))
            self._shared_traces[names] = traced(jax.vmap(gradient, (None, 0)), *examples)
        return self._shared_traces[names]

    def __getstate__(self) -> dict[str, object]:
        """Compiled code cannot be pickled."""
        return {name: one for name, one in vars(self).items() if "trace" not in name}


class _Weighted(Messenger):
    """Multiplies a site's log density by `weight(name)`: None, a number, or one for each row."""

    def __init__(self, program: Program, weight: Callable[[str], Numeric]) -> None:
        self.weight = weight
        super().__init__(program)

    def process_message(self, message: Message) -> None:
        if message["type"] != "sample" or (weight := self.weight(message["name"])) is None:
            return
        if jnp.ndim(weight):
            distribution = message["fn"]
            axes = jnp.ndim(message["value"]) - distribution.event_dim
            weight = weight.reshape(-1, *[1] * (max(axes, len(distribution.batch_shape)) - 1))
        message["scale"] = weight * (1.0 if message["scale"] is None else message["scale"])
