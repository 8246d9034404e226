"""What the three public classes share: from their arguments and some data to a problem."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayeslin.data.dataset import Dataset, Given, Needs
from bayeslin.data.group_columns import read_memberships
from bayeslin.data.layout import Layout
from bayeslin.data.problem import TableProblem
from bayeslin.data.table import read_table
from bayeslin.errors import DataError
from bayeslin.models.base import Model
from bayeslin.models.regression.averaged import AveragedOverGroups
from bayeslin.models.regression.gaussian.sparse import stays_sparse
from bayeslin.models.regression.gaussian.summary import summarise_rows
from bayeslin.models.regression.likelihoods.base import Likelihood
from bayeslin.models.regression.likelihoods.choice import as_observed
from bayeslin.models.regression.likelihoods.gaussian import Gaussian
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.priors.arguments import PriorArguments
from bayeslin.models.regression.priors.resolve import resolve
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.problem import RegressionProblem
from bayeslin.models.regression.solve.choice import has_closed_form
from bayeslin.models.regression.solve.marginal.basis_size import with_bases_sized


@dataclass(frozen=True, repr=False, kw_only=True)
class LinearModel(Model):
    precision: Any = None
    prior: Any = None
    intercept: Any = "auto"
    standardize: bool = False
    group_sd: Any = None
    group_corr: Any = None

    _problem_type = RegressionProblem

    def __post_init__(self) -> None:
        self._arguments.check()

    @property
    def _arguments(self) -> PriorArguments:
        names = {one.name for one in fields(PriorArguments)} & {one.name for one in fields(self)}
        return PriorArguments(**{name: getattr(self, name) for name in names})

    @property
    @abstractmethod
    def _family(self) -> Likelihood: ...

    def _family_for(self, layout: Layout) -> Likelihood:
        return as_observed(self._family, layout)

    def _read(self, given: Given, learn: bool = True) -> Dataset:
        dataset = super()._read(given, learn)
        se, parameters = dataset.rows.se, self._family_for(dataset.layout).priors(1.0)
        if se is not None and not se.all() and parameters.keys().isdisjoint({"sigma", "variance"}):
            raise DataError(
                f"se= is 0 in {dataset.table.row_name(int(se.argmin()))}, and the model has no "
                "sigma, so that row would have no noise. Correct it, or give sigma a prior."
            )
        return dataset

    def _problem(self, dataset: Dataset, prior: RegressionPrior | None) -> RegressionProblem:
        layout, rows, summary = dataset.layout, dataset.rows, None
        arguments, is_weak = self._arguments, False
        if prior is None:
            family = self._family_for(layout)
            is_weak = arguments.is_default and arguments.intercept == "auto"
            is_weak = is_weak and getattr(family, "cutpoints", None) is None
            is_plain = arguments.is_plainly_gaussian and not (
                layout.groups or layout.parameters or layout.smooths
            )
            if is_plain and type(family) is Gaussian:  # then one summary serves the prior too
                noise = ResolvedLikelihood.of(family, 1.0)
                summary = (
                    None if stays_sparse(rows, arguments.hyper(), noise) else summarise_rows(rows)
                )
            prior = resolve(arguments, family, layout, rows, summary)
        if has_closed_form(prior) and not stays_sparse(
            rows, prior.gaussian.hyper, prior.likelihood
        ):
            summary = summary or summarise_rows(rows)
        problem = RegressionProblem(
            layout, prior, summary, len(rows), ((rows, layout),), prior_is_known_weak=is_weak
        )
        return with_bases_sized(problem)

    def _averaged_over_groups(self, problem: RegressionProblem) -> AveragedOverGroups:
        return AveragedOverGroups.of(problem)

    def _linear_needs(self, labels: bool) -> Needs:
        insists = None if self.intercept == "auto" else self.intercept is not None
        return Needs(labels=labels, regression=True, intercept=insists)

    def _unconditioned(
        self, X: Any, classes: Any = None, trials: Any = None, **row_values: Any
    ) -> TableProblem:
        """The model with no responses, to run forwards. The response counts as mean 0 and sd 1."""
        if self._frozen:
            layout = self._frozen.layout
            if layout.groups:  # the prior is the same for a level that it has not met
                layout = replace(layout, groups=read_memberships(layout, X)[0])
            return self._without_data(replace(self._frozen, layout=layout))
        count = read_table(X, copy=False, keep_sparse=True).values.shape[0]
        if isinstance(trials, str):  # that column is no feature
            return self._problem(
                self._read(Given(X, np.zeros(count), trials=trials, **row_values)), None
            )
        y = np.zeros(count) if classes is None else [next(iter(classes))] * count
        dataset = self._read(Given(X, y, classes=classes, **row_values))
        # If they were left in, y - offset or the known errors would set the prior's scale.
        rows = replace(dataset.rows, offset=None, se=None)
        return self._problem(dataset._replace(rows=rows), None)
