"""Records as JSON and arrays. Decoding builds only registered records and NumPyro distributions."""

import contextlib
import copy
import dataclasses
import datetime
import inspect
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from bayeslin._common import Array
from bayeslin._records import RECORDS, UserExtensible
from bayeslin.errors import DataError

INLINE_VALUES = 8  # smaller arrays, the empty ones among them, go into the JSON
MATRICES = ("covariance_matrix", "precision_matrix", "scale_tril")


def constructor_arguments(distribution: dist.Distribution) -> dict[str, Any]:
    """What would rebuild a NumPyro distribution."""
    if isinstance(distribution, dist.MultivariateNormal):
        # NumPyro derives the other matrices in float32, so the widest is the one it was given.
        held = [name for name in MATRICES if vars(distribution).get(name) is not None]
        names = ["loc", max(held, key=lambda name: vars(distribution)[name].dtype.itemsize)]
    else:
        names = list(inspect.signature(type(distribution).__init__).parameters)[1:]
    found = {name: getattr(distribution, name, None) for name in names if name != "validate_args"}
    return {name: value for name, value in found.items() if value is not None}


class Encoder:
    """Collects the large arrays in `arrays`. With `strict`, refuses what would not load."""

    def __init__(self, strict: bool = True) -> None:
        self.arrays: list[Array] = []
        self.strict, self._places = strict, dict[int, int]()
        self._tags = {cls: tag for tag, cls in RECORDS.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if type(value) in self._tags:
            if self.strict and hasattr(value, "check_saveable"):
                value.check_saveable()
            fields = {
                one.name: self.encode(getattr(value, one.name)) for one in dataclasses.fields(value)
            }
            return {"record": self._tags[type(value)], "fields": fields}
        if isinstance(value, UserExtensible):
            return {"user": type(value).__name__, "attributes": self._attributes(value)}
        if isinstance(value, dist.Distribution):
            return self._distribution(value)
        if sparse.issparse(value):
            return {"csr": self.encode([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biuf":
            return self._array(np.asarray(value))
        if type(value) is datetime.date:
            return {"date": value.isoformat()}
        if not self.strict:
            return repr(value)
        raise DataError(
            f"{value!r}, of type {type(value).__name__}, cannot be saved. Labels must be text, "
            "numbers, booleans, dates or tuples of these: convert them, as with y.astype(str)."
        )

    def _attributes(self, instance: Any) -> dict[str, Any]:
        """Those that a file can hold. The others will come from the instance given to `load`."""
        found = {}
        for name, value in vars(instance).items():
            with contextlib.suppress(DataError):
                found[name] = self.encode(value)
        return found

    def _array(self, array: Array) -> Any:
        if array.size <= INLINE_VALUES:
            return {
                "values": array.ravel().tolist(),
                "shape": list(array.shape),
                "type": array.dtype.name,
            }
        if id(array) not in self._places:
            self._places[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._places[id(array)]}

    def _distribution(self, value: dist.Distribution) -> Any:
        name = type(value).__name__
        refusal = DataError(
            f"A prior of type {name} cannot be saved. Use a distribution from NumPyro that is made "
            "from numbers alone, as HalfNormal(1) is; for a flat scale write 'flat'."
        )
        arguments = constructor_arguments(value)
        if self.strict and _distribution_type(name) is not type(value):
            raise refusal
        try:
            encoded = {key: self.encode(item) for key, item in arguments.items()}
            if self.strict:
                inspect.signature(type(value).__init__).bind(value, **arguments)
        except (DataError, TypeError):
            raise refusal from None
        return {"distribution": name, "arguments": encoded}


def _distribution_type(name: str) -> Any:
    found = getattr(dist, name, None) or getattr(dist.truncated, name, None)
    return found if isinstance(found, type) and issubclass(found, dist.Distribution) else None


def decode(value: Any, arrays: Any, supplied: Sequence[Any] = ()) -> Any:
    """`arrays` maps a number to an array. `supplied` holds instances of the user's own classes."""

    def inner(item: Any) -> Any:
        return decode(item, arrays, supplied)

    match value:
        case list():
            return [inner(item) for item in value]
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return {inner(key): inner(item) for key, item in pairs}
        case {"array": number}:
            return arrays[number]
        case {"values": values, "shape": shape, "type": kind}:
            return np.array(values, dtype=kind).reshape(shape)
        case {"csr": parts}:
            data, indices, starts, shape = inner(parts)
            matrix = sparse.csr_array((data, indices, starts), shape)
            matrix.check_format()
            return matrix
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"distribution": name, "arguments": arguments}:
            return _distribution_type(name)(**{key: inner(item) for key, item in arguments.items()})
        case {"record": tag, "fields": fields}:
            return _record(RECORDS[tag], {name: inner(item) for name, item in fields.items()})
        case {"user": name, "attributes": attributes}:
            for instance in map(copy.copy, supplied):
                if type(instance).__name__ == name:
                    vars(instance).update({key: inner(item) for key, item in attributes.items()})
                    return instance
            raise DataError(
                f"This fit uses your own family {name}, whose code is not in the file. Pass it: "
                f"load(path, families=[{name}()])."
            )
        case dict():
            raise ValueError(f"an entry has the unknown keys {list(value)}")
    return value


def _record(cls: Any, values: dict[str, Any]) -> Any:
    later = {one.name for one in dataclasses.fields(cls) if not one.init}
    made = cls(**{name: value for name, value in values.items() if name not in later})
    for name in later:
        object.__setattr__(made, name, values[name])
    if hasattr(made, "check_saveable"):
        made.check_saveable()
    return made


def alike(one: Any, other: Any) -> bool:
    """Whether two records are equal but for rounding."""
    encoders = Encoder(strict=False), Encoder(strict=False)

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, dict) and isinstance(b, dict):
            if "array" in a and "array" in b:
                left, right = encoders[0].arrays[a["array"]], encoders[1].arrays[b["array"]]
                return left.shape == right.shape and np.allclose(left, right, 1e-10, 0)
            return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and all(map(same, a, b))
        numbers = isinstance(a, float) and isinstance(b, float)
        return bool(np.isclose(a, b, 1e-10, 0)) if numbers else a == b

    return same(encoders[0].encode(one), encoders[1].encode(other))
