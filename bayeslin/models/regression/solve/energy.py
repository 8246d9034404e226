"""Minus a regression's log density, with its derivatives, in NumPy.

    energy = precision |A w - b|^2 / 2 - (rows of A) log(precision) / 2 - log p(scales)
             - log p(effects | scales) - sum_i weight_i log p(y_i | w, effects) + constant

The precision here is 1 unless it is learned, or is 1 / sigma^2 under `penalty=`. The scales are
that, the likelihood's own parameters, and those of any effects. They are few, so their slopes come
from differences. The vector is the program's. A test holds this to the program, and so does
`compare()`.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from bayeslin._common import Array
from bayeslin._limits import require_memory
from bayeslin.data.matrices import dense
from bayeslin.inference.scalar_search import derivatives, with_slopes
from bayeslin.models.regression.solve.coordinates import Coordinates, ordered
from bayeslin.models.regression.solve.prior_rows import prior_rows


class PriorEnergy:
    """The prior's part. All but the Hessian take one vector, or many along a first axis."""

    def __init__(self, coordinates: Coordinates, ties: Array | None = None) -> None:
        """`ties` are rows whose products with the vector are to be standard normal too."""
        prior, at = coordinates.prior, coordinates.at
        self.size, self.cuts = coordinates.size, at("cutpoints")
        self.places = np.concatenate([at(site) for site in prior.weight_sites])
        self.scales = [(scale, at(scale.site)) for scale in prior.all_scales]
        self.effects = [
            (term, np.hstack([at(one.site) for one in term.scales]), at(term.effects_site))
            for term in prior.effects
            if term.effects_site in coordinates.shapes
        ]
        self.rows = rows = prior_rows(prior)
        if ties is not None and len(ties):
            A, more = np.vstack([dense(rows.A), ties[:, self.places]]), (0, len(ties))
            self.rows = rows._replace(
                A=A, b=np.pad(rows.b, more), is_scaled=np.pad(rows.is_scaled, more)
            )

        # The precision is a power of one scale, unless it is known.
        self.precision_from: Any = None  # that scale, the power, and its place in the vector
        self.known_log_precision = 0.0
        hyper, known = prior.gaussian.hyper, prior.likelihood.known
        if prior.learns_precision:
            self.precision_from = hyper.learned, 1, at("precision")
        elif hyper.by_sigma and "sigma" in known:
            self.known_log_precision = -2 * np.log(known["sigma"])
        elif hyper.by_sigma:
            site, power = ("variance", -1) if prior.likelihood.samples_variance else ("sigma", -2)
            (noise,) = (one for one in prior.likelihood.ranges if one.site == site)
            self.precision_from = noise, power, at(site)

    def weights(self, vectors: Array) -> Array:
        """What the likelihood takes: the vectors, with the cutpoints themselves in their places."""
        weights = vectors.copy()
        if len(self.cuts):
            with np.errstate(over="ignore", invalid="ignore"):
                weights[..., self.cuts] = ordered(vectors[..., self.cuts])
        return weights

    def _through_cutpoints(self, slopes: Array, vectors: Array) -> Array:
        """From slopes in the weights to slopes in the vector. A gap moves every later cutpoint."""
        if len(self.cuts):
            slopes[..., self.cuts] = np.cumsum(slopes[..., self.cuts[::-1]], axis=-1)[..., ::-1]
            slopes[..., self.cuts[1:]] *= np.exp(vectors[..., self.cuts[1:]])
        return slopes

    def _log_precision(self, coordinates: Array) -> Array:
        scale, power, _ = self.precision_from
        return power * np.log(scale.value(coordinates[..., 0]))

    def _precisions(self, vectors: Array) -> tuple[Array, Array]:
        """The log of the precision, and what multiplies each row's square."""
        logs = np.full(vectors.shape[:-1], self.known_log_precision)
        if self.precision_from:
            logs = self._log_precision(vectors[..., self.precision_from[2]])
        return logs, np.where(self.rows.is_scaled, np.exp(logs)[..., None], 1.0)

    def value_and_gradient(self, vectors: Array, jacobian: float, added: Array) -> tuple:
        """`added` is the gradient in the weights of the likelihood's energy, which is included."""
        rows, gradient = self.rows, added.copy()
        scores = rows.scores(self.weights(vectors)[..., self.places])
        log_precision, precisions = self._precisions(vectors)
        squares, count = precisions * scores**2, rows.is_scaled.sum()
        value = (squares.sum(axis=-1) - count * log_precision) / 2 + rows.constant
        gradient[..., self.places] += (precisions * scores) @ rows.A
        if self.precision_from:
            at = self.precision_from[2]
            (slope,) = with_slopes(self._log_precision, vectors[..., at])[1]
            gradient[..., at[0]] += slope * (squares @ rows.is_scaled - count) / 2

        gradient, log_gaps = self._through_cutpoints(gradient, vectors), self.cuts[1:]
        value = value - jacobian * vectors[..., log_gaps].sum(axis=-1)
        gradient[..., log_gaps] -= jacobian

        densities = [(partial(one.log_density, jacobian=jacobian), at) for one, at in self.scales]
        for term, at, places in self.effects:
            effects = vectors[..., places]
            densities.append((partial(_log_prior, term, effects), at))
            gradient[..., places] -= term.prior_slopes(term.root_of(vectors[..., at]), effects)
        for log_density, at in densities:
            own, slopes = with_slopes(log_density, vectors[..., at])
            value, gradient[..., at] = value - own, gradient[..., at] - slopes.T
        return value, gradient

    def times_hessian(
        self, vector: Array, jacobian: float, added: Array, information: Any, directions: Array
    ) -> Array:
        """For rows of directions, in a vector with no effects or scales of theirs.

        `information` multiplies such rows by the Hessian in the weights of the likelihood's energy.
        """
        rows, changes = self.rows, directions.copy()
        gaps = np.exp(vector[self.cuts[1:]])
        changes[:, self.cuts[1:]] *= gaps
        changes[:, self.cuts] = np.cumsum(changes[:, self.cuts], axis=1)

        scores = rows.scores(self.weights(vector)[self.places])
        precisions, product = self._precisions(vector)[1], information(changes)
        moves = changes[:, self.places] @ rows.A.T  # of the scores
        if self.precision_from:
            at, pulls = self.precision_from[2], precisions * scores * rows.is_scaled
            _, (slope,), ((bend,),) = derivatives(self._log_precision, vector[at])
            squares, along = pulls @ scores, directions[:, at[0]]
            own_bend = (slope**2 * squares + bend * (squares - rows.is_scaled.sum())) / 2
            product[:, at[0]] += slope * moves @ pulls + own_bend * along
            moves = moves + slope * np.outer(along, scores * rows.is_scaled)
        product[:, self.places] += (precisions * moves) @ rows.A
        product = self._through_cutpoints(product, vector)

        bends = np.zeros(self.size)
        if len(gaps):  # the slope of an exponential is its own bend too
            bends[self.cuts[1:]] = self.value_and_gradient(vector, 0.0, added)[1][self.cuts[1:]]
        for scale, at in self.scales:
            log_density = partial(scale.log_density, jacobian=jacobian)
            bends[at] = -derivatives(log_density, vector[at])[2].item()
        return product + bends * directions


def _log_prior(term: Any, effects: Array, coordinates: Array) -> Array:
    return term.log_prior(term.root_of(coordinates), effects)


@dataclass(frozen=True, eq=False)
class Energy:
    prior: PriorEnergy
    likelihood: Any  # a `LogLikelihood`, or one with the effects integrated out
    jacobian: float  # 1, or 0 to leave it out

    def given(self, jacobian: float) -> Self:
        return replace(self, jacobian=jacobian)

    def value_and_gradient(self, vectors: Array) -> tuple[Any, Array]:
        log_likelihood, slopes = self.likelihood.value_and_gradient(self.prior.weights(vectors))
        with np.errstate(all="ignore"):  # a trial step may go where nothing is finite
            value, gradient = self.prior.value_and_gradient(vectors, self.jacobian, -slopes)
            return value - log_likelihood, gradient

    def hessian(self, vector: Array) -> Array:
        what = f"Factorising a dense Hessian of {len(vector):,} parameters"
        require_memory(4 * len(vector) ** 2, what, "Use optimize(method='lbfgs') or sample().")
        matrix = self.likelihood.information(self.prior.weights(vector))

        def information(changes: Array) -> Array:
            return changes @ matrix if len(self.prior.cuts) else matrix  # they are the identity

        return self._times_hessian(vector, information, np.eye(len(vector)))

    def times_hessian(self, vector: Array, direction: Array) -> Array:
        def information(changes: Array) -> Array:
            return self.likelihood.information_times(self.prior.weights(vector), changes[0])[None]

        return self._times_hessian(vector, information, direction[None].astype(float))[0]

    def _times_hessian(self, vector: Array, information: Any, directions: Array) -> Array:
        added = np.zeros(len(vector))
        if len(self.prior.cuts):  # only their bends need it
            added = -self.likelihood.gradient(self.prior.weights(vector))
        with np.errstate(all="ignore"):
            return self.prior.times_hessian(vector, self.jacobian, added, information, directions)
