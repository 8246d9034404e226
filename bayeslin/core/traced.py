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
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bayeslin._limits import BLOCK_VALUES, require_memory
from bayeslin.core.disk_cache import cache_key
from bayeslin.core.graph import Graph, Reader, evaluate
from bayeslin.core.numpy_operations import IN_NUMPY
from bayeslin.core.runtime import compiled, float64

# NumPyro keeps one stack of handlers for the process, so only one thread may trace at a time.
TRACING = threading.RLock()

KEPT_STRUCTURES = 64
LARGEST_BATCH = 256
FEW_STEPS, LITTLE_WORK = 20_000, 1e8  # in all the runs; NumPy does so many before JAX could compile
TINY_WORK, SMALL_WORK = 1e4, 1e5  # in one run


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
    return evaluate(structure.graph, numbers, jax.tree.leaves(arguments))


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
        """The function at each row of the arguments. A few rows need no compilation."""
        count, steps = len(jax.tree.leaves(arguments)[0]), len(self.structure.graph.steps)
        is_quick = count * (steps + 10) <= FEW_STEPS and count * self.work <= LITTLE_WORK
        if count and is_quick and self.structure.operations <= IN_NUMPY.keys() | {"cond"}:
            # A branch may hold any operation. SciPy refuses a singular matrix, where JAX gives NaN.
            with suppress(NotImplementedError, np.linalg.LinAlgError):
                return self._uncompiled(arguments)
        return self.compiled_at_each(*arguments, batch=batch)

    @float64
    def compiled_at_each(self, *arguments: Any, batch: int = LARGEST_BATCH) -> Any:
        """For a caller that will ask many times. The rows go in batches, padded to one size."""
        count = len(jax.tree.leaves(arguments)[0])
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
                evaluate(self.structure.graph, numbers, list(row), in_numpy=True)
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
    whole, reader = Reader(), Reader(prune=True)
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
