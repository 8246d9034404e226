"""The likelihood of a regression's other parameters, with its effects integrated out.

With effects = root . u and u ~ N(0, I), Laplace's method gives

    -log p(y | the others) = min over u of [-log p(y | u) + u . u / 2] + (1 / 2) log det A,

where A is the curvature in u at that minimum. For a Gaussian likelihood this is exact.

It needs only each row's log likelihood and scores, from solve/rows.py. All of it is in NumPy, so a
table of a new shape compiles nothing. Its derivative is written out in `_slopes`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslin._common import Array
from bayeslin.inference import scalar_search
from bayeslin.models.regression.solve.likelihood import LogLikelihood
from bayeslin.models.regression.solve.marginal.conditional import Conditional, PseudoRows
from bayeslin.models.regression.solve.marginal.design import Design

MOST_STEPS = 200  # of Newton's method for the effects
SETTLED, ROUNDING = 1e-22, 1e-10  # in the squared distance to their mode, measured in sds
REMEMBERED_VALUES = 10_000_000
SPACING = 2.0**-8  # of a second difference of scores, in units over which they change
STENCIL = {-2: -1 / 12, -1: 16 / 12, 1: 16 / 12, 2: -1 / 12}  # of differences from the middle


class Trial(NamedTuple):
    """The rows at one value of the effects."""

    u: Array
    energy: float  # -log p(y | u) + u . u / 2
    arguments: list[Array]  # of the rows' terms
    scores: Array  # rows x arguments: the slopes of each row's log likelihood, times its weight


class Mode(NamedTuple):
    """The effects' mode, given the other parameters."""

    trial: Trial
    curvatures: Array  # rows x arguments x predictors: minus the slopes of the scores
    conditional: Conditional
    M: Array


class Evaluation(NamedTuple):
    value: float  # the log of the marginal likelihood
    gradient: Array
    u: Array


class MarginalLikelihood:
    """During one search: each evaluation starts from the last effects.

    Its `weights` are those of the likelihood with no effects, and the coordinates of the scales.
    """

    def __init__(
        self,
        likelihood: LogLikelihood,
        design: Design,
        latent: list[int],
        at: Callable[[str], Array],
        is_quadratic: bool,
    ) -> None:
        """`latent` are the arguments that the design's predictors are, and `at` finds a site."""
        self.likelihood, self.design, self.latent = likelihood, design, latent
        self.terms, self.row_weights = likelihood.terms, likelihood.row_weights[:, None]
        self.is_quadratic = is_quadratic  # in the effects, so that their curvature is constant
        self.places = {
            term: np.hstack([at(one.site) for one in term.scales]) for term in design.terms
        }
        self._u, self._remembered = np.zeros(design.size), dict[bytes, Evaluation]()

    def value_and_gradient(self, weights: Array) -> tuple[float, Array]:
        return self.evaluation(weights)[:2]

    def evaluation(self, weights: Array) -> Evaluation:
        key = weights.tobytes()
        if key not in self._remembered:
            if len(self._remembered) * (self.design.size + 100) > REMEMBERED_VALUES:
                self._remembered.clear()
            try:
                with np.errstate(all="ignore"):
                    self._remembered[key] = self._evaluated(weights)
            except np.linalg.LinAlgError:  # a trial step has gone where nothing is finite
                self._remembered[key] = Evaluation(-np.inf, np.nan * weights, np.nan * self._u)
        return self._remembered[key]

    def roots(self, weights: Array) -> dict[Any, Array]:
        """Each term's, at one vector of weights or at rows of them."""
        return {term: term.root_of(weights[..., at]) for term, at in self.places.items()}

    def _evaluated(self, weights: Array) -> Evaluation:
        roots, root_slopes = {}, {}
        for term, at in self.places.items():
            roots[term], root_slopes[term] = scalar_search.with_slopes(term.root_of, weights[at])
        mode = self.mode(weights, roots)
        by_arguments, by_M = self._slopes(mode)

        gradient = np.zeros(len(weights))
        for predictor, by_row in zip(self.likelihood.predictors, by_arguments.T):
            gradient[predictor.at] -= predictor.transposed_times(by_row)
        for term, by_root in self.design.by_roots(by_M).items():
            slopes = root_slopes[term].reshape(-1, by_root.size)
            gradient[self.places[term]] -= slopes @ by_root.ravel()
        value = -mode.trial.energy - mode.conditional.log_det / 2
        return Evaluation(value, gradient, mode.trial.u)

    # The mode.

    def _moved(self, arguments: list[Array], by_predictor: Array) -> list[Array]:
        moved = list(arguments)
        for at, change in zip(self.latent, by_predictor.T):
            moved[at] = arguments[at] + change
        return moved

    def _by_row(self, by_argument: list[Array]) -> Array:
        found = np.empty((self.design.count, len(by_argument)))
        for at, column in enumerate(by_argument):
            found[:, at] = column
        return found * self.row_weights

    def _trial(self, without_effects: list[Array], M: Array, u: Array) -> Trial:
        arguments = self._moved(without_effects, self.design.times(M, u))
        logs, scores = self.terms.logs_and_scores(arguments)
        energy = u @ u / 2 - self.likelihood.row_weights @ logs
        return Trial(u, float(energy), arguments, self._by_row(scores))

    def _curvatures(self, trial: Trial) -> Array:
        found = [self._by_row(self.terms.curvatures(trial.arguments, at)) for at in self.latent]
        return np.stack(found, axis=-1)

    def _conditional(self, M: Array, curvatures: Array) -> tuple[Conditional, bool]:
        """With whether it is the true curvature, which far from the mode may not be positive."""
        if not np.isfinite(curvatures).all():
            raise np.linalg.LinAlgError("the likelihood is not finite here")
        rows = PseudoRows.of(curvatures[:, self.latent])
        try:
            return Conditional(self.design, M, rows), True
        except np.linalg.LinAlgError:
            return Conditional(self.design, M, rows._replace(weights=np.abs(rows.weights))), False

    def mode(self, weights: Array, roots: dict[Any, Array]) -> Mode:
        """By Newton's method, with each step halved until the energy falls."""
        design, M = self.design, self.design.rooted(self.design.Z, roots)
        without_effects = self.likelihood.arguments(weights)
        now = self._trial(without_effects, M, self._u)
        if not self.is_quadratic:
            afresh = self._trial(without_effects, M, 0 * self._u)
            now = now if now.energy < afresh.energy else afresh
        conditional, before = None, np.inf
        for _ in range(MOST_STEPS):
            if not np.isfinite(now.energy):
                break
            if conditional is None or not self.is_quadratic:
                conditional, is_true = self._conditional(M, curvatures := self._curvatures(now))
            downhill = design.transposed_times(M, now.scores[:, self.latent]) - now.u
            step = conditional.solve(downhill)
            distance = downhill @ step
            if distance < SETTLED or before / 10 < distance < ROUNDING:
                if not is_true:
                    break
                self._u = now.u
                curvatures = self._curvatures(now) if self.is_quadratic else curvatures
                return Mode(now, curvatures, conditional, M)
            allowance = 1e-12 * abs(now.energy) + ROUNDING
            trials = (self._trial(without_effects, M, now.u + step / 2**half) for half in range(60))
            now = next((one for one in trials if one.energy <= now.energy + allowance), now)
            before = distance
        raise np.linalg.LinAlgError("the effects have no mode here")

    # The derivative.

    def _slopes(self, mode: Mode) -> tuple[Array, Array]:
        """Those of minus the log marginal likelihood: in each row's arguments, and in M.

        At the mode u, the first term changes only directly. The second changes through each row's
        curvature W, and through M:

            d (1 / 2) log det A = sum over rows of tr(H dW) / 2 + (W m A^-1) . dm,    H = m A^-1 m'.

        W changes with u too, and u follows from M' s = u. That adds v . d(M' s) with u held fixed,
        where v = A^-1 M' d(tr(H W) / 2) / d predictors.
        """
        design, (trial, curvatures, conditional, M), latent = self.design, mode, self.latent
        by_arguments = self._trace_slopes(trial, conditional.covariances()) / 2 - trial.scores
        # Adding u for M' s, which should equal it, takes out the rounding in both.
        v = conditional.solve(design.transposed_times(M, by_arguments[:, latent]) + trial.u)
        by_arguments -= np.einsum("ijk,ik->ij", curvatures, design.times(M, v))
        by_M = design.outer(by_arguments[:, latent], trial.u)
        by_M += design.outer(trial.scores[:, latent], v)
        by_M += conditional.log_det_slopes()
        return by_arguments, by_M

    def _trace_slopes(self, trial: Trial, covariances: Array) -> Array:
        """Rows x arguments: the slopes of tr(H W), with H held fixed.

        If H is a sum of q q', that is minus the second derivative of the scores along each q.
        """
        steps = np.empty(covariances.shape[:2])
        for column, at in enumerate(self.latent):  # a power of 2 can be added with no rounding
            steps[:, column] = SPACING * 2 ** np.round(
                np.log2(self.terms.unit(trial.arguments, at))
            )
        in_steps = covariances / steps[:, :, None] / steps[:, None, :]
        if len(self.latent) == 1:
            sizes, axes = in_steps[:, 0], np.ones(in_steps.shape)
        else:
            sizes, axes = np.linalg.eigh(in_steps)
        total = np.zeros(trial.scores.shape)
        for size, axis in zip(sizes.T, np.moveaxis(axes, -1, 0)):
            for multiple, weight in STENCIL.items():
                scores = self.terms.scores(self._moved(trial.arguments, multiple * steps * axis))
                total -= weight * size[:, None] * (self._by_row(scores) - trial.scores)
        return total
