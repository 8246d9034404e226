"""A regression with its data. Its terms and its likelihood are enough for every verb.

All that a user can ask of a regression is here, once, and its predictions in `predicting.py`. Its
`solver` has the ways to solve it.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bayeslin._common import Array, Parameters, listing
from bayeslin.core.sites import Program, Site
from bayeslin.core.solution import Solution
from bayeslin.data.dataset import Dataset
from bayeslin.data.layout import Layout, Rows
from bayeslin.data.matrices import column_moments
from bayeslin.data.parameter_formulas import parameter_columns
from bayeslin.data.response import as_numbers, check_counts, read_vector
from bayeslin.data.trials import trials_to_simulate
from bayeslin.errors import DataError, ImproperPosteriorError
from bayeslin.models.regression import levels, new_levels, text
from bayeslin.models.regression.figures import figures_of
from bayeslin.models.regression.gaussian.summary import RowSummary, summarise_rows
from bayeslin.models.regression.likelihoods.support import support_of
from bayeslin.models.regression.notes import notes_on_mode
from bayeslin.models.regression.predicting import PredictingProblem
from bayeslin.models.regression.priors.horseshoe import HorseshoePrior
from bayeslin.models.regression.program import regression, sample_parameters
from bayeslin.models.regression.sites import sites_of
from bayeslin.models.regression.solve.choice import choose_solver
from bayeslin.models.regression.solve.marginal.basis_size import with_bases_sized
from bayeslin.models.regression.solve.marginal.unpooled import unpooled_effects
from bayeslin.models.regression.solve.solver import RegressionSolver
from bayeslin.models.regression.terms.groups import GroupTerm


@dataclass(frozen=True, eq=False)
class RegressionProblem(PredictingProblem):
    # Whether the prior is the default, and has been held to these very rows.
    prior_is_known_weak: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.layout.has_offset and self.row_width > 1:
            raise DataError(
                f"{self.layout.response!r} has {self.row_width} classes, and an offset that is "
                "added to the predictor of every class changes no probability. Remove the offset, "
                "or make it a feature."
            )

    # The program.

    @property
    def terms(self) -> list[Any]:
        groups = [GroupTerm(*pair) for pair in zip(self.prior.factors, self.groupings)]
        return [self.prior.coefficients, *groups, *self.prior.smooths]

    def program(self, rows: Rows, observed: bool = True) -> Program:
        y = rows.y.astype(int) if self.classes else rows.y
        return partial(regression, self.terms, self.likelihood, rows, y if observed else None)

    def prior_program(self) -> Program:
        return partial(sample_parameters, self.terms, self.likelihood)

    # The solver, and what it knows.

    @cached_property
    def solver(self) -> RegressionSolver:  # type: ignore[override]
        # It is given a copy, since a cycle of references would keep the rows in memory for longer.
        return choose_solver(copy.copy(self))

    @property
    def has_closed_form(self) -> bool:  # type: ignore[override]
        return self.solver.has_closed_form

    @property
    def mode_is_joint(self) -> bool:  # type: ignore[override]
        return not self.prior.effects

    def quick_program(self) -> Program:
        return self.solver.quick_program()

    def require_proper(self) -> None:
        self.solver.require_proper()

    def finite_moments(self) -> dict[str, Any]:
        return self.solver.finite_moments()

    def prior_warnings(self, solution: Solution) -> list[str]:
        return self.solver.prior_warnings(solution)

    def notes_on_mode(self, solution: Solution) -> list[str]:
        return notes_on_mode(self.solver, solution)

    def summarise(self, rows: Rows) -> RowSummary | None:
        return None if self.statistics is None else summarise_rows(rows)

    def updated(self, more: Dataset) -> Self:
        return with_bases_sized(replace(super().updated(more), prior_is_known_weak=False))

    def without_rows(self) -> Self:
        return self.solver.without_rows()

    def saved(self, solution: Solution, with_rows: bool) -> dict[str, Any]:
        parts = super().saved(solution, with_rows)
        figures = figures_of(solution) if parts["rows"] is None else None
        return parts | {"solution": figures} if figures else parts

    # The sites.

    @property
    def row_width(self) -> int:  # type: ignore[override]
        return self.prior.classes[0] if self.prior.classes else 1

    @cached_property
    def sites(self) -> dict[str, Site]:
        return sites_of(self)

    @property
    def unprinted(self) -> list[str]:  # type: ignore[override]
        scales = ["local_scale"] if isinstance(self.prior.coef, HorseshoePrior) else []
        return scales + [term.effects_site for term in self.prior.effects]

    @cached_property
    def responses(self) -> dict[str, Site]:  # type: ignore[override]
        discrete = self.classes is not None or bool(support_of(self.likelihood).is_discrete)
        return {"y": Site({"row": range(self.count)}, discrete=discrete)}

    @property
    def transformed_sites(self) -> list[str]:
        return ["coef", "intercept", *self.likelihood.predicted_sites]

    def latent(self, values: dict[str, Any]) -> dict[str, Any]:
        derived = "sigma" if self.likelihood.samples_variance else None
        return {name: one for name, one in super().latent(values).items() if name != derived}

    def completed(self, latent: Parameters) -> Parameters:
        return self.likelihood.completed(latent)

    # New rows.

    def new_rows(self, X: Any, offset: Any = None) -> Rows:
        return self._with_other_columns(super().new_rows(X, offset), X)

    def _with_other_columns(self, rows: Rows, X: Any) -> Rows:
        """With the columns of any further formulas, and each row's groups."""
        rows = self._with_memberships(rows, X) if self.groupings else rows
        if not (self.layout.parameters or self.layout.smooths):
            return rows
        return replace(rows, parameter_X=parameter_columns(self.layout, self.layout.matched(X)))

    def blank_rows(self, X: Any, trials: Any) -> Rows:
        if not (self.likelihood.family._takes_trials or self.likelihood.is_softmax):
            return self._with_other_columns(super().blank_rows(X, trials), X)
        table, trials = self.layout.encode(X), trials_to_simulate(self.layout, X, trials)
        y = np.zeros(table.values.shape[0])
        if trials is None:
            if not self.classes:
                raise DataError("This likelihood counts successes. Pass trials=.")
            rows = Rows(table.values, y, y + 1 if self.layout.binomial else None)
            return self._with_other_columns(rows, X)
        counts = as_numbers(*read_vector(np.atleast_1d(trials), "trials"))
        if self.row_width > 1 or len(counts) not in (1, len(y)):
            raise DataError("trials= needs two classes, and one number or one for each row of X.")
        check_counts(y, y + counts, table)
        return self._with_other_columns(Rows(table.values, y, y + counts), X)

    def with_columns(self, layout: Layout, model: Any, reason: str) -> Self:
        """With the columns of declared levels that no training row had."""
        is_new = ~np.isin(layout.features.names, self.features)
        prior = new_levels.wider_prior(self.prior, model._arguments, layout, is_new, reason)
        places = new_levels.zero_columns_at(is_new)
        batches = tuple(
            (
                replace(rows, X=np.insert(rows.X, places, 0.0, axis=1)),
                replace(layout, groups=was.groups),
            )
            for rows, was in self.batches
        )
        statistics = self.statistics and self.statistics.with_zero_columns(places)
        return replace(
            self.extended_to(layout), prior=prior, statistics=statistics, batches=batches
        )

    def extended_to(self, layout: Layout) -> Self:
        trained_on = None if self.has_rows else self.trained_on or self.layout
        return replace(self, layout=layout, trained_on=trained_on)

    def with_new_coefficients(
        self, points: Parameters, known: tuple[str, ...], rng: np.random.Generator | None
    ) -> Parameters:
        is_new = ~np.isin(self.features, known)
        return points | {"coef": new_levels.completed_coef(self.prior, points, is_new, rng)}

    # Groups.

    def _with_memberships(self, rows: Rows, X: Any) -> Rows:
        return levels.with_memberships(self, rows, X)

    def with_factors(self, names: Collection[str]) -> Self:
        """The regression that is left when the effects of every other factor are 0."""
        return levels.with_factors(self, names)

    def with_levels(self, X: Any) -> tuple[Self, str]:
        """The problem with every level that X has; and the new ones, in words."""
        return levels.with_levels(self, X)

    def with_new_effects(self, points: Parameters, known: Self, seed: int | None) -> Parameters:
        """Rows of the parameters of a `known` problem, completed by draws or, with no seed, 0."""
        return levels.with_new_effects(self, points, known, seed)

    def user_features(self, rows: Rows) -> Any:
        return levels.labelled_features(self, rows) if rows.groups else super().user_features(rows)

    def unpooled(self, values: Parameters, factor: str) -> Array:
        names = [grouping.name for grouping in self.groupings]
        return unpooled_effects(self.solver.density(), dict(values), names.index(factor))

    @property
    def effects_average_out(self) -> bool:
        is_in_the_mean = not any(one.parameter for one in self.prior.factors)
        return is_in_the_mean and self.likelihood.family._mean_link == "identity"

    def column_sds(self) -> Array:
        """Each feature's sd over the training rows."""
        if self.statistics is not None:
            return self.statistics.sd[:-1]
        return column_moments(self.rows.X, self.rows.weights_or_ones)[1]

    # The prior against the data.

    def evidence_terms(self) -> str:
        if flat := self.prior.improper_sites:
            raise ImproperPosteriorError(
                f"The prior on {listing(flat)} is improper, so the evidence is not defined. Give "
                "it a proper prior, or compare models with loo()."
            )
        if not self.prior.has_flat_intercept:
            return f"{self.likelihood_scope}, with proper priors"
        # A density of 1 means something else on each scale. Ridge and logistic set the usual two.
        link, usual = self.likelihood.family.link, "logit" if self.classes else "identity"
        scale = "" if link == usual else f" under the {link} link"
        return f"{self.likelihood_scope}, with a flat intercept{scale}"

    # In words, and as source text.

    def title(self, model: str) -> str:
        title = super().title(model)
        return title.replace(", 0 features", "") if self.prior.smooths else title

    def describe(self) -> list[str]:
        return text.describe(self)

    def notes(self) -> list[str]:
        return text.notes(self)

    def source(self) -> tuple[str, dict[str, Any]]:
        return text.source(self)
