"""Coordinates in which NUTS can sample the horseshoe, whose own are a funnel."""

import math
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from scipy import linalg, sparse

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.core.runtime import namespace
from bayeslin.inference.warmup import Whitening
from bayeslin.models.regression.linearised import information
from bayeslin.models.regression.priors.horseshoe import prior_precision
from bayeslin.models.regression.solve.starts import RegressionDensity


class HorseshoeCoordinates(RegressionDensity):
    """The horseshoe's density, with each coefficient measured in its own posterior sds.

    A coefficient near 0 is as narrow as its prior, so coef / prior sd is the coordinate for it: the
    non-centred form. One that the data pins down wants coef itself. Both are served by

        coef = z / sqrt(1 / v + h),

    where v is its prior variance and h the curvature of the likelihood. The intercept is
    measured at the column means.
    """

    @cached_property
    def _curvature(self) -> float:
        """h, for a standardised column."""
        likelihood = self.prior.likelihood
        if "sigma" in likelihood.arguments:
            return self.count / likelihood.known.get("sigma", self._sigma) ** 2
        return self.count * information(likelihood, self.rows) / self.spread.response_sd**2

    @cached_property
    def _sigma(self) -> float:
        """From forward selection, for as long as a column explains more than the best of noise."""
        if sparse.issparse(self.rows.X) or self.prior.likelihood.family.link != "identity":
            return self.spread.response_sd
        (X, y), chosen = self._standardised(), []
        residuals, threshold = y, 2 * np.log(X.shape[1] + 1) / self.count
        for _ in range(min(X.shape[1], len(X) // 4, 50)):
            products = np.abs(X.T @ residuals)
            if products.max() ** 2 <= threshold * residuals @ residuals:
                break
            chosen.append(products.argmax())
            residuals = y - X[:, chosen] @ linalg.lstsq(X[:, chosen], y)[0]
        return max(float(np.linalg.norm(residuals)), 1e-6 * self.spread.response_sd)

    def _vectors(self, z: Numeric) -> tuple[Numeric, Numeric]:
        """The program's coordinates, and log |d vector / d z| up to a constant."""
        xp, leading = namespace(z), z.shape[:-1]
        parts = {name: z[..., self.at(name)[0] : self.at(name)[-1] + 1] for name in self.shapes}
        scales = (xp.exp(parts[name]) for name in ("global_scale", "local_scale", "slab"))
        sd = (prior_precision(*scales) + self._curvature) ** -0.5
        coef = (parts["coef"] * sd).reshape(*leading, -1, len(self.columns)) / self.spread.sd
        parts["coef"], shift = coef.reshape(*leading, -1), coef @ self.spread.mean
        if self._has_free_intercept:
            parts["intercept"] = parts["intercept"] - shift
        if "cutpoints" in parts:
            first = np.eye(self.shapes["cutpoints"][0])[0]
            parts["cutpoints"] = parts["cutpoints"] + shift * first
        return xp.concatenate(list(parts.values()), axis=-1), xp.log(sd).sum(axis=-1)

    @property
    def _has_free_intercept(self) -> bool:
        at = self.at("intercept")
        return len(at) == math.prod(self.prior.classes) and not self.is_constrained[at].any()

    def energy(self, vector: Numeric, jacobian: Numeric) -> Numeric:
        mapped, log_jacobian = self._vectors(jnp.asarray(vector))
        return super().energy(mapped, jacobian) - jacobian * log_jacobian

    def parameters(self, vectors: Array) -> Parameters:
        return super().parameters(self._vectors(vectors)[0])

    def rough_gaussian(self) -> Whitening:
        prior, centre, scale = self.prior.coef, np.zeros(self.size), np.full(self.size, 0.5)
        sigma = (self.count / self._curvature) ** 0.5
        logs = {"sigma": np.log(sigma), "variance": 2 * np.log(sigma), "df": 2.0}
        logs["global_scale"] = np.log(prior.global_scale * (sigma if prior.by_sigma else 1))  # type: ignore[union-attr]
        logs["slab"] = 2 * np.log(prior.slab_scale)  # type: ignore[union-attr]
        for name, value in logs.items():
            centre[self.at(name)] = value
        if self._has_free_intercept:
            centre[self.at("intercept")] = self.spread.response_mean
            scale[self.at("intercept")] = self._curvature**-0.5
        return Whitening(centre, scale)
