"""A user's program that has discrete unknowns. The methods get it with those summed out."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import log_density

from bayeslin._common import Array, Numeric, Parameters, listing
from bayeslin._limits import blocks
from bayeslin.core.problem import Problem
from bayeslin.core.programs import at_points, point_count, row_of
from bayeslin.core.sites import Program, Site
from bayeslin.core.solution import Exact
from bayeslin.core.solver import Solver
from bayeslin.core.traced import at_each, traced
from bayeslin.errors import DataError, ImproperPosteriorError
from bayeslin.models.program import handlers, scoring
from bayeslin.models.program.arguments import Arguments
from bayeslin.models.program.discrete.by_row import RowTerms
from bayeslin.models.program.discrete.solution import ApproximationWithDiscrete, ExactWithDiscrete
from bayeslin.models.program.discrete.summing import Summing
from bayeslin.models.program.discrete.supports import spread_over
from bayeslin.models.program.experiments import POINTS
from bayeslin.models.program.indices import require_values_in_range
from bayeslin.models.program.problem import ProgramProblem, ProgramSolver

NEGLIGIBLE = 1e-16  # the weight of a node


class DiscreteSolver(ProgramSolver):
    def require_solvable(self) -> None:
        super().require_solvable()
        if not self.problem.summing.points:
            kind = "continuous unknown" if self.problem.sites else "unknown"
            raise ImproperPosteriorError(f"The program has no {kind} for this method. Use exact().")


@dataclass(frozen=True, eq=False)
class DiscreteProblem(ProgramProblem):
    summing: Summing = None  # type: ignore[assignment]

    @classmethod
    def of(cls, problem: ProgramProblem) -> Self:
        function, rows, outline = problem.function, problem.rows, problem.outline
        whole = handlers.conditioned(function, rows)  # so that it serves with any rows left out
        summing = Summing.of(whole, outline.latent, outline.row_sites)
        highest = row_of(spread_over(summing.possible, summing.sites, 2), 1)
        require_values_in_range(function, rows, highest)
        return cls(function, rows, outline, problem.site, None, summing)

    def on_rows(self, rows: Arguments) -> Self:
        problem = super().on_rows(rows)
        return problem if self._is_training(rows) else self.of(problem)

    def _is_training(self, rows: Arguments) -> bool:
        """Whether these have the training rows' data, though they may choose only some of it."""
        same = rows.values is self.rows.values and rows.observations is self.rows.observations
        return same and rows.unfitted is None

    # What the methods see.

    @property
    def discrete_values(self) -> dict[str, Array]:
        return self.summing.possible

    def quick_program(self) -> Program:
        return partial(self.summing.summed, self.program(self.rows))

    @property
    def mode_is_joint(self) -> bool:  # type: ignore[override]
        """Whether the MAP is the mode of `quick_program`, which it is unless that has no site."""
        return bool(self.summing.points)

    def checked_program(self) -> Program:
        return self.quick_program()

    def without_discrete(self) -> Any:
        return self._continuous_part

    @cached_property
    def _continuous_part(self) -> "ContinuousPart":
        return ContinuousPart(self)

    def with_discrete(self, solution: Any) -> Any:
        if solution is None:
            self.log_sum()
            return ExactWithDiscrete(self, None)
        kind = ExactWithDiscrete if isinstance(solution, Exact) else ApproximationWithDiscrete
        return kind(self, solution, converged=solution.converged)

    @property
    def solver(self) -> Solver:
        return DiscreteSolver(self)

    def _some_points(self) -> Parameters:
        return self.summing.points | spread_over(self.discrete_values, self.sites, POINTS)

    def latent(self, values: dict[str, Any]) -> dict[str, Any]:
        """A fit holds floats, and the function may use a discrete value as an index."""
        found = super().latent(values)
        for name in found.keys() & self.discrete_values.keys():
            if isinstance(found[name], np.ndarray) and np.all(found[name] == np.round(found[name])):
                found[name] = found[name].astype(int)
        return found

    # The discrete unknowns, given the continuous.

    def completed(self, latent: Parameters) -> Parameters:
        """The draw is seeded by the other values, which are themselves random."""
        seed = [zlib.crc32(np.asarray(values).tobytes()) for values in latent.values()]
        return self._completed(latent, np.random.default_rng(seed))

    def completed_mode(self, latent: Parameters) -> Parameters:
        return self._completed(latent, None)

    def _completed(self, latent: Parameters, rng: np.random.Generator | None) -> Parameters:
        if self.discrete_values.keys() <= latent.keys():
            return latent
        first = next(iter(self.summing.points))
        leading = np.shape(latent[first])[: np.ndim(latent[first]) - len(self.sites[first].shape)]
        count = math.prod(leading)
        rows = {
            name: np.reshape(latent[name], (count, *self.sites[name].shape))
            for name in self.summing.points
        }
        found = self.with_discrete_values(rows, count, rng)
        return {
            name: found[name].reshape(leading + site.shape) for name, site in self.sites.items()
        }

    def with_discrete_values(
        self, points: Parameters, count: int, rng: np.random.Generator | None
    ) -> Parameters:
        """Rows of the continuous sites, with a draw of the discrete or else their likeliest."""
        summing, program = self.summing, self.program(self.rows)

        def one(
            point: Parameters, uniforms: list[Numeric] | None, _: Numeric
        ) -> dict[str, Numeric]:
            return summing.values(
                summing.elimination.drawn(summing.table(program, point), uniforms)
            )

        uniforms = rng and [rng.random((count, len(one.entries))) for one in summing.variables]
        found = at_each(one, points, uniforms, np.zeros(count), batch=256 if rng else 8)
        return points | {name: values.astype(float) for name, values in found.items()}

    def discrete_probabilities(self, points: Parameters, weights: Array) -> Parameters:
        """For each discrete site, its shape x its values: the average over the points."""
        summing, program = self.summing, self.program(self.rows)

        def one(point: Parameters, weight: Numeric) -> dict[str, Numeric]:
            found = summing.by_site(
                summing.elimination.probabilities(summing.table(program, point))
            )
            return {name: weight * masses for name, masses in found.items()}

        kept = np.flatnonzero(weights > NEGLIGIBLE)
        at_points, totals = traced(one, row_of(points, 0), 1.0), dict.fromkeys(summing.sites, 0.0)
        size = sum(len(one.entries) * len(one.values) for one in summing.variables)
        for some in blocks(len(kept), size):
            rows, batch = kept[some], 256 if points else 1
            for name, masses in at_points.at_each(
                row_of(points, rows), weights[rows], batch=batch
            ).items():
                totals[name] = totals[name] + masses.sum(axis=0)
        return {
            name: total / np.sum(total, axis=-1, keepdims=True) for name, total in totals.items()
        }

    def log_sum(self) -> float:
        """The evidence of a program that has no continuous unknown."""
        program = self.quick_program()
        found = float(traced(lambda: log_density(program, (), {}, {})[0])())
        if found == -np.inf and self.sites:
            raise DataError(
                f"No value of {listing(self.sites)} could have given the data. Widen the prior."
            )
        return found

    def joint_values(self) -> tuple[Parameters, Array] | None:
        """With no continuous unknown: every joint value and its probability, if they are few."""
        summing, program = self.summing, self.program(self.rows)
        if not summing.variables or not all(one.is_shared for one in summing.variables):
            return None

        def every_run() -> tuple[dict[str, Numeric], Numeric]:
            weights = jax.nn.softmax(summing.table(program, {}).sum(axis=0).ravel())
            choices = jax.vmap(summing.elimination.choices)(jnp.arange(len(weights)))
            return jax.vmap(summing.values)(choices), weights

        values, weights = traced(every_run)()
        kept = weights > NEGLIGIBLE
        return {name: 1.0 * rows[kept] for name, rows in values.items()}, weights[kept]

    # Scores.

    @cached_property
    def _row_terms(self) -> RowTerms | None:
        return RowTerms.of(self.summing, self.row_sites, self.outline.count)

    @property
    def can_sum_by_row(self) -> bool:
        return self._row_terms is not None

    def log_likelihood(self, points: Parameters, rows: Arguments) -> Array:
        """For a training row, log p(y_i | the continuous sites, the other rows that were fitted).

        A draw of a row's own class leans on that row's y, so it cannot stand for a fit without it.
        """
        if self._row_terms is None or not self._is_training(rows):
            return super().log_likelihood(points, rows)
        program, row_terms = handlers.conditioned(self.function, rows), self._row_terms
        own = scoring.weights(self, replace(rows, weights=None))
        shares = self._shares(self.rows)
        fitted = own if shares is None else own * shares

        def by_row(point: Parameters) -> Numeric:
            table = self.summing.table(program, point)
            return self.select(rows, row_terms.given_the_others(table, own, fitted))

        continuous = {name: points[name] for name in self.summing.points}
        terms = at_points(by_row, continuous).repeat(1 if continuous else point_count(points), 0)
        return terms if rows.counted_once else terms * self.split_weights(rows)[1]

    def pointwise_by_site(self, points: Parameters) -> tuple[Parameters, dict[str, Site]]:
        terms, sites = super().pointwise_by_site(points)
        if list(terms) == self.row_sites and len(terms) == 1 and self.can_sum_by_row:
            (name,), by_row = terms, self.log_likelihood(points, self.rows)
            return {name: by_row}, {name: Site(dict(list(sites[name].axes.items())[:1]))}
        return terms, sites


@dataclass(frozen=True, eq=False)
class ContinuousPart(Problem):
    """The same posterior, of the continuous unknowns alone."""

    whole: DiscreteProblem

    @property
    def rows(self) -> Arguments:  # type: ignore[override]
        return self.whole.rows

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.whole.count

    @property
    def survey(self) -> Any:  # type: ignore[override]
        latent = {name: site for name, site in self.whole.sites.items() if not site.discrete}
        return self.whole.survey._replace(latent=latent)

    def program(self, rows: Any, observed: bool = True) -> Program:
        return self.whole.quick_program()

    @property
    def solver(self) -> Solver:
        return self.whole.solver

    def split_weights(self, rows: Arguments) -> tuple[Arguments, Array]:
        return self.whole.split_weights(rows)

    def log_likelihood(self, points: Parameters, rows: Arguments) -> Array:
        return self.whole.log_likelihood(points, rows)
