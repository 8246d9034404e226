"""Ridge regression by the textbook's dense matrices, sharing no code with the library.

A `Case` writes one model twice: as arguments for `RidgeRegression`, and as the joint Gaussian
prior over (intercept, coef) with SciPy's densities for the scales.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy import optimize, special, stats

import bayeslin as bl

TALL, WIDE = (25, 3), (7, 10)
COEF_PRIORS = ("default", "precision", "penalty", "normal", "correlated")
INTERCEPTS = ("auto", "flat", "penalized", "normal", None)


def make_data(shape, seed=0, noise=0.7):
    """Columns with their own units and offsets, and a y far from 0."""
    rng, (rows, width) = np.random.default_rng(seed), shape
    units = np.exp(rng.uniform(-1, 1, width))
    X = (rng.standard_normal((rows, width)) + rng.standard_normal(width)) * units
    return X, 2 + X @ (rng.standard_normal(width) / units) + noise * rng.standard_normal(rows)


class Noise(NamedTuple):
    site: str
    written: Any
    log_density: Any = None
    support: tuple[float, float] = (1e-7, 1e4)


def noises(sd_y):
    return {
        "known": Noise("sigma", 0.75),
        "known variance": Noise("variance", 0.75**2),
        "default": Noise("sigma", None, stats.expon(scale=sd_y).logpdf),
        "half normal": Noise("sigma", dist.HalfNormal(2.0), stats.halfnorm(scale=2).logpdf),
        "log normal": Noise("sigma", dist.LogNormal(0.0, 0.5), stats.lognorm(0.5).logpdf),
        "uniform": Noise(
            "sigma", dist.Uniform(0.25, 3), stats.uniform(0.25, 2.75).logpdf, (0.25, 3)
        ),
        "inverse gamma": Noise(
            "variance", dist.InverseGamma(3.0, 2.0), stats.invgamma(3, scale=2).logpdf, (1e-3, 1e6)
        ),
        "flat": Noise("sigma", "flat", np.zeros_like),
        "jeffreys": Noise("sigma", "jeffreys", lambda value: -np.log(value)),
        "flat variance": Noise("variance", "flat", np.zeros_like, (1e-5, 1e5)),
    }


@dataclass(frozen=True)
class Case:
    coef: str = "precision"  # one of COEF_PRIORS, "flat" or "learned"
    intercept: str | None = "auto"
    noise: str = "known"
    standardize: bool = False
    shape: tuple[int, int] = TALL

    def __str__(self):
        parts = [self.coef, self.intercept, self.noise, "x".join(map(str, self.shape))]
        return "-".join(map(str, parts + ["standardized"] * self.standardize))

    @cached_property
    def data(self):
        return make_data(self.shape)

    @cached_property
    def noise_prior(self):
        return noises(self.data[1].std())[self.noise]

    @cached_property
    def gaussian(self):
        """The mean and covariance that `prior=` is given."""
        rng, size = np.random.default_rng(1), self.shape[1] + (self.intercept == "penalized")
        root = rng.standard_normal((size, size))
        covariance = root @ root.T / size + 0.3 * np.eye(size)
        diagonal = np.diag(np.diag(covariance))
        mean = rng.standard_normal(size).round(3)
        return mean, diagonal if self.coef == "normal" else covariance

    def model(self):
        mean, covariance = self.gaussian
        coef = {
            "default": dict,
            "flat": lambda: {"precision": 0},
            "precision": lambda: {"precision": 2.5},
            "penalty": lambda: {"penalty": 2.5},
            "learned": lambda: {"precision": dist.Gamma(3.0, 2.0)},
            "normal": lambda: {"prior": dist.Normal(mean, np.sqrt(np.diag(covariance)))},
            "correlated": lambda: {"prior": dist.MultivariateNormal(mean, covariance)},
        }[self.coef]()
        intercept = dist.Normal(1.0, 0.5) if self.intercept == "normal" else self.intercept
        noise = {self.noise_prior.site: self.noise_prior.written}
        return bl.RidgeRegression(
            intercept=intercept, standardize=self.standardize, **coef, **noise
        )

    def posterior(self):
        return self.model().condition(*self.data)

    def design(self, X):
        return X if self.intercept is None else np.column_stack([np.ones(len(X)), X])

    def weights(self, parameters):
        """A fit's intercept and coef, side by side."""
        if self.intercept is None:
            return parameters["coef"]
        return np.concatenate([parameters["intercept"][..., None], parameters["coef"]], axis=-1)

    @cached_property
    def prior(self):
        """Mean, precision and log normaliser; the parts `tied` are to be multiplied by lambda."""
        (X, y), width = self.data, self.shape[1]
        default = self.coef == "default"
        mean, tied, own = np.zeros(width + 1), *np.zeros((2, width + 1, width + 1))
        under = slice(0 if self.intercept == "penalized" else 1, None)
        if self.coef in ("normal", "correlated"):
            mean[under], tied[under, under] = self.gaussian[0], np.linalg.inv(self.gaussian[1])
        elif self.coef != "flat":
            tied[under, under] = np.eye(width + 1)[under, under] / (2.5 * y.std()) ** (2 * default)
        if self.intercept == "normal":
            mean[0], own[0, 0] = 1.0, 0.5**-2
        if at_means := default and self.intercept == "auto":
            mean[0], own[0, 0] = y.mean(), (2.5 * y.std()) ** -2

        # The prior is written for change @ (intercept, coef).
        change = np.diag(np.append(1.0, X.std(axis=0) ** (default or self.standardize)))
        change[0, 1:] = X.mean(axis=0) * (at_means or self.standardize)
        proper = np.diag(tied + own) > 0
        log_normaliser = np.linalg.slogdet((tied + own)[proper][:, proper] / (2 * np.pi))[1] / 2
        log_normaliser += np.log(np.diag(change))[proper].sum()
        keep = slice(int(self.intercept is None), None)
        change, mean, tied, own = change[keep, keep], mean[keep], tied[keep, keep], own[keep, keep]
        return (
            np.linalg.solve(change, mean),
            change.T @ tied @ change,
            change.T @ own @ change,
            log_normaliser,
        )

    def given(self, scales):
        """For arrays of the unknown scales: sigma^2, the weights' posterior, and two log densities.

        They are the joint density of y and the scales, at the best weights and over all weights.
        """
        (X, y), (mean, tied, own, log_normaliser), noise = self.data, self.prior, self.noise_prior
        value = scales.get(noise.site, np.array([noise.written]))
        variance, log_prior = value ** (2 if noise.site == "sigma" else 1), 0.0
        strength = {"precision": 2.5, "penalty": 2.5 / variance}.get(self.coef, 1.0)
        if noise.log_density:
            log_prior = noise.log_density(value)
        if self.coef == "learned":
            strength = scales["precision"]
            log_prior = log_prior + stats.gamma(3, scale=0.5).logpdf(strength)
        variance, strength = np.broadcast_arrays(variance, strength)

        Z, precision = self.design(X), strength[:, None, None] * tied + own
        curvature = Z.T @ Z / variance[:, None, None] + precision
        covariance = np.linalg.inv(curvature)
        pull = Z.T @ (y - Z @ mean) / variance[:, None]
        shift = np.linalg.solve(curvature, pull[..., None])[..., 0]
        peak = (
            stats.norm.logpdf(y, (mean + shift) @ Z.T, np.sqrt(variance)[:, None]).sum(axis=1)
            + log_prior
            + log_normaliser
            + np.linalg.matrix_rank(tied) * np.log(strength) / 2
            - np.einsum("gi,gij,gj->g", shift, precision, shift) / 2
        )
        total = peak - np.linalg.slogdet(curvature / (2 * np.pi))[1] / 2
        return variance, mean + shift, covariance, peak, total

    @property
    def supports(self):
        noise = self.noise_prior
        unknown = {noise.site: noise.support} if noise.log_density else {}
        return unknown | ({"precision": (1e-4, 40.0)} if self.coef == "learned" else {})

    def mode(self):
        """The weights and the scales at the joint mode."""
        bounds = np.log(list(self.supports.values()))

        def scales(logs):
            return dict(zip(self.supports, np.exp(logs)[:, None]))

        logs = np.zeros(len(bounds))
        if len(logs):
            # There may be two modes, so start from the best of a scan.
            scan = np.array(list(itertools.product(np.arange(-4.1, 3, 0.2), repeat=len(logs))))
            peaks = self.given(dict(zip(self.supports, np.exp(scan.T))))[3]
            logs = optimize.minimize(
                lambda logs: -self.given(scales(logs))[3][0],
                scan[peaks.argmax()],
                method="Nelder-Mead",
                bounds=bounds,
                options={"xatol": 1e-8, "fatol": 1e-12},
            ).x
        return self.given(scales(logs))[1][0], dict(zip(self.supports, np.exp(logs)))


class Dense:
    """A case's posterior, as a mixture over Gauss-Legendre nodes in the log of each scale."""

    def __init__(self, case, upper=None):
        self.case, axes, log_widths = case, [], np.zeros(())
        supports = case.supports
        if case.coef == "learned" or case.shape[0] <= case.shape[1]:
            # The dense inverse fails at a smaller sigma, where these cases have no mass.
            supports = {
                site: (max(low, 1e-3), min(high, 400)) for site, (low, high) in supports.items()
            }
        nodes, weights = special.roots_legendre(600 if len(supports) < 2 else 200)
        for site, (low, high) in supports.items():
            low, high = np.log([low, (upper or {}).get(site, high)])
            axes.append(low + (high - low) * (nodes + 1) / 2)
            log_widths = np.add.outer(log_widths, np.log(weights * (high - low) / 2) + axes[-1])
        grids = np.meshgrid(*axes, indexing="ij")
        self.scales = {site: np.exp(grid).ravel() for site, grid in zip(supports, grids)}
        self.variance, self.means, self.covariances, _, total = case.given(self.scales)
        self.log_evidence = special.logsumexp(total + log_widths.ravel())
        self.shares = np.exp(total + log_widths.ravel() - self.log_evidence)
        self.mean = self.shares @ self.means
        gaps = self.means - self.mean
        within = np.tensordot(self.shares, self.covariances, 1)
        self.covariance = within + (gaps.T * self.shares) @ gaps
        self.sd = np.sqrt(np.diag(self.covariance))

    def scale_moments(self, site):
        values = np.sqrt(self.variance) if site == "sigma" else self.scales[site]
        mean = self.shares @ values
        return mean, np.sqrt(self.shares @ (values - mean) ** 2)

    def cdf(self, rows, values, noisy=False):
        """P(row . weights <= value) for each row, with the noise added if `noisy`."""
        variances = np.einsum("ri,gij,rj->gr", rows, self.covariances, rows, optimize=True)
        sds = np.sqrt(variances + noisy * self.variance[:, None])
        return self.shares @ special.ndtr((values - self.means @ rows.T) / sds)

    def scale_cdf(self, site, value):
        return np.exp(Dense(self.case, {site: value}).log_evidence - self.log_evidence)


# Unknown scales, crossed with enough of the rest that every pair of code paths meets.
UNKNOWN_SCALES = [
    Case("default", "auto", "default"),
    Case("precision", "flat", "default"),
    Case("precision", "penalized", "jeffreys"),
    Case("precision", "normal", "uniform", standardize=True),
    Case("penalty", None, "inverse gamma"),
    Case("penalty", "penalized", "half normal", standardize=True),
    Case("penalty", "normal", "flat"),
    Case("normal", "flat", "flat variance"),
    Case("correlated", "penalized", "default"),
    Case("flat", "auto", "flat"),
    Case("flat", "normal", "default"),
    Case("learned", "flat", "known variance"),
    Case("learned", "penalized", "default"),
    Case("learned", "normal", "inverse gamma", standardize=True),
    Case("penalty", "flat", "inverse gamma", shape=WIDE),
    Case("penalty", "penalized", "log normal", shape=WIDE),
    Case("correlated", "normal", "log normal", shape=WIDE),
    Case("learned", None, "known", shape=WIDE),
]
KNOWN_SCALES = [
    Case(coef, intercept, "known", standardize, shape)
    for shape in (TALL, WIDE)
    for coef in COEF_PRIORS + ("flat",) * (shape == TALL)
    for intercept in INTERCEPTS
    for standardize in (False, True)
]
