"""What every smooth shares. It is a sum of fixed functions of a row's inputs,

    f(x) = sum_j basis_j(x) weight_j,    weight_j ~ N(0, root_j^2),

and so a ridge regression whose penalty is learned. spline.py and gaussian_process.py each supply
a basis and a root.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import LOG_2PI, Array, Numeric, Parameters
from bayeslin.core.sites import Site
from bayeslin.data.layout import Rows
from bayeslin.models.regression.terms.base import NO_SD, Effects, Values


@dataclass(frozen=True, eq=False)
class Smooth(Effects):
    name: str
    parameter: str | None
    classes: tuple[int, ...]
    start: int  # its first column in the rows' `parameter_X`
    inputs: tuple[str, ...]  # the names of those columns
    sd: dist.Distribution | None

    # Whether the site of the effects holds the weights themselves, or else u = weights / root.
    is_centred: ClassVar[bool] = True

    @property
    @abstractmethod
    def axes(self) -> dict[str, Any]:
        """Those of the effects, with their labels, but for any of classes."""

    @property
    @abstractmethod
    def middle(self) -> Array:
        """Inputs at which the basis surely serves."""

    @abstractmethod
    def basis(self, rows: Rows) -> Array:
        """Rows x weights."""

    @abstractmethod
    def scale_sites(self) -> dict[str, Site]: ...

    def df_texts(self, df: Array) -> list[str]:
        """From those of its weights, for each class and curve."""
        return [f"{self.name} {df.sum():.1f}"]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def columns(self, rows: Any) -> Array:
        """Rows x inputs."""
        return rows.parameter_X[:, self.start : self.start + len(self.inputs)]

    def sites(self, taken: list[str], classes: dict[str, Any]) -> tuple[dict[str, Site], Site]:
        """Those of the scales, and that of the effects."""
        return self.scale_sites(), Site(classes | self.axes)

    def effect_sds(self, root: Numeric) -> Numeric:
        """The site of the effects holds u times these."""
        return root if self.is_centred else 0 * root + 1

    def _sds_in_every_class(self, root: Array) -> Array:
        return np.tile(self.effect_sds(root), math.prod(self.classes))

    def log_prior(self, root: Array, effects: Array) -> Array:
        sds = self._sds_in_every_class(root)
        return -np.sum(((effects / sds) ** 2 + LOG_2PI) / 2 + np.log(sds), axis=-1)

    def prior_slopes(self, root: Array, effects: Array) -> Array:
        return -effects / self._sds_in_every_class(root) ** 2

    def design(self, rows: Rows, points: Parameters) -> tuple[Array, Array]:
        effects = points[self.effects_site]
        weights = effects.reshape(len(effects), *self.classes, self.size)
        if not self.is_centred:
            weights = weights * np.expand_dims(self.root(points), (1,) * len(self.classes))
        return self.basis(rows), weights

    def on_bounds(self, points: Parameters) -> Parameters:
        sd, effects = points[self.sd_site], points[self.effects_site]
        varies = np.expand_dims(sd > NO_SD, (*range(1, 1 + len(self.classes)), -1))
        return {self.sd_site: sd * (sd > NO_SD), self.effects_site: np.where(varies, effects, 0.0)}

    def text(self) -> str:
        return self.name + "[k]" * len(self.classes)

    def _flat_effects(self, values: Values) -> Numeric:
        return values[self.effects_site].reshape(*self.classes, self.size)
