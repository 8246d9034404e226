"""The posterior of up to three parameters, by quadrature."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import special

from bayeslin._common import Array, Parameters
from bayeslin._records import record
from bayeslin.core.marginals import Tabulated
from bayeslin.core.objective import Path
from bayeslin.core.problem import Problem
from bayeslin.core.programs import one_row, row_of
from bayeslin.core.solution import Exact
from bayeslin.errors import (
    DataError,
    ImproperPosteriorError,
    NoExactSolutionError,
    collected_warnings,
)
from bayeslin.inference.density import Density
from bayeslin.inference.maximum import unbounded_limit
from bayeslin.inference.optimizers import minimise
from bayeslin.inference.peaks import find_peaks
from bayeslin.inference.piecewise import Piecewise, integrate_piecewise
from bayeslin.inference.program_integral import (
    SETTLED,
    Budget,
    integrate_program,
    moment_orders,
    require_settled,
)
from bayeslin.inference.program_objective import ProgramObjective
from bayeslin.inference.quadrature import Quadrature
from bayeslin.inference.tabulated import entry, quantiles_of, tabulate

MOST_PARAMETERS = 3
THOROUGH_WORK = 1e5  # a density that costs more than this is scanned for modes less finely
# With more than this share of its mass so far below the peak, a row that is left out is refitted.
FRINGE, FRINGE_SHARE = 18.0, 1e-4
NO_MODE = "There is no MAP: the joint density has no highest point. optimize() gives the reason."


def required_mode(mode: Parameters | None) -> Parameters:
    if mode is None:
        raise ImproperPosteriorError(NO_MODE)
    return mode


class OnNodes(Exact):
    """A posterior as the nodes and weights of a quadrature."""

    nodes: Parameters
    weights: Array

    description = "adaptive quadrature"

    def moments(self) -> tuple[Parameters, Parameters]:
        mean = {site: np.tensordot(self.weights, rows, 1) for site, rows in self.nodes.items()}
        squares = {site: (rows - mean[site]) ** 2 for site, rows in self.nodes.items()}
        return mean, {site: np.tensordot(self.weights, squares[site], 1) ** 0.5 for site in mean}

    def finite_moments(self) -> Parameters:
        return {site: moment_orders(self.weights, rows) for site, rows in self.nodes.items()}

    def weighted_points(self) -> tuple[Parameters, Array]:
        return self.nodes, self.weights

    def quantiles(self, site: str, levels: Array) -> Array:
        return quantiles_of(partial(self.marginal, site), self.nodes[site].shape[1:], levels)


@record("weighted_points_3")
@dataclass(frozen=True, eq=False)
class WeightedPoints(OnNodes):
    """What a file keeps of a quadrature."""

    nodes: Parameters
    weights: Array
    map: Parameters | None
    evidence: float
    tables: dict[str, list[Array]] | None = None  # each entry's values, stacked on its cdf

    def mode(self) -> Parameters:
        return required_mode(self.map)

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        return row_of(self.nodes, rng.choice(len(self.weights), count, p=self.weights))

    def log_evidence(self) -> float:
        return self.evidence

    def marginal(self, site: str, index: tuple[int, ...]) -> Tabulated | None:
        if self.tables is None:
            return None
        return Tabulated(
            *self.tables[site][np.ravel_multi_index(index, self.nodes[site].shape[1:])]
        )

    def quantiles(self, site: str, levels: Array) -> Array:
        return (OnNodes if self.tables else Exact).quantiles(self, site, levels)

    def portable(self) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class ByQuadrature(OnNodes):
    """A quadrature that keeps its density, and so can draw between nodes and leave rows out."""

    problem: Problem
    grid: Piecewise
    parameters: Callable[[Array], Parameters]  # from the grid's coordinates to the sites
    find_mode: Callable[[Parameters], Parameters]  # from a start
    _tables: dict[tuple, Tabulated] = field(default_factory=dict)

    @classmethod
    def on(
        cls,
        problem: Problem,
        grid: Quadrature,
        parameters: Callable[[Array], Parameters],
        find_mode: Callable[[Parameters], Parameters],
    ) -> Self:
        """The posterior on one lattice. If that has not settled, look for a second mode."""
        found = Piecewise.of(grid)
        if grid.change > SETTLED:
            found = integrate_piecewise(
                grid.log_density, find_peaks(grid.log_density, grid.nodes), None
            )
        require_settled(max(found.change, found.brink), list(problem.sites))
        return cls(problem, found, parameters, find_mode)

    @cached_property
    def nodes(self) -> Parameters:  # type: ignore[override]
        return self.parameters(self.grid.nodes)

    @property
    def weights(self) -> Array:  # type: ignore[override]
        return self.grid.weights

    @cached_property
    def _mode(self) -> Parameters | None:
        """The MAP, sought from a typical node, well off the peak, so that it checks `optimize`."""
        order = np.argsort(-self.weights)
        typical = order[np.searchsorted(np.cumsum(self.weights[order]), 0.25)]
        try:
            return self.find_mode(row_of(self.nodes, typical))
        except ImproperPosteriorError:
            return None

    def mode(self) -> Parameters:
        return required_mode(self._mode)

    def log_evidence(self) -> float:
        return self.grid.log_mass

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        return self.parameters(self.grid.draw(count, rng))

    def marginal(self, site: str, index: tuple[int, ...]) -> Tabulated:
        if (site, index) not in self._tables:
            self._tables[site, index] = tabulate(self.grid, entry(self.nodes[site], index))
        return self._tables[site, index]

    def on_problem(self, problem: Problem) -> Self:
        return replace(self, problem=problem)

    def portable(self) -> WeightedPoints:
        tables = {}
        for site, rows in self.nodes.items():
            marginals = (self.marginal(site, index) for index in np.ndindex(rows.shape[1:]))
            tables[site] = [np.array([one.values, one.cumulative]) for one in marginals]
        return WeightedPoints(self.nodes, self.weights, self._mode, self.log_evidence(), tables)

    def leave_one_out(self) -> Array:
        return left_out_by_weights(self.problem, self.nodes, self.grid.log_weights)


def left_out_by_weights(problem: Problem, nodes: Parameters, log_weights: Array) -> Array:
    """Dividing the posterior by p(y_i | the parameters) takes one unit of row i out of it."""
    scores = []
    for some in problem.row_blocks(len(log_weights)):
        rows, row_weights = problem.split_weights(problem.rows[some])
        logs = problem.log_likelihood(nodes, rows)
        terms = log_weights[:, None] - np.minimum(row_weights, 1) * logs
        total = special.logsumexp(terms, axis=0)
        fringe = np.exp(terms[log_weights < log_weights.max() - FRINGE] - total).sum(axis=0)
        score = special.logsumexp(terms + logs, axis=0) - total
        scores.append(np.where(fringe > FRINGE_SHARE, np.nan, score))
    return np.concatenate(scores)


def require_few_parameters(subject: str, count: int) -> None:
    if count > MOST_PARAMETERS:
        raise NoExactSolutionError(
            f"{subject} has no closed form, and quadrature is limited to {MOST_PARAMETERS} "
            f"parameters; this model has {count:,}. Use sample() for the posterior. If it has a "
            "mode, laplace() gives a quick approximation, and optimize() the MAP."
        )


@dataclass(frozen=True, eq=False)
class ProgramDensity:
    """What a quadrature asks of a program."""

    problem: Problem
    density: Density
    starts: Array | None = None

    def parameters(self, vectors: Array) -> Parameters:
        return self.problem.completed(self.density.parameters(vectors))

    def log_density(self, vectors: Array) -> Array:
        """Where the program gives NaN there is no density, as for a sampler."""
        return np.fmax(-self.density.plain_energy.compiled_at_each(vectors, batch=1024), -np.inf)

    def mode_from(self, near: Parameters) -> Parameters:
        """The MAP, sought from `near` and the usual starts or, if those fail, from `near` alone."""
        latent = {site: near[site] for site in self.density.shapes}
        for starts in (self.starts, self.density.vectors(one_row(latent))):
            # The search's warnings are about what a single point leaves out, and this is no point.
            with collected_warnings(), suppress(DataError):
                objective = _HighestPoint(self.density, starts=starts)
                objective.starts.insert(0, objective.vector(latent))
                path = minimise(objective)
                if path.converged or self._is_at_an_edge(path.vectors[-1]):
                    mode = row_of(self.density.parameters(path.vectors[-1:]), 0)
                    return self.problem.completed_mode(mode)
        raise ImproperPosteriorError(NO_MODE)

    def _is_at_an_edge(self, vector: Array) -> bool:
        """Whether a single parameter has climbed to a jump, where no gradient can vanish."""
        sides = self.log_density(vector + 1e-7 * (1 + np.abs(vector)) * [[-1], [1]])
        return self.density.size == 1 and np.ptp(np.fmax(sides, -1e300)) > 1e-3


class _HighestPoint(ProgramObjective):
    """A search that will not settle for a local mode, where the density has no upper bound."""

    def best_of(self, paths: list[Path]) -> Path:
        if unbounded_limit(self.density, paths):
            raise ImproperPosteriorError(NO_MODE)
        return super().best_of(paths)


def program_quadrature(
    problem: Problem, density: Density | None = None, starts: Array | None = None
) -> ByQuadrature:
    """Integrate a program of few parameters. `starts` are a model's own guesses at the mode."""
    density = density or Density.of(problem)
    require_few_parameters("This program", density.size)
    program = ProgramDensity(problem, density, starts)
    budget = Budget(effort=float(np.clip(THOROUGH_WORK / density.plain_energy.work, 0.05, 1)))
    grid = integrate_program(program.log_density, density, np.arange(density.size), budget, starts)
    return ByQuadrature(problem, grid, program.parameters, program.mode_from)
