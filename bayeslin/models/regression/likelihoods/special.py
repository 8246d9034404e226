"""Special functions for NumPy and JAX alike, in forms that neither overflow nor cancel."""

from typing import Any

import jax.scipy.special
import numpy as np
import scipy.special

from bayeslin._common import LOG_2PI, Array, Numeric
from bayeslin.core.runtime import namespace

LARGEST_EXPONENT = 300.0  # so that even the square of an exponential is finite
LARGEST_RATE = 1e18  # of a count that is drawn, which must fit a 64-bit integer
STIRLING_FROM = 50.0  # from here on, three terms of the series are exact to rounding


def special(*arrays: Numeric) -> Any:
    """SciPy's functions for data, which then take no part in the compiled code; else JAX's."""
    return scipy.special if namespace(*arrays) is np else jax.scipy.special


def bounded_exp(x: Numeric) -> Numeric:
    xp = namespace(x)
    return xp.exp(xp.clip(x, -LARGEST_EXPONENT, LARGEST_EXPONENT))


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)). In place it is several times as fast as SciPy's, at a million rows."""
    values = np.asarray(np.negative(x, dtype=float))
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return np.reciprocal(values, out=values)


def log_sigmoid(x: Numeric) -> Numeric:
    if namespace(x) is np:  # NumPy's own logaddexp takes three times as long
        return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))
    return -namespace(x).logaddexp(0.0, -x)


def log1mexp(x: Numeric) -> Numeric:
    """log(1 - exp(x)). An x that has rounded to 0 counts as just below it."""
    xp = namespace(x)
    return xp.log(-xp.expm1(xp.minimum(x, -1e-100)))


def stirling_error(x: Numeric) -> Numeric:
    """log Gamma(x), less Stirling's (x - 1/2) log x - x + (1/2) log 2 pi.

    For large x that difference would be mostly rounding, so its series takes over.
    """
    xp = namespace(x)
    small, large = xp.minimum(x, 2 * STIRLING_FROM), xp.maximum(x, STIRLING_FROM / 2)
    direct = special(x).gammaln(small) - (small - 0.5) * xp.log(small) + small - LOG_2PI / 2
    series = (1 / 12 - (1 / 360 - large**-2 / 1260) * large**-2) / large
    return xp.where(x < STIRLING_FROM, direct, series)


def stirling_error_slope(x: Array) -> Array:
    inverse_square = 1 / np.maximum(x, STIRLING_FROM) ** 2
    series = -(1 / 12 - (1 / 120 - inverse_square / 252) * inverse_square) * inverse_square
    return np.where(x < STIRLING_FROM, scipy.special.digamma(x) - np.log(x) + 0.5 / x, series)


def log_rising(c: Numeric, k: Numeric) -> Numeric:
    """log(Gamma(c + k) / (Gamma(c) c^k)), which goes to 0 as c grows."""
    leading = (c + k - 0.5) * namespace(c, k).log1p(k / c) - k
    return leading + stirling_error(c + k) - stirling_error(c)


def log_rising_slope(c: Array, k: Array | float) -> Array:
    """The derivative of `log_rising` in c."""
    leading = np.log1p(k / c) - k / c + k / (2 * c * (c + k))
    return leading + stirling_error_slope(c + k) - stirling_error_slope(c)


def log_gamma_density(shape: Numeric, gap: Numeric) -> Numeric:
    """The log density of gap = log(y / its mean), for a gamma y.

    The textbook's form subtracts terms of the size of shape * log(shape). Here none is left.
    """
    xp = namespace(shape, gap)
    excess = gap - xp.expm1(xp.minimum(gap, LARGEST_EXPONENT))
    return shape * excess + (xp.log(shape) - LOG_2PI) / 2 - stirling_error(shape)


def log_gamma_density_slope(shape: Array, gap: Array | float) -> Array:
    """The derivative of `log_gamma_density` in the shape."""
    excess = gap - np.expm1(np.minimum(gap, LARGEST_EXPONENT))
    return excess + 0.5 / shape - stirling_error_slope(shape)
