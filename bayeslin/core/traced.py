"""A JAX function split into its structure and its numbers, so that one compilation serves many.

`jax.jit` builds the data that a function closes over into the machine code, so new data compiles
again. Here the function is traced afresh each time, which is quick. Its arrays and scalars are
set aside as arguments, and the compiled code is looked up by what remains: the operations and
their shapes. A function that was edited has other operations, and so is never served stale.

Operations that no result depends on are left out. So two programs with one prior share the code
that reads only their priors, whatever their likelihoods are.
"""

import functools
import hashlib
import itertools
import math
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive

from bayeslin._limits import BLOCK_VALUES, require_memory
from bayeslin.core.callbacks import callback_in_float64
from bayeslin.core.disk_cache import NoCacheKey, cache_key
from bayeslin.core.loops import bounded_while
from bayeslin.core.numpy_operations import IN_NUMPY
from bayeslin.core.runtime import compiled, float64
from bayeslin.errors import DataError

# NumPyro keeps one stack of handlers for the process, so only one thread may trace at a time.
TRACING = threading.RLock()

KEPT_STRUCTURES = 64
LARGEST_BATCH = 256
FEW_STEPS, LITTLE_WORK = 20_000, 1e8  # in all the runs; NumPy does so many before JAX could compile
TINY_WORK, SMALL_WORK = 1e4, 1e5  # in one run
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


class _Reader:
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
        inner = _Reader()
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


def _evaluate(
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
        (which, *inputs), reader = arguments, _Reader(prune=True)
        branch = reader.graph(step.params["branches"][which])
        return _evaluate(branch, jax.tree.map(np.asarray, reader.numbers), inputs, in_numpy=True)
    if step.primitive.name not in IN_NUMPY:
        raise NotImplementedError(step.primitive.name)
    return IN_NUMPY[step.primitive.name](*arguments, **step.params)


def _scan(body: Graph, loop: Any, numbers: dict[str, Any], arguments: list[Any]) -> list[Any]:
    """The arguments are the constants, then the state, and then the sequences to slice."""
    sliced, carried, length, reverse = loop
    first = len(arguments) - sliced - carried

    def one_round(state: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
        results = _evaluate(body, numbers, [*arguments[:first], *state, *slices])
        return results[:carried], results[carried:]

    start, sequences = arguments[first : first + carried], arguments[first + carried :]
    state, stacks = lax.scan(one_round, start, sequences, length, reverse)
    return [*state, *stacks]


class Structure:
    """A function less its numbers. Compiled code is looked up by this."""

    def __init__(self, graph: Graph, result_tree: Any) -> None:
        self.graph, self.result_tree = graph, result_tree
        self.operations = {step.primitive.name for step in graph.steps}
        self.run = jax.jit(functools.partial(_run, self))

    @functools.cached_property
    def cache_key(self) -> str:
        text = cache_key((self.graph, str(self.result_tree)))
        return hashlib.sha256(text.encode()).hexdigest()


def _run(structure: Structure, numbers: dict[str, Any], arguments: tuple[Any, ...]) -> list[Any]:
    return _evaluate(structure.graph, numbers, jax.tree.leaves(arguments))


def _run_batch(structure: Structure, numbers: dict[str, Any], arguments: tuple[Any, ...]) -> Any:
    return jax.vmap(lambda one: _run(structure, numbers, one))(arguments)


_shared_structure = functools.lru_cache(maxsize=KEPT_STRUCTURES)(Structure)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Traced:
    """What `traced` returns. It can be an argument of other compiled code, and be called there."""

    numbers: dict[str, Any]
    structure: Structure = field(metadata={"static": True})
    operations: frozenset[str] = field(metadata={"static": True})
    work: float = field(metadata={"static": True})  # roughly, the arithmetic in one call
    largest: int = field(metadata={"static": True})  # the size of the largest array that it makes

    def is_same(self, other: "Traced") -> bool:
        """Whether both have the same operations and the same numbers."""
        ours, theirs = jax.tree.leaves(self.numbers), jax.tree.leaves(other.numbers)
        return self.structure is other.structure and all(
            one is another or np.array_equal(one, another, equal_nan=True)
            for one, another in zip(ours, theirs)
        )

    def within_jax(self, *arguments: Any) -> Any:
        return self.structure.result_tree.unflatten(self.structure.run(self.numbers, arguments))

    def _compiled(self, run: Callable[..., Any], examples: tuple[Any, ...]) -> Callable[..., Any]:
        """For little work, the compiler is spared optimisations that would not repay their time."""
        level = 0 if run is _run and self.work < TINY_WORK else 1
        options = (("xla_backend_optimization_level", level),) if self.work < SMALL_WORK else ()
        code = compiled(run, (self.structure,), self.numbers, examples, options=options)

        def call(*arguments: Any) -> Any:
            results = code(self.numbers, arguments)
            return self.structure.result_tree.unflatten(map(np.asarray, results))

        return call

    @float64
    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(_run, arguments)(*arguments)

    @float64
    def bound(self, *examples: Any) -> Callable[..., Any]:
        """A quicker form for many calls with arguments like these, inside the float64 scope."""
        return self._compiled(_run, examples)

    @float64
    def at_each(self, *arguments: Any, batch: int = LARGEST_BATCH) -> Any:
        """The function at each row of the arguments, in batches that are padded to one size."""
        count, steps = len(jax.tree.leaves(arguments)[0]), len(self.structure.graph.steps)
        is_quick = count * (steps + 10) <= FEW_STEPS and count * self.work <= LITTLE_WORK
        if count and is_quick and self.structure.operations <= IN_NUMPY.keys() | {"cond"}:
            # A branch may hold any operation. SciPy refuses a singular matrix, where JAX gives NaN.
            with suppress(NotImplementedError, np.linalg.LinAlgError):
                return self._uncompiled(arguments)

        batch = int(np.clip(BLOCK_VALUES // self.largest, 1, batch))
        results: Any = None
        for start in range(0, count, batch):
            rows = np.minimum(np.arange(start, start + batch), count - 1)
            chosen = jax.tree.map(lambda array, rows=rows: array[rows], arguments)
            found = self._compiled(_run_batch, chosen)(*chosen)
            results = _room_for(found, count) if results is None else results
            for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(found)):
                whole[start : start + batch] = part[: count - start]
        return results

    def _uncompiled(self, arguments: tuple[Any, ...]) -> Any:
        numbers, columns = jax.tree.map(np.asarray, (self.numbers, jax.tree.leaves(arguments)))
        with np.errstate(all="ignore"):  # as JAX does, it gives NaN without a word
            runs = [
                _evaluate(self.structure.graph, numbers, list(row), in_numpy=True)
                for row in zip(*columns)
            ]
        return self.structure.result_tree.unflatten(map(np.array, zip(*runs)))


def _room_for(batch: Any, count: int) -> Any:
    each = sum(math.prod(array.shape[1:]) for array in jax.tree.leaves(batch))
    what = f"{count:,} runs of the program, giving {each:,} values each,"
    require_memory(count * each, what, "Ask for fewer draws, or fewer rows at a time.")
    return jax.tree.map(lambda array: np.empty((count, *array.shape[1:]), array.dtype), batch)


@float64
def traced(function: Callable[..., Any], *examples: Any) -> Traced:
    """Trace a function for arguments shaped like these. It compiles when it is first called."""
    with TRACING:
        # JAX remembers the trace of a function that it has seen, so it is given a new one.
        trace = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)
        jaxpr, result = trace(*examples)
    whole, reader = _Reader(), _Reader(prune=True)
    whole.graph(jaxpr)  # the operations and the work are those of the function as it was written
    structure = _shared_structure(reader.graph(jaxpr), jax.tree.structure(result))
    numbers = {
        "arrays": reader.numbers["arrays"],
        "floats": np.array(reader.numbers["floats"], dtype=np.float64),
        "integers": np.array(reader.numbers["integers"], dtype=np.int64),
    }
    operations = frozenset(whole.operations)
    return Traced(jax.device_put(numbers), structure, operations, whole.work, whole.largest)


def at_each(function: Callable[..., Any], *arguments: Any, batch: int = LARGEST_BATCH) -> Any:
    """Trace a function of single values, and evaluate it at each row of the arguments."""
    examples = jax.tree.map(lambda rows: rows[0], arguments)
    return traced(function, *examples).at_each(*arguments, batch=batch)
