"""Laplace's approximation for a regression, in a form that a file can hold without the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from bayeslin._common import Array, Parameters
from bayeslin._records import record
from bayeslin.core.programs import row_of
from bayeslin.errors import ImproperPosteriorError
from bayeslin.inference.density import Density
from bayeslin.inference.exact import NO_MODE
from bayeslin.inference.laplace import Laplace, gaussian_at_mode
from bayeslin.inference.optimizers import minimise_near
from bayeslin.models.regression.checks.existence import RegressionObjective
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.coordinates import PriorCoordinates, is_latent_gaussian
from bayeslin.models.regression.solve.starts import RegressionDensity


@record("general_laplace")
@dataclass(frozen=True, eq=False)
class RegressionLaplace(Laplace):
    prior: RegressionPrior  # its program maps coordinates to sites
    map: Parameters | None

    @classmethod
    def of(cls, density: RegressionDensity, near: Parameters | None) -> Self:
        """Of several modes, it takes the one that is `near` these values."""
        tops = density.modes.found if density.may_have_several_modes else ()
        starts = tops[0].gaussian.centre[None] if len(tops) == 1 else None
        found = gaussian_at_mode(RegressionObjective(density, jacobian=True, starts=starts), near)
        # The MAP has no Jacobian. If there is one mode, it is a few steps from that centre.
        starts = None if len(tops) > 1 else found.centre[None]
        try:
            search = minimise_near(RegressionObjective(density, starts=starts), near)
            mode = row_of(density.parameters(search.vectors[-1:]), 0) if search.converged else None
        except ImproperPosteriorError:
            mode = None
        return cls(**found._asdict(), prior=density.prior, map=mode)

    @cached_property
    def _coordinates(self) -> Density:
        prior = self.prior
        return PriorCoordinates(prior) if is_latent_gaussian(prior) else Density(prior.program)

    def sites_of(self, vectors: Array) -> Parameters:
        return self.prior.likelihood.completed(self._coordinates.parameters(vectors))

    def mode(self) -> Parameters:
        if self.map is None:
            raise ImproperPosteriorError(NO_MODE)
        return self.prior.likelihood.completed(self.map)

    def portable(self) -> Self:
        return self
