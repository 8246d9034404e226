"""Chains of NUTS on every core, each in stretches that Ctrl-C can come between."""

import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax
import numpy as np

from bayeslin._common import Array
from bayeslin._progress import progress_bar
from bayeslin.core.objective import Target
from bayeslin.core.runtime import cores, float64, padded
from bayeslin.inference import leapfrog, transitions
from bayeslin.inference.transitions import MAX_TREE_DEPTH, STATS, Chain, Plan, Tuning

STRETCH_SECONDS = 0.2  # compiled code cannot be interrupted, so it runs this long at a time
FUSED_WORK = 1e5  # multiplications per gradient, below which calling XLA's kernels is the cost
CHEAP_WORK = 1e4  # below this, checking a draw costs more than its steps, so short steps are free
CACHED_CELLS = 4e6  # 32 MB, a processor's largest cache
ACCELERATOR_WORK = 2e6  # above this, a GPU repays the launch of each kernel


class Run(NamedTuple):
    positions: Array  # chain, draw, coordinate
    sample_stats: dict[str, Array]  # chain, draw
    gradients: Array  # of the potential, at the positions; empty unless they were asked for


def placement(target: Target, chains: int) -> tuple[Any, int]:
    """The device to run on, and how many chains advance as one batch.

    A GPU takes all the chains of a large problem. On a CPU, data too large for the cache costs
    more to read than to multiply, so the chains that share a core share each reading.
    """
    if jax.default_backend() != "cpu" and target.work >= ACCELERATOR_WORK:
        return jax.devices()[0], chains
    cached = sum(np.size(leaf) for leaf in jax.tree.leaves(target.data)) <= CACHED_CELLS
    try:
        processor = jax.devices("cpu")[0]
    except RuntimeError:  # the user has confined JAX to an accelerator
        return jax.devices()[0], chains
    return processor, 1 if cached or chains % cores() else chains // cores()


@float64
def run_chains(
    target: Target,
    *,
    draws: int,
    chains: int,
    warmup: int,
    target_accept: float,
    seed: int,
    progress: bool | None,
    start: Array | None = None,
    keep_warmup: bool = False,
    keep_gradients: bool = False,
) -> Run:
    """Sample `target`. The draws depend on the seed, not on timing. Batches round differently.

    `start` has a row for each chain. With `keep_warmup` the draws begin at the first step.
    `keep_gradients` makes every stretch one step long, since each hands back only its last.
    """
    device, together = placement(target, chains)
    width = target.size + target.padding
    capacity = int(np.clip(2**17 // width, 8, 512))
    plan = Plan(target.potential, warmup, capacity, target.near_normal, quick_keys=True)
    discarded = 0 if keep_warmup else warmup
    rng = np.random.default_rng(seed)
    dispersed = rng.uniform(-2, 2, (chains, target.size))  # wider than the target, as R-hat needs
    starts = Chain(
        padded(dispersed if start is None else start, chains, width),
        rng.integers(2**32, size=(chains, 2), dtype=np.uint32),
        np.zeros((chains, transitions.CARRIED_SCALARS + width)),
    )
    batched = together > 1
    jobs = [slice(at, at + together) if batched else at for at in range(0, chains, together)]
    longest = leapfrog.SEVEN_STEP_SIZE if target.work < CHEAP_WORK else leapfrog.THREE_STEP_SIZE
    moving = padded(np.ones(target.size), width)
    tuning = Tuning(np.float64(target_accept), longest, moving)
    with jax.default_device(device):
        data = jax.device_put(target.data)
        first = Chain(*(part[jobs[0]] for part in starts))
        is_small = target.work < FUSED_WORK and not batched
        fused = target.fusable and is_small and device.platform == "cpu"
        examples = first, np.int64(0), np.int64(0), tuning, data
        advance = transitions.compiled_stretch(plan, fused, batched, *examples)

    positions = np.empty((chains, draws, target.size))
    stats = np.empty((chains, draws, len(STATS)))
    gradients = np.empty((chains, draws * keep_gradients, target.size))
    done = np.zeros(chains, dtype=np.int64)
    stop = threading.Event()

    @float64  # the scope belongs to a thread
    def run(job: Any) -> None:
        state, taken = [part[job] for part in starts], 0
        count = int(np.clip(1e6 / target.work, 1, capacity))
        while taken < discarded + draws and not stop.is_set():
            count = 1 if keep_gradients else count
            count, began = min(count, discarded + draws - taken), time.perf_counter()
            stretch = np.int64(taken), np.int64(count)
            state, *outputs = advance(Chain(*state), *stretch, tuning, data)
            skipped, at = min(max(discarded - taken, 0), count), max(taken - discarded, 0)
            for store, output in zip((positions, stats), outputs):
                kept = np.asarray(output)[..., skipped:count, : store.shape[-1]]
                store[job, at : at + count - skipped] = kept
            if keep_gradients and not skipped:
                carried = np.asarray(state[-1])[..., transitions.CARRIED_SCALARS :]
                gradients[job, at] = carried[..., : target.size]
            done[job] = taken = taken + count
            affordable = count * STRETCH_SECONDS / (time.perf_counter() - began)
            count = int(np.clip(affordable, 1, min(capacity, 4 * count)))

    with (
        progress_bar(chains * (discarded + draws), "Sampling", progress) as bar,
        ThreadPoolExecutor(min(len(jobs), cores())) as pool,
    ):
        try:
            pending = {pool.submit(run, job) for job in jobs}
            while pending:
                finished, pending = wait(pending, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                bar.update(int(done.sum()) - bar.n)
        finally:
            stop.set()
    return Run(positions, _named(stats), gradients)


def _named(stats: Array) -> dict[str, Array]:
    named = dict(zip(STATS, np.moveaxis(stats, -1, 0)))
    steps = named["n_steps"].astype(np.int64)
    depth = np.floor(np.log2(steps)).astype(np.int64) + 1
    return named | {
        "n_steps": steps,
        "tree_depth": depth,
        "diverging": named["diverging"] > 0,
        "reached_max_treedepth": depth >= MAX_TREE_DEPTH,
    }
