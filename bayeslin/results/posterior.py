"""A model conditioned on data, and the five ways to solve it."""

import copy
import functools
import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayeslin._common import counted
from bayeslin._signposts import Signposted
from bayeslin.core.boundary import public
from bayeslin.core.problem import Problem
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.core.sites import Program
from bayeslin.core.solution import Plan
from bayeslin.data.arguments import check_count
from bayeslin.data.dataset import Given
from bayeslin.data.origin import Origin
from bayeslin.data.problem import TableProblem
from bayeslin.errors import UnavailableError, warn
from bayeslin.inference import methods
from bayeslin.results import display
from bayeslin.results.comparison import Comparison, compare_methods
from bayeslin.results.cross_validation import cross_validate
from bayeslin.results.fit import Fit
from bayeslin.results.log_density import log_density
from bayeslin.results.loo import Loo
from bayeslin.results.new_levels import posterior_for
from bayeslin.results.optimizing import optimize
from bayeslin.results.other_draws import (
    fit_from_draws,
    has_only_discrete,
    likeliest_fit,
    prior_fit,
    summed_fit,
)
from bayeslin.results.sampling import sample
from bayeslin.results.seeds import seed_for_method
from bayeslin.results.variational import variational


def _or_for_a_program(update: Callable[..., Any]) -> Callable[..., Any]:
    """A program's function has arguments of its own, which may have any names."""

    @functools.wraps(update)
    def dispatch(self: "Posterior", /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self._problem, TableProblem):
            return update(self, *args, **kwargs)
        return self.model._updated(self._problem, args, kwargs)

    return dispatch


@public
@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Signposted):
    """A model and its data: p(parameters | data), not yet solved. `condition` returns one.

    Print it to see the model, with every number of its prior. `exact`, `optimize`, `laplace`,
    `variational` and `sample` each solve it in their own way, and return a `Fit`.

    Attributes
    ----------
    model
        The model with its prior frozen: a prior that was scaled to these rows keeps its numbers
        when it meets others. The columns and classes are fixed too.
    """

    model: Any
    _problem: Problem
    _dropped: int = 0
    _origin: Origin | None = None
    _unchecked: bool = False  # whether its fits skip the checks on the prior, as a study's do
    _identity: object = field(default_factory=object)  # the same in every view of this posterior
    _signposts: ClassVar = {
        "fit predict predict_proba summary to_arviz map mean sd draws loo save": (
            "Solve it first: exact(), optimize(), laplace() and sample() each return a Fit."
        )
    }

    @property
    def program(self) -> Program:
        """The model as a NumPyro function of no arguments, with the data filled in."""
        # JAX remembers an array that it has rounded to float32, so the caller's runs get copies.
        program = copy.deepcopy(self._problem.program(self._problem.rows))

        def conditioned() -> None:
            program()

        return conditioned

    def exact(self, *, draws: int = 1000, chains: int = 4, seed: int = 0) -> Fit:
        """The posterior itself, by a closed form or by numerical integration (quadrature).

        Ridge regression and naive Bayes have a closed form, and so has a Gaussian regression with
        one varying intercept. A `Program` has one if it is conjugate given up to two scalars and
        any discrete unknowns, and the printed fit names it. Any other model without group effects
        may have up to three parameters.

        Parameters
        ----------
        draws, chains
            The shape of `fit.draws`. They are independent, and are made only when first used.
        seed
            The same call gives the same draws. Those of another posterior or method are
            independent of them, even under the same seed.
        """
        plan = self._plan(draws, chains, seed, "exact")
        solution = replace(methods.exact(self._problem), plan=plan)
        return self._checked(Fit(self, "exact", True, solution, tuple(solution.notes())))

    def optimize(
        self,
        method: str | None = None,
        *,
        start: Any = None,
        step_size: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
    ) -> Fit:
        """The MAP: the parameters that maximise log likelihood + log prior.

        It climbs the log density step by step, and never looks at a closed form. With group effects
        it maximises over the other parameters, with the effects integrated out.

        Parameters
        ----------
        method
            `"newton"`, `"lbfgs"` or `"gradient_descent"`. By default Newton's method, or L-BFGS
            where a Hessian would be costly.
        start
            Where to begin: a dict of values for some parameters, or an array for `coef`.
        step_size
            For gradient descent; by default 1 / the largest curvature.
        max_iter
            The most steps to take. Reaching it warns, and gives `converged == False`.
        tol
            Newton and L-BFGS stop within this many posterior sds of the mode (by default 1e-9).
            Gradient descent stops when the gradient is this short.
        """
        if has_only_discrete(self._problem):
            return likeliest_fit(self)
        return self._checked(optimize(self, method, start, step_size, max_iter, tol))

    def laplace(self, *, draws: int = 1000, chains: int = 4, seed: int = 0) -> Fit:
        """Laplace's approximation: N(mode, H^-1), with H the Hessian of -log posterior there.

        A bounded parameter is first mapped to the whole real line, so the Gaussian is over log
        sigma, say. The results are mapped back. The arguments are as for `exact`.
        """
        plan = self._plan(draws, chains, seed, "laplace")
        solution = replace(methods.laplace(self._problem), plan=plan)
        return self._checked(Fit(self, "laplace", solution.converged, solution))

    def variational(
        self,
        family: str = "full_rank",
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: int = 0,
        max_iter: int | None = None,
    ) -> Fit:
        """Variational inference: the Gaussian q that minimises KL(q || posterior).

        As in `laplace`, q is over log sigma and not sigma, and so on. The fit has `elbo`, `history`
        and `pareto_k`, and no MAP or evidence. There is no learning rate to set, and the columns
        need no scaling.

        Parameters
        ----------
        family
            `"full_rank"`, or `"mean_field"`, in which the parameters are independent.
        draws, chains
            They shape the independent draws from q, as for `exact`, and do not change the search.
        seed
            The same seed gives the same fit.
        max_iter
            Reaching it warns, and gives `converged == False`. By default 2,000 steps.
        """
        plan = self._plan(draws, chains, seed, "variational", family)
        return self._checked(variational(self, family, plan, max_iter))

    def sample(
        self,
        draws: int = 1000,
        *,
        chains: int = 4,
        warmup: int | None = None,
        target_accept: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> Fit:
        """Draws from the posterior by NUTS, a Markov chain Monte Carlo method.

        It checks that the chains have converged, and warns if they have not.

        Parameters
        ----------
        draws, chains
            The draws kept from each chain, and the number of chains.
        warmup
            Steps that tune the sampler and are then discarded. By default 150, or 450 where the
            posterior's covariance has to be learned too, as for a `Program`.
        target_accept
            The acceptance rate to tune for: the higher, the shorter and safer the steps. By default
            0.8 or more, and raised if there are divergences. If it is given, NUTS runs only once.
        seed
            The same seed gives the same draws.
        progress
            Whether to show a bar; by default, only on a long run.
        """
        plan = self._plan(draws, chains, seed, "sample")
        if has_only_discrete(self._problem):
            return summed_fit(self, plan)
        return self._checked(sample(self, plan, warmup, target_accept, progress))

    def compare(
        self,
        methods: Sequence[str] | None = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: int = 0,
        progress: bool | None = None,
    ) -> Comparison:
        """Solve by several methods, and report whether the answers agree.

        Parameters
        ----------
        methods
            Some of `"exact"`, `"optimize"`, `"laplace"`, `"variational"` and `"sample"`; by default
            all but `"variational"`. One that does not apply is left out, and the report says why.
        draws, chains, seed, progress
            As for `sample`.
        """
        plan = {"draws": draws, "chains": chains, "seed": seed}
        return compare_methods(self, methods, plan, progress)

    def cross_validate(
        self,
        folds: Any = 10,
        method: str | None = None,
        by: Any = None,
        seed: int = 0,
        *,
        draws: int = 1000,
        chains: int = 4,
        progress: bool | None = None,
        site: str | None = None,
    ) -> Loo:
        """K-fold cross-validation: score each row by a fit to the folds that it is not in.

        The score is log p(y_i | x_i, the other folds), and every fit has the same prior. `rank`
        takes such scores in place of fits.

        Parameters
        ----------
        folds
            How many, or each row's fold. They depend only on the rows, `by` and `seed`.
        method
            How to solve each fold: by default `"exact"` where there is a closed form, and
            otherwise `"sample"`. With `"optimize"` the rows are predicted from the MAP alone.
        by
            A column that the model reads, or a label for each row. Each group is kept in one fold,
            so the score is for new groups.
        seed, draws, chains, progress
            As for `sample`. The seed also deals the folds.
        site
            For a `Program` with several observed sites, the one to leave out and score.
        """
        plan = _draw_plan(draws, chains, seed)
        return cross_validate(self, folds, method, by, plan, progress, site)

    def prior(self, *, draws: int = 1000, chains: int = 4, seed: int = 0) -> Fit:
        """Draws from the prior, as a `Fit`, to see what the model predicts before any data.

        Every prior must be proper. The arguments are as for `exact`.
        """
        return prior_fit(self, self._plan(draws, chains, seed, "prior"))

    def from_draws(self, draws: Any, name: str = "draws") -> Fit:
        """A `Fit` from your own sampler's draws, which `compare` then checks as it checks NUTS.

        Parameters
        ----------
        draws
            A NumPyro `MCMC`, ArviZ data, or a dict of (chain, draw, ...) or (draw, ...) arrays. It
            must have every parameter as the model names it: sigma, and not its log. Other names are
            ignored.
        name
            The heading of its columns in a comparison.
        """
        return fit_from_draws(self, draws, name)

    def log_density(self, values: Mapping[str, Any]) -> Any:
        """log p(data, parameters) = log likelihood + log prior, at a dict of parameter values.

        Every constant is included, and no Jacobian. Values that are computed from the parameters
        (deterministic sites) are ignored, so a fit's `map` can be passed as it is. Arrays with more
        axes in front, such as a grid or a fit's `draws`, are many points, and give an array. If no
        discrete unknown is given, they are summed out.
        """
        return log_density(self._problem, values)

    def source(self) -> str:
        """This model as the text of a NumPyro function, `model`, to read and to edit.

        Run the text, and `Program(model).condition(**posterior.arguments())` is this posterior.
        """
        return self._tabular("source()").source()[0]

    def arguments(self) -> dict[str, Any]:
        """The keywords for the function in `source()`, or those that a `Program` was given."""
        return self._problem.arguments()

    def design(self, X: Any = None) -> Any:
        """The design matrix: the columns as the model sees them, for X or the training rows.

        It is a frame with the rows' own labels, or a sparse matrix if the rows are one.
        """
        design = posterior_for(self, X)._tabular("design()").design(X)
        if X is None and hasattr(design, "index"):
            design.index = self._rows_origin.index()
        return design

    @_or_for_a_program
    def update(
        self,
        X: Any = None,
        y: Any = None,
        *,
        data: Any = None,
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        se: Any = None,
        missing: str = "error",
    ) -> "Posterior":
        """The posterior after more rows, as if all had been given at once under the same prior.

        The arguments are as for `condition`; with a formula, pass `data`. For a `Program` they are
        its function's, for a further batch that shares the unknowns. This posterior is not changed.
        """
        wider = posterior_for(self, X if data is None else data)
        given = Given(
            X, y, data=data, trials=trials, missing=missing, weights=weights, offset=offset, se=se
        )
        more = wider.model._read(given)
        problem = wider._problem.updated(more)
        origin = self._origin and self._origin.followed_by(more.origin, problem.has_rows)
        model = self.model._frozen_as(problem)
        return Posterior(model, problem, self._dropped + more.dropped, origin)

    def _plan(self, draws: Any, chains: Any, seed: Any, *method: Any) -> Plan:
        """The shape of a method's draws, and a seed that no other result has."""
        plan = _draw_plan(draws, chains, seed)
        return plan._replace(seed=seed_for_method(self._problem, seed, *method))

    def _checked(self, fit: Fit) -> Fit:
        """Warn if the prior has given the answer. A search that stopped short cannot say."""
        if not self._unchecked and (fit.converged or not fit._solution.has_mode):
            with single_threaded_blas(self._problem.is_small):
                doubts = self._problem.prior_warnings(fit._solution)
            for doubt in doubts:
                warn(doubt)
        return fit

    @property
    def _rows_origin(self) -> Origin:
        """A program, an older file and a refit know only their rows' positions."""
        count = self._problem.count
        if self._origin is not None and self._origin.count == count:
            return self._origin
        return Origin(count, np.empty(0, dtype=int))

    def _tabular(self, verb: str) -> TableProblem:
        if not isinstance(self._problem, TableProblem):
            raise UnavailableError(
                f"{verb} applies only to a built-in model, and this model is not one."
            )
        return self._problem

    def _notes(self) -> list[str]:
        notes = [f"Dropped for a missing value: {counted(self._dropped, 'row')}."]
        return (notes if self._dropped else []) + self._problem.event() + self._problem.notes()

    def _title(self) -> str:
        return self._problem.title(type(self.model).__name__)

    def __repr__(self) -> str:
        lines = [display.folded(f"  {line}") for line in self._problem.describe()]
        return "\n".join([self._title(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'


def _draw_plan(draws: Any, chains: Any, seed: Any) -> Plan:
    return Plan(
        check_count("chains", chains), check_count("draws", draws), check_count("seed", seed, 0)
    )
