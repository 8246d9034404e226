"""A likelihood that changes another: by censoring it, say, or by adding zeros."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from bayeslin._common import Array, Numeric
from bayeslin.models.regression.likelihoods.base import Likelihood
from bayeslin.models.regression.likelihoods.tails import LogTails, TailsAt
from bayeslin.models.source import Source

LogDensity = Callable[..., Numeric]


def _as_base(name: str) -> Any:
    return property(lambda self: getattr(self.base, name))


@dataclass(frozen=True, repr=False)
class Wrapper(Likelihood):
    """Whatever a subclass does not change is the base's."""

    base: Likelihood

    _own_arguments: ClassVar[tuple[str, ...]] = ()  # the parameters and details that it alone reads

    link, _name, _support, _rule = map(_as_base, ("link", "_name", "_support", "_rule"))
    _is_built_in, _is_log_concave = _as_base("_is_built_in"), _as_base("_is_log_concave")
    _limits, _scales_curvature = _as_base("_limits"), _as_base("_scales_curvature")
    _sums_its_tails, _adds_zeros = _as_base("_sums_its_tails"), _as_base("_adds_zeros")
    _mean_link, _takes_trials = _as_base("_mean_link"), _as_base("_takes_trials")
    _innermost, _share_needs_trials = _as_base("_innermost"), _as_base("_share_needs_trials")

    @abstractmethod
    def _logs(self, of_base: LogDensity, y: Numeric, predictor: Numeric, **own: Any) -> Numeric:
        """Its log density, from the base's; or its kernel, from the base's kernel."""

    def _log_density(self, y: Numeric, predictor: Numeric, **own: Any) -> Numeric:
        return self._logs(self.base._log_density, y, predictor, **own)

    def _log_kernel(self, y: Numeric, predictor: Numeric, **own: Any) -> Numeric:
        return self._logs(self.base._log_kernel, y, predictor, **own)

    @property
    def _has_scores(self) -> bool:
        return super()._has_scores and self.base._has_scores

    def priors(self, scale: float) -> dict[str, Any]:
        return self.base.priors(scale)

    def _log_tails_anywhere(self, x: Numeric, predictor: Numeric, **own: Any) -> LogTails:
        return self.base._log_tails_anywhere(x, predictor, **self._for_base(own))

    def _mean(self, predictor: Array, **own: Any) -> Array:
        return self.base._mean(predictor, **self._for_base(own))

    def _variance(self, predictor: Array, **own: Any) -> Array:
        return self.base._variance(predictor, **self._for_base(own))

    def _draw(self, rng: np.random.Generator, predictor: Array, **own: Any) -> Array:
        return self.base._draw(rng, predictor, **self._for_base(own))

    def _unit(self, **own: Any) -> Numeric:
        return self.base._unit(**self._for_base(own))

    def _rising_ends(self, y: Array, trials: Array | None = None, **details: Array) -> Array:
        return self.base._rising_ends(y, trials, **details)

    def _scale(self, sd: float, centre: float) -> float:
        return self.base._scale(sd, centre)

    def _typical(self, scale: float) -> dict[str, float]:
        return self.base._typical(scale)

    def _text(self, predictor: str, shown: dict[str, str]) -> str:
        return self.base._text(predictor, shown)

    def _written(self, name: str) -> Any:
        return vars(self)[name] if name in vars(self) else self.base._written(name)

    def _without_priors(self) -> Self:
        priors = dict.fromkeys(vars(self).keys() & self._own_arguments)
        return replace(self, base=self.base._without_priors(), **priors)

    def _for_base(self, own: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in own.items() if name not in self._own_arguments}

    def _base_code(self, source: Source, arguments: list[str]) -> str:
        return self.base._code(source, list(self._for_base(dict.fromkeys(arguments))))


class Bounded(Wrapper):
    """One that reads each row's bounds. A row that is only to be predicted has none."""

    @property
    def _is_built_in(self) -> bool:
        """A sum over the counts cannot be compiled for unknown trials, so it needs the program."""
        return self.base._is_built_in and not self._sums_its_tails

    def _bounds(self, own: dict[str, Any]) -> list[Numeric]:
        """The low one and the high one. Each is None if no row has one on that side."""
        return [own.get(name) for name in self._own_arguments]

    def _base_tails(self, predictor: Numeric, own: dict[str, Any]) -> TailsAt:
        return partial(self.base._log_tails_anywhere, predictor=predictor, **self._for_base(own))

    def _bounds_code(self, arguments: list[str]) -> str:
        return ", ".join(f"{one}={one}" for one in self._own_arguments if one in arguments)
