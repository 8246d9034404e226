"""Where the searches and the chains start, and the units that suit them.

Nothing here changes the density. A poor guess makes a method slower, and leaves it right.
"""

import math
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to
from scipy import linalg, sparse, special

from bayeslin._common import Array, Numeric, Parameters, usable_sd
from bayeslin.core.sites import Program
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import dense
from bayeslin.inference.climbing import Energy
from bayeslin.inference.density import WITH_JACOBIAN, Density
from bayeslin.inference.mode_search import find_modes
from bayeslin.inference.modes import Modes
from bayeslin.inference.warmup import Whitening
from bayeslin.models.regression.likelihoods.links import LINKS
from bayeslin.models.regression.linearised import spread_of, times_counted, y_per_trial
from bayeslin.models.regression.priors.entrywise import Entrywise
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.priors.written import CoefPriors
from bayeslin.models.regression.solve.trimmed import trimmed_lines

MOST_DENSE = 300  # coordinates, beyond which a first guess ignores how they go together
IN_CONFLICT = 3.0  # prior sds between a slope by least squares and its prior mean


class RegressionDensity(Density):
    def __init__(
        self, program: Program, prior: RegressionPrior, rows: Rows, undecided: Array | None = None
    ) -> None:
        """`undecided` has rows of changes to coef that neither the data nor the prior can see."""
        self.prior, self.rows, self.undecided = prior, rows, undecided
        self.spread = spread_of(rows, prior.likelihood.family)
        self.count = times_counted(rows).sum()
        self.columns = np.arange(len(self.spread.sd))  # of X, for each free coefficient
        self._box = None
        super().__init__(program)
        if isinstance(prior.coef, CoefPriors) and not prior.coef.is_multivariate:
            self._box = Entrywise(prior.coef.parts, prior.coef.unit).support
            self.columns, mapped = self._box.free, biject_to(self._box).is_mapped
            self.is_constrained[self.at("coef")] = np.tile(mapped, math.prod(prior.classes))
        self.is_constrained[self.at("cutpoints")[:1]] = False  # the rest are the logs of gaps

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.prior, self.rows, self.undecided)

    @cached_property
    def ties(self) -> Array:
        """Rows whose products with the vector are 0 at the mode of least norm."""
        if self.undecided is None:
            return np.zeros((0, self.size))
        coef, rows = self.at("coef"), self.undecided[:, self.columns]
        rows = np.kron(np.eye(len(coef) // len(self.columns)), rows)
        ties = np.zeros((len(rows), self.size))
        ties[:, coef] = rows / self.spread.response_sd
        return ties

    def energy(self, vector: Numeric, jacobian: Numeric) -> Numeric:
        energy = super().energy(vector, jacobian)
        return energy + jnp.sum((self.ties @ vector) ** 2) / 2 if len(self.ties) else energy

    # Starting points.

    @cached_property
    def first_guesses(self) -> Array:
        """A line near each mode that there may be: level, by least squares, and past outliers."""
        guesses, family = [self._level_line()], self.prior.likelihood.family
        if self._fits_a_line:
            if family.link == "identity" and "sigma" in self.prior.likelihood.arguments:
                guesses.insert(0, self._least_squares())
            elif self.may_have_several_modes or not self.prior.is_fixed_gaussian:
                guesses.append(self._least_squares())
            guesses += [] if family._innermost._is_log_concave else self._trimmed_lines()
        return self.vectors_near(guesses)

    @property
    def _fits_a_line(self) -> bool:
        """Whether least squares is quick, and has a meaning."""
        is_small = 0 < len(self.columns) <= min(MOST_DENSE, len(self.rows) - 2)
        has_classes = bool(self.prior.classes) or self.prior.is_ordinal
        return is_small and not sparse.issparse(self.rows.X) and not has_classes

    @cached_property
    def may_have_several_modes(self) -> bool:
        """A product of log-concave densities has one. So a second needs a heavy tail, or a scale.

        An unknown scale lets the model pass over a prior that is far from the data, or the data.
        """
        prior = self.prior
        if not (prior.likelihood.family._is_log_concave and prior.is_log_concave):
            return True
        has_scale = bool(prior.likelihood.unknown or prior.likelihood.predicted or prior.effects)
        return has_scale and self._prior_is_far()

    def _prior_is_far(self) -> bool:
        gaussian = self.prior.gaussian
        if self.prior.coef is not None or self.prior.intercept is not None:
            return not self.prior.is_ordinal  # a written prior may be anywhere
        if not self._fits_a_line:
            return False
        line, sds = self._least_squares(), gaussian.coef_sds
        gaps = np.abs(line["coef"] - gaussian.loc) / sds * gaussian.hyper.known_precision**0.5
        if gaussian.proper_intercept:
            height = line["intercept"] + line["coef"] @ gaussian.centre
            gaps = np.append(gaps, abs(height - gaussian.intercept_mean) / gaussian.intercept_sd)
        return bool(gaps.max() > IN_CONFLICT)

    @cached_property
    def modes(self) -> Modes:
        guesses = self.first_guesses if self.may_have_several_modes else self.first_guesses[:1]
        axes = self.rough_gaussian().root
        return find_modes(self._energy(), self.parameters, self.is_constrained, guesses, axes=axes)

    def _energy(self) -> Energy:
        return lambda vector: self.value_and_gradient(vector, WITH_JACOBIAN)

    def level_guess(self) -> Array:
        return self.vectors_near([self._level_line()])[0]

    def _level_line(self) -> Parameters:
        coef = np.zeros((*self.prior.classes, len(self.spread.sd)))
        return self._line_with(coef, self.spread.response_sd)

    def _line_with(self, coef: Array, sigma: float) -> Parameters:
        """The other sites that suit these coefficients."""
        spread, rows = self.spread, self.rows
        if self._box is not None:  # a little way inside any bound
            low, high = self._box.low, self._box.high
            margin = np.minimum(0.1 * spread.response_sd / spread.sd, (high - low) / 4)
            coef = np.clip(coef, low + margin, high - margin)
        height, link = spread.response_mean, self.prior.likelihood.family.link
        if link not in ("identity", "log") and rows.offset is not None:
            height = -rows.offset.mean()  # under those two links it allows for the offset already
        values: dict[str, Any] = {"coef": coef, "intercept": height - coef @ spread.mean}
        values |= {"sigma": sigma} | self.prior.likelihood.typical(sigma, spread.response_mean)
        for one in self.prior.likelihood.predicted:
            height = np.log(sigma) if one.name == "sigma" else one.prior.intercept_mean
            values[one.intercept_site] = height
            if not one.prior.has_intercept:  # its coefficients must give that height
                values[one.coef_site] = linalg.lstsq(one.columns(rows), np.full(len(rows), height))[
                    0
                ]
        if "cutpoints" in self.shapes:
            counts = np.bincount(rows.y, times_counted(rows), self.shapes["cutpoints"][0] + 1) + 0.5
            shares = np.cumsum(counts)[:-1] / counts.sum()
            quantiles = LINKS[link].quantile(shares)
            values["cutpoints"] = quantiles - values["intercept"]
        return {name: np.asarray(value, dtype=float) for name, value in values.items()}

    def _working_response(self) -> Array:
        """y on the scale of the predictor, kept away from the ends of its range."""
        rows, link = self.rows, self.prior.likelihood.family.link
        y = y_per_trial(rows)
        if link == "log":
            y = np.log(np.maximum(y, 0) + (0.1 * np.abs(y).mean() or 1.0))
        elif link != "identity":
            y = special.logit(0.1 + 0.8 * np.clip(y, 0, 1))
        return y - rows.offset_or_zeros

    def _standardised(self) -> tuple[Array, Array]:
        """X and the working response, centred, and weighted so that X's columns have length 1."""
        X, y = dense(self.rows.X), self._working_response()
        root = times_counted(self.rows) / self.count
        mean, height = (self.spread.mean, root @ y) if self.prior.has_intercept else (0.0, 0.0)
        return root[:, None] ** 0.5 * (X - mean) / self.spread.sd, root**0.5 * (y - height)

    def _least_squares(self) -> Parameters:
        X, y = self._standardised()
        slopes = linalg.lstsq(X, y, cond=1e-6)[0]
        sigma = max(float(np.linalg.norm(y - X @ slopes)), 1e-8 * self.spread.response_sd)
        return self._line_with(slopes / self.spread.sd, sigma)

    def _trimmed_lines(self) -> list[Parameters]:
        lines = []
        X, y = dense(self.rows.X), self._working_response()
        for slopes, intercept, sd in trimmed_lines(X, y, times_counted(self.rows)):
            line = self._line_with(slopes, max(sd, 1e-8 * self.spread.response_sd))
            lines.append(line | {"intercept": np.asarray(intercept), "df": np.asarray(2.0)})
        return lines

    # Units.

    def rough_gaussian(self) -> Whitening:
        """About the size of the posterior, with the intercept's dependence on coef taken out."""
        centre, spread, scale = self.first_guesses[0], self.spread, np.ones(self.size)
        coef, intercept = self.at("coef"), self.at("intercept")
        scale[coef] = np.resize(spread.response_sd / spread.sd[self.columns], len(coef))
        scale[intercept] = spread.response_sd
        for one in self.prior.likelihood.predicted:
            scale[self.at(one.coef_site)] = 1 / usable_sd(one.columns(self.rows).std(axis=0))
        scale = np.where(self.is_constrained, 1.0, scale) / np.sqrt(max(self.count, 1))
        if self.size > MOST_DENSE:
            return Whitening(centre, scale)
        root = np.diag(scale)
        shift = spread.mean[self.columns] * np.where(self.is_constrained, 0, scale)[coef].reshape(
            math.prod(self.prior.classes), -1
        )
        if len(intercept) == len(shift) and not self.is_constrained[intercept].any():
            root[intercept[:, None], coef.reshape(shift.shape)] = -shift
        if "cutpoints" in self.shapes:
            root[self.at("cutpoints")[0], coef] = shift[0]
        return Whitening(centre, root)
