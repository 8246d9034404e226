"""What a likelihood supplies."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array, Numeric
from bayeslin._records import UserExtensible
from bayeslin.core.notation import distribution_text
from bayeslin.data.arguments import check_positive, is_number
from bayeslin.models.regression.likelihoods.links import LINKS
from bayeslin.models.regression.likelihoods.special import bounded_exp
from bayeslin.models.regression.likelihoods.tails import LogTails, extended
from bayeslin.models.regression.priors.hyperparameters import read_hyperprior
from bayeslin.models.source import Source

CURVATURE_POWERS = {"sigma": -2, "variance": -1, "concentration": 1, "shape": 2}


class Likelihood(UserExtensible, ABC):
    """The distribution of y, given the linear predictor.

    A subclass needs only `distribution`, and `priors` if it has parameters of its own. If y counts
    successes, give `distribution` an argument `trials`. To be censored or truncated, the
    distribution needs a `cdf`.

    Attributes
    ----------
    link
        `"identity"`, `"log"` or `"logit"`: the function of y's mean, or of its centre, that the
        predictor stands for. It sets the units of the default prior.
    """

    link: str = "identity"

    def priors(self, scale: float) -> dict[str, Any]:
        """For each of its own parameters, a NumPyro distribution, a known number or `"flat"`.

        `scale` is the sd of y under the identity link, and otherwise 1. A flat one is positive.
        """
        return {}

    @abstractmethod
    def distribution(self, predictor: Numeric, *parameters: Any, **by_name: Any) -> Any:
        """The NumPyro distribution of y. Each parameter in `priors` is passed by name."""

    # A likelihood of the library restates its distribution in the next four, so that a new table
    # compiles nothing. The first two must serve NumPy and JAX alike. Every method here takes the
    # parameters by name, and test_each_likelihood.py holds each to `distribution`.

    def _log_density(self, y: Numeric, predictor: Numeric, *own: Any, **by_name: Any) -> Numeric:
        raise NotImplementedError

    def _log_tails(self, x: Numeric, predictor: Numeric, *own: Any, **by_name: Any) -> LogTails:
        """For an x inside the support."""
        raise NotImplementedError

    def _variance(self, predictor: Array, *own: Any, **by_name: Any) -> Array:
        raise NotImplementedError

    def _draw(self, rng: np.random.Generator, predictor: Array, *own: Any, **by_name: Any) -> Array:
        """One y for each entry of the predictor."""
        raise NotImplementedError

    # The rest have defaults.

    _name: ClassVar[str] = ""  # as Regression() takes it
    _support: ClassVar[Any] = None  # a NumPyro constraint on y
    _rule: ClassVar[str] = ""  # what y must be, and what to do if it is not
    _notation: ClassVar[str] = ""  # for printing, with {predictor} and each parameter in braces
    _numpyro: ClassVar[str] = ""  # for source()
    _is_log_concave: ClassVar[bool] = False  # in the predictor. If not, outliers may make a mode
    _limits: ClassVar[dict[str, str]] = {}  # the likelihood that it becomes as a parameter grows
    # The parameters to a power of which the curvature in the predictor is proportional.
    _scales_curvature: ClassVar[tuple[str, ...]] = ("sigma", "variance")
    _sums_its_tails: ClassVar[bool] = False  # over every count, so that the trials set the work
    _adds_zeros: ClassVar[bool] = False
    _share_needs_trials: ClassVar[bool] = False  # whether the mean share of successes reads them

    def _mean(self, predictor: Array, *own: Any, **by_name: Any) -> Array:
        """The mean of y, or of its share of the trials; for Student's t, its centre."""
        if self.link in LINKS:
            return LINKS[self.link].cdf(predictor)
        return bounded_exp(predictor) if self.link == "log" else predictor

    @property
    def _mean_link(self) -> str:
        """ "identity" if the mean is the predictor, and "log" if it is a multiple of its exp."""
        return self.link if self._is_built_in else ""

    def _log_kernel(self, y: Numeric, predictor: Numeric, *own: Any, **by_name: Any) -> Numeric:
        """For NUTS: log p(y), less any costly term of y alone. At a count of 0 that must be 0."""
        return self._log_density(y, predictor, *own, **by_name)

    def _scores(self, y: Array, predictor: Array, *own: Any, **by_name: Any) -> dict[str, Array]:
        """The derivatives of log p(y) in "predictor" and each parameter. Or else JAX finds them."""
        raise NotImplementedError

    def _scale(self, sd: float, centre: float) -> float:
        """What `priors` is given, if the linear predictor has this unit and centre."""
        return sd

    def _typical(self, scale: float) -> dict[str, float]:
        """Where a search for each parameter may start. One that is left out starts mid-range."""
        return {"sigma": scale, "variance": scale**2}

    def _unit(self, **own: Any) -> Numeric:
        """The change in the predictor over which the log density bends."""
        return own.get("sigma", 1.0)

    def _rising_ends(self, y: Array, trials: Array | None = None, **details: Array) -> Array:
        """-1 for a row whose likelihood keeps rising as its predictor falls, +1 as it grows.

        It is NaN for a row whose likelihood does not depend on the predictor.
        """
        if not (self._is_built_in and self._support.is_discrete):
            return np.zeros(len(y))
        return 1.0 * (y == (np.inf if trials is None else trials)) - (y == 0)

    def _log_tails_anywhere(self, x: Numeric, predictor: Numeric, **own: Any) -> LogTails:
        def within(inner: Numeric) -> LogTails:
            return self._log_tails(inner, predictor, **own)

        return extended(within, x, self._support, own.get("trials"))

    def _text(self, predictor: str, shown: dict[str, str]) -> str:
        """The distribution in statistical notation. `shown` has each parameter's name or value."""
        if self._notation and self._is_built_in:
            return self._notation.format(predictor=predictor, **shown)
        return f"{type(self).__name__}({', '.join([predictor, *shown.values()])})"

    def _code(self, source: Source, arguments: list[str]) -> str:
        """The distribution as source text, in terms of `predictor` and the named variables."""
        if self._numpyro and self._is_built_in:
            return self._numpyro
        function = source.keyword("distribution", self.distribution)  # it is passed in as it is
        return f"{function}({', '.join(['predictor', *(f'{one}={one}' for one in arguments)])})"

    # What the library asks about any likelihood.

    @property
    def _is_built_in(self) -> bool:
        """A user's likelihood has only `distribution`, and its `link` need not give its mean."""
        return type(self).__module__.startswith("bayeslin.")

    @property
    def _has_scores(self) -> bool:
        return self._is_built_in and type(self)._scores is not Likelihood._scores

    @property
    def _takes_trials(self) -> bool:
        arguments = inspect.signature(self.distribution).parameters
        return "trials" in arguments and "trials" not in self.priors(1.0)

    @property
    def _innermost(self) -> "Likelihood":
        """The likelihood without any censoring, added zeros or other wrapper."""
        return self

    def _written(self, name: str) -> Any:
        """The argument that was given for one of its parameters; None for the default."""
        return getattr(self, name, None)

    def _without_priors(self) -> Self:
        """A built-in likelihood, as a key under which its compiled code can be shared."""
        return replace(self, **{name: None for name in vars(self) if name != "link"})  # type: ignore[type-var]

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            return distribution_text(value) if isinstance(value, dist.Distribution) else repr(value)

        given = [f"{name}={shown(one)}" for name, one in vars(self).items() if one is not None]
        return f"{type(self).__name__}({', '.join(given)})"


class OfClasses(Likelihood):
    """A likelihood for labels."""

    link = "logit"
    _support = dist.constraints.nonnegative_integer
    _is_log_concave = True

    @abstractmethod
    def _log_probabilities(self, predictor: Array, *parameters: Any, **by_name: Any) -> Array:
        """In NumPy, with the classes along a last axis."""


@dataclass(frozen=True, repr=False)
class WithConcentration(Likelihood):
    """A likelihood whose one parameter says how closely y keeps to its mean."""

    concentration: Any = None

    def __post_init__(self) -> None:
        check_parameter("concentration", self.concentration)

    def priors(self, scale: float) -> dict[str, Any]:
        # Its middle 95% runs from 0.07 to 1,300. It falls to 0 at both ends, which leaves a mode.
        default = dist.LogNormal(np.log(10 * scale), 2.5)
        return {"concentration": or_default(self.concentration, default)}

    def _typical(self, scale: float) -> dict[str, float]:
        return {"concentration": 10 * scale}

    def _scale(self, sd: float, centre: float) -> float:
        return 1.0


def check_parameter(name: str, written: Any) -> None:
    """For a positive parameter of a built-in likelihood."""
    if is_number(written):
        check_positive(name, written)
    elif written is not None:
        read_hyperprior(name, written)


def or_default(written: Any, default: Any) -> Any:
    return default if written is None else written


def positive_rule(name: str) -> str:
    return (
        f"The {name} likelihood needs y above 0, and so every time must be. If some are truly 0, "
        f"use 'hurdle_{name}'; if they were rounded down, write interval(low, high). For counts "
        "use 'negative_binomial', and for values of either sign 'student_t'."
    )
