"""The operations that JAX has traced, as a graph from which the numbers are set aside.

Two functions that differ only in their data have equal graphs. A graph can be run by JAX, or in
NumPy.
"""

import functools
import itertools
import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive

from bayeslin.core.callbacks import callback_in_float64
from bayeslin.core.disk_cache import NoCacheKey, cache_key
from bayeslin.core.loops import bounded_while
from bayeslin.core.numpy_operations import IN_NUMPY
from bayeslin.errors import DataError

LOOP_ROUNDS = 30  # a guess at the length of a `while` loop, to estimate the work
SIMPLIFIED = (0, 1, -1, 2, 0.5)  # the compiler does better for knowing these, as in x ** 2
ARITHMETIC = ("add", "sub", "mul", "div")
CALLS = ("jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call")


class Slot(NamedTuple):
    """Where a value is found: `store` is "computed", "arrays", "floats", "integers" or "fixed"."""

    store: str
    position: Any  # for a fixed scalar, its bytes
    dtype: Any = None


@dataclass(frozen=True)
class Step:
    primitive: Any
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    settings: Hashable  # all that `params` says, in a form that can be compared
    params: dict[str, Any] = field(compare=False)
    body: "Graph | None" = None  # of a scan

    @property
    def cache_key(self) -> str:
        if self.primitive not in _primitives_of_jax():
            raise NoCacheKey("A user's own primitive may be edited, and keep its name.")
        return cache_key((self.primitive.name, self.inputs, self.outputs, self.settings, self.body))


@functools.cache
def _primitives_of_jax() -> frozenset[Primitive]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax._src.")]
    values = (value for module in modules for value in vars(module).values())
    return frozenset(value for value in values if type(value) is Primitive)


class BuiltIn(NamedTuple):
    """An array or a scalar that a branch or a `while` loop keeps in its compiled code."""

    shape: tuple[int, ...]
    content: bytes

    @property
    def cache_key(self) -> str:
        raise NoCacheKey("It may be the user's data, which is never written to disk.")


class Graph(NamedTuple):
    inputs: tuple[Slot, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Slot, ...]


class Reader:
    """Turns JAX's trace into a `Graph`, and collects the numbers that it leaves out."""

    def __init__(self, prune: bool = False) -> None:
        """With `prune`, it passes over what no result depends on."""
        self.prune = prune
        self.numbers: dict[str, list[Any]] = {"arrays": [], "floats": [], "integers": []}
        self.counter = itertools.count()
        self.operations: set[str] = set()
        self.work, self.largest = 0.0, 1

    def graph(self, traced: Any, repeats: float = 1) -> Graph:
        inputs = self._new_slots(getattr(traced, "jaxpr", traced).invars)
        steps: list[Step] = []
        outputs = self._read(traced, inputs, steps, repeats)
        return Graph(inputs, tuple(steps), outputs)

    def _new_slots(self, variables: list[Any]) -> tuple[Slot, ...]:
        return tuple(Slot("computed", next(self.counter)) for _ in variables)

    def _set_aside(self, value: Any, dtype: Any) -> Slot:
        store = "arrays"
        if np.ndim(value) == 0 and isinstance(dtype, np.dtype) and dtype.kind in "bif":
            value = np.asarray(value, dtype)
            if value.item() in SIMPLIFIED or not np.isfinite(value):
                return Slot("fixed", value.tobytes(), dtype)
            store = "floats" if dtype.kind == "f" else "integers"
        elif not isinstance(value, jax.Array):
            value = np.asarray(value, dtype)
        self.numbers[store].append(value)
        return Slot(store, len(self.numbers[store]) - 1, dtype)

    def _read(
        self, traced: Any, inputs: tuple[Slot, ...], steps: list[Step], repeats: float
    ) -> tuple[Slot, ...]:
        jaxpr = getattr(traced, "jaxpr", traced)
        slots = dict(zip(jaxpr.invars, inputs))
        equations = _needed(jaxpr) if self.prune else jaxpr.eqns
        read = {id(one) for equation in equations for one in equation.invars}
        read.update(map(id, jaxpr.outvars))
        for variable, value in zip(jaxpr.constvars, getattr(traced, "consts", ())):
            if id(variable) in read:
                slots[variable] = self._set_aside(value, variable.aval.dtype)

        def find(variables: list[Any]) -> tuple[Slot, ...]:
            return tuple(
                self._set_aside(one.val, one.aval.dtype) if hasattr(one, "val") else slots[one]
                for one in variables
            )

        for equation in equations:
            if equation.primitive.name in CALLS:  # write the called function out in place
                called = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
                outputs = self._read(called, find(equation.invars), steps, repeats)
            else:
                outputs = self._new_slots(equation.outvars)
                steps.append(self._step(equation, find(equation.invars), outputs, repeats))
            slots.update(zip(equation.outvars, outputs))
        return find(jaxpr.outvars)

    def _step(self, equation: Any, inputs: Any, outputs: Any, repeats: float) -> Step:
        primitive, params = equation.primitive, equation.params
        shapes = [one.aval.shape for one in (*equation.invars, *equation.outvars)]
        if primitive.name in ARITHMETIC and len({one.aval.dtype for one in equation.invars}) > 1:
            raise DataError(
                "The function reads a NumPy array from outside itself, and JAX has kept it in "
                "float32 since an earlier run. Pass the array to condition() as an argument."
            )
        self.operations.add(primitive.name)
        self.work += repeats * max(map(math.prod, shapes), default=1)
        self.largest = max([self.largest, *map(math.prod, shapes[len(inputs) :])])
        if primitive.name != "scan":
            repeats *= LOOP_ROUNDS if primitive.name == "while" else 1
            settings = self._comparable(tuple(sorted(params.items())), repeats)
            return Step(primitive, inputs, outputs, settings, params)
        # A scan slices some inputs and stacks some outputs. Those have one more axis outside it.
        body = params["jaxpr"].jaxpr
        sliced, stacked = (
            sum(outer.aval.ndim > inner.aval.ndim for outer, inner in zip(outside, inside))
            for outside, inside in (
                (equation.invars, body.invars),
                (equation.outvars, body.outvars),
            )
        )
        loop = (sliced, len(outputs) - stacked, params["length"], params["reverse"])
        graph = self.graph(params["jaxpr"], repeats * params["length"])
        return Step(primitive, inputs, outputs, loop, {}, graph)

    def _comparable(self, setting: Any, repeats: float) -> Hashable:
        """The code of a branch or a `while` loop is compared with its numbers in it."""
        if isinstance(setting, tuple | list):
            return tuple(self._comparable(part, repeats) for part in setting)
        if not hasattr(setting, "eqns"):
            try:
                hash(setting)
            except TypeError:  # then it is equal to nothing else, and is compiled afresh
                return object()
            return setting
        inner = Reader()
        graph = inner.graph(setting, repeats)
        self.operations |= inner.operations
        self.work += inner.work
        numbers = itertools.chain(*inner.numbers.values())
        return graph, tuple(BuiltIn(np.shape(one), np.asarray(one).tobytes()) for one in numbers)


def _needed(jaxpr: Any) -> list[Any]:
    """The equations that a result depends on, or that have an effect such as printing."""
    wanted, equations = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def evaluate(
    graph: Graph, numbers: dict[str, Any], inputs: list[Any], in_numpy: bool = False
) -> list[Any]:
    computed = dict(zip(graph.inputs, inputs))

    def value(slot: Slot) -> Any:
        if slot.store == "computed":
            return computed[slot]
        if slot.store == "fixed":
            return np.frombuffer(slot.position, slot.dtype)[0]
        found = numbers[slot.store][slot.position]
        return found if slot.store == "arrays" else found.astype(slot.dtype)

    for step in graph.steps:
        arguments = [value(slot) for slot in step.inputs]
        if in_numpy:
            results = _in_numpy(step, arguments)
        elif step.body is not None:
            results = _scan(step.body, step.settings, numbers, arguments)
        elif step.primitive.name == "while":
            results = bounded_while(arguments, **step.params)
        elif step.primitive.name == "pure_callback":
            results = callback_in_float64(
                step.params["callback"], step.params["result_avals"], arguments
            )
        else:
            results = step.primitive.bind(*arguments, **step.params)
        computed.update(
            zip(step.outputs, results if step.primitive.multiple_results else [results])
        )
    return [value(slot) for slot in graph.outputs]


def _in_numpy(step: Step, arguments: list[Any]) -> Any:
    if step.primitive.name == "cond":
        (which, *inputs), reader = arguments, Reader(prune=True)
        branch = reader.graph(step.params["branches"][which])
        return evaluate(branch, jax.tree.map(np.asarray, reader.numbers), inputs, in_numpy=True)
    if step.primitive.name not in IN_NUMPY:
        raise NotImplementedError(step.primitive.name)
    return IN_NUMPY[step.primitive.name](*arguments, **step.params)


def _scan(body: Graph, loop: Any, numbers: dict[str, Any], arguments: list[Any]) -> list[Any]:
    """The arguments are the constants, then the state, and then the sequences to slice."""
    sliced, carried, length, reverse = loop
    first = len(arguments) - sliced - carried

    def one_round(state: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
        results = evaluate(body, numbers, [*arguments[:first], *state, *slices])
        return results[:carried], results[carried:]

    start, sequences = arguments[first : first + carried], arguments[first + carried :]
    state, stacks = lax.scan(one_round, start, sequences, length, reverse)
    return [*state, *stacks]
