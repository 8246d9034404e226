"""NumPyro's map between a vector of real numbers and a regression's sites, written in NumPy."""

from typing import Any

import numpy as np

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.core.runtime import namespace
from bayeslin.core.sites import Program
from bayeslin.inference.density import Density
from bayeslin.models.regression.priors.whole import RegressionPrior


def is_latent_gaussian(prior: RegressionPrior) -> bool:
    """Whether a built-in likelihood has weights that are Gaussian or flat, given a few scales."""
    likelihood, cutpoints = prior.likelihood, prior.cutpoints
    if not likelihood.family._is_built_in or prior.coef is not None:
        return False
    if prior.classes and (prior.gaussian.hyper.flat or prior.has_flat_intercept):
        return False  # they sum to 0 over the classes, in coordinates that are NumPyro's own
    if any(one.coef or one.intercept for one in likelihood.predicted):
        return False
    if cutpoints:
        return cutpoints.is_gaussian or cutpoints.known or not cutpoints.proper
    return prior.intercept is None


def ordered(coordinates: Numeric) -> Numeric:
    """Cutpoints, from the first of them and the logs of the gaps."""
    xp = namespace(coordinates)
    gaps = xp.concatenate([coordinates[..., :1], xp.exp(coordinates[..., 1:])], axis=-1)
    return gaps @ np.triu(np.ones((gaps.shape[-1],) * 2))


class Coordinates(Density):
    """Of every site but the effects, in the program's order. It never traces the program."""

    prior: RegressionPrior
    may_have_kinks = False

    def _site_shapes(self) -> dict[str, tuple[int, ...]]:
        prior = self.prior
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(prior.likelihood.unknown, ())
        shapes |= {name: site.shape for name, site in prior.likelihood.predicted_sites.items()}
        if prior.learns_precision:
            shapes["precision"] = ()
        shapes["coef"] = (*prior.classes, len(prior.gaussian.loc))
        if prior.has_intercept:
            shapes["intercept"] = prior.classes
        if prior.cutpoints and not prior.cutpoints.known:
            shapes["cutpoints"] = (prior.cutpoints.count,)
        for term in prior.effects:
            shapes |= {one.site: one.shape for one in term.scales} | self._effects_shape(term)
        return shapes

    def _effects_shape(self, term: Any) -> dict[str, tuple[int, ...]]:
        return {}

    def _read_program(self) -> None:
        free = {*self.prior.weight_sites, *(term.effects_site for term in self.prior.effects)}
        mapped = self._site_shapes().keys() - free | {"cutpoints"}
        self._lay_out({name: (one, name in mapped) for name, one in self._site_shapes().items()})
        self.is_constrained[self.at("cutpoints")[:1]] = False  # the rest are the logs of gaps

    def parameters(self, vectors: Array) -> Parameters:
        parts = {name: vectors[:, self.at(name)] for name in self.shapes}
        sites = {name: parts[name].reshape(len(vectors), *one) for name, one in self.shapes.items()}
        with np.errstate(over="ignore", invalid="ignore"):  # a search may try a point at a bound
            sites |= {one.site: one.values(parts[one.site]) for one in self.prior.all_scales}
            if "cutpoints" in sites:
                sites["cutpoints"] = ordered(sites["cutpoints"])
        return sites

    def vectors(self, points: Parameters) -> Array:
        parts = {name: points[name] for name in self.shapes}
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN says that it is out of range
            parts |= {one.site: one.coordinates(parts[one.site]) for one in self.prior.all_scales}
            if "cutpoints" in parts:
                cuts = parts["cutpoints"]
                parts["cutpoints"] = np.column_stack([cuts[:, 0], np.log(np.diff(cuts))])
        flattened = [one.reshape(len(one), len(self.at(name))) for name, one in parts.items()]
        return np.hstack(flattened, dtype=float)

    def outside_support(self, values: Parameters) -> None:
        """Such a value has NaN for its coordinate."""


class PriorCoordinates(Coordinates):
    """The same map, for a fit that has no rows."""

    def __init__(self, prior: RegressionPrior) -> None:
        self.prior = prior
        super().__init__(prior.program)


class WholeCoordinates(Coordinates):
    """With the effects too."""

    def __init__(self, program: Program, prior: RegressionPrior, sites: dict) -> None:
        self.prior, self._sites = prior, sites
        super().__init__(program)

    def __reduce__(self) -> tuple:
        return type(self), (self.program, self.prior, self._sites)

    def _effects_shape(self, term: Any) -> dict[str, tuple[int, ...]]:
        return {term.effects_site: self._sites[term.effects_site].shape}
