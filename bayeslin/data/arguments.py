"""Checks on the options that users pass."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from bayeslin._common import listing
from bayeslin.errors import DataError


def is_number(value: Any) -> bool:
    """Whether this is one real number, be it Python's, NumPy's or JAX's."""
    if hasattr(value, "dtype") and np.ndim(value) == 0:
        return np.dtype(value.dtype).kind in "iuf"
    return isinstance(value, Real) and not isinstance(value, bool)


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise DataError(f"{name}={value!r} is not an option. Use one of {listing(choices, 12)}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise DataError(f"{name}={value!r} is not an option. Use True or False.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not (is_number(value) and math.isfinite(value) and value == int(value) and value >= least):
        raise DataError(f"{name}={value!r} is not allowed. Give a whole number, {least} or more.")
    return int(value)


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    if not (is_number(value) and math.isfinite(value) and (value >= 0 if or_zero else value > 0)):
        bound = "0 or more" if or_zero else "above 0"
        raise DataError(f"{name}={value!r} is not allowed. Give a finite number, {bound}.")
    return float(value)


def check_probability(name: str, value: Any) -> float:
    if not (is_number(value) and 0 < value < 1):
        raise DataError(f"{name}={value!r} is not allowed. Give a number between 0 and 1, as 0.9.")
    return float(value)
