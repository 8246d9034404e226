"""A stretch of one chain, as compiled code: NumPyro's NUTS kernel, called in a loop."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax import lax
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from bayeslin._common import Numeric
from bayeslin.core.runtime import compiled
from bayeslin.inference import leapfrog, splitmix

MAX_TREE_DEPTH = 10
STATS = ("lp", "energy", "acceptance_rate", "step_size", "n_steps", "diverging")
CARRIED_SCALARS = 8
# A fused loop that XLA cannot compile may abort the process, so it is tried only on these.
FUSES_ON = ("0.10.", "0.12.")  # the releases of jaxlib that the tests run on
FUSED_OPTIONS: tuple[tuple[str, Any], ...] = (
    # Or XLA may hand products to a library that a fused loop cannot call.
    ("xla_cpu_experimental_ynn_fusion_type", ""),
    # A small problem then compiles in a quarter less time, and runs as fast.
    ("xla_backend_optimization_level", 1),
)


class Plan(NamedTuple):
    """All that the compiled code depends on, beside shapes."""

    potential: Callable[[Numeric, Any], Numeric]
    warmup: int
    capacity: int  # the most transitions in one stretch
    near_normal: bool
    quick_keys: bool  # whether random numbers come from SplitMix64


class Tuning(NamedTuple):
    target_accept: Numeric
    longest_step: Numeric
    moving: Numeric  # 1 for each coordinate, and 0 for its padding


class Chain(NamedTuple):
    position: Numeric
    key: Numeric
    carried: Numeric  # the rest of NumPyro's state, as one vector


def _advance(
    plan: Plan, chain: Chain, taken: Numeric, count: Numeric, tuning: Tuning, data: Any
) -> Any:
    """Take `count` transitions, after the `taken` that came before."""
    generator = splitmix.generator() if plan.quick_keys else splitmix.THREEFRY
    key = jax.random.wrap_key_data(chain.key, impl=generator)

    def kicked_potential(kick: Numeric) -> Callable[[Numeric], Numeric]:
        return lambda z: leapfrog.with_kick(plan.potential(z * tuning.moving, data), kick)

    start_nuts, nuts_path = hmc(potential_fn_gen=kicked_potential, algo="NUTS")
    # NumPyro would work out the first energy itself, and so compile the potential a second time.
    # Instead a new chain begins with transition -1, a step of length 0 from an infinite energy.
    unknown = ParamInfo(chain.position, jnp.array(jnp.inf), jnp.zeros_like(chain.position))
    state = start_nuts(
        unknown,
        plan.warmup,
        step_size=leapfrog.SEVEN_STEP_SIZE,
        target_accept_prob=tuning.target_accept,
        max_tree_depth=MAX_TREE_DEPTH,
        adapt_mass_matrix=False,  # the whitening has done that job
        trajectory_length=None,
        model_args=(1.0,),
        rng_key=key,
    )
    state = _resume(state, chain.carried, taken)._replace(rng_key=key)

    def transition(index: Numeric, carry: Any) -> Any:
        before, positions, stats = carry
        adapt, is_counted = before.adapt_state, index >= 0
        warming_up = is_counted & (taken + index < plan.warmup)
        size, kick = is_counted * adapt.step_size, 1.0
        if plan.near_normal:
            size = leapfrog.usable_step(size, tuning.longest_step, warming_up)
            kick = leapfrog.kick_factor(size)
        key, for_momentum = jax.random.split(before.rng_key)
        ready = before._replace(
            # The padding gets no momentum and feels no force, so it has no part in any path.
            r=is_counted * jax.random.normal(for_momentum, tuning.moving.shape) * tuning.moving,
            rng_key=key,
            adapt_state=adapt._replace(step_size=size),
            z_grad=kick * before.z_grad,
        )
        after = nuts_path(ready, (kick,))
        adapt = jax.tree.map(partial(jnp.where, warming_up), after.adapt_state, adapt)
        after = after._replace(r=None, adapt_state=adapt, z_grad=after.z_grad / kick)
        next_key = jnp.where(is_counted, after.rng_key, before.rng_key)
        after = after._replace(i=taken + index + 1, rng_key=next_key)
        row = [-after.potential_energy, after.energy, after.accept_prob]
        row += [size, after.num_steps, after.diverging]
        return after, positions.at[index].set(after.z), stats.at[index].set(jnp.array(row))

    room = jnp.zeros((plan.capacity, chain.position.size)), jnp.zeros((plan.capacity, len(STATS)))
    first = jnp.where(taken > 0, 0, -1)  # what -1 writes in the last row is replaced, or unread
    state, positions, stats = lax.fori_loop(first, count, transition, (state, *room))
    carried = jnp.concatenate([jnp.ravel(part).astype(float) for part in _carried(state)])
    return (state.z, jax.random.key_data(state.rng_key), carried), positions, stats


def _carried(state: Any) -> list[Numeric]:
    """What must pass between stretches for the draws not to depend on where they are cut."""
    adapt = state.adapt_state
    adaptation = [adapt.step_size, adapt.window_idx, *adapt.ss_state]
    return [state.potential_energy, *adaptation, state.z_grad]


def _resume(fresh: Any, carried: Numeric, taken: Numeric) -> Any:
    """Put the carried values back, unless the chain has yet to take a step."""
    stored = [*carried[:CARRIED_SCALARS], carried[CARRIED_SCALARS:]]
    energy, step_size, window, *averages, gradient = (
        jnp.where(taken > 0, old.astype(jnp.result_type(new)), new)
        for old, new in zip(stored, _carried(fresh), strict=True)
    )
    adapt = fresh.adapt_state._replace(
        step_size=step_size, window_idx=window, ss_state=tuple(averages)
    )
    return fresh._replace(i=taken, potential_energy=energy, z_grad=gradient, adapt_state=adapt)


def _advance_fused(plan: Plan, *arguments: Any) -> Any:
    """`_advance` as one machine-code loop, which for a small problem is ten times faster.

    JAX 0.10 aborts the process if such a call has an argument that it never reads. So the call also
    returns a number that depends on every one.
    """
    from jax.experimental.xla_metadata import set_xla_metadata

    @jax.jit
    def whole(*arguments: Any) -> Any:
        read = sum(jnp.ravel(leaf)[:1].astype(float).sum() for leaf in jax.tree.leaves(arguments))
        return _advance(plan, *arguments), read

    results, read = whole(*arguments)
    return *results, set_xla_metadata(read, xla_cpu_small_call="true", inlineable="false")


def _advance_together(plan: Plan, chains: Chain, *shared: Any) -> Any:
    return jax.vmap(lambda chain: _advance(plan, chain, *shared))(chains)


_NEEDS_PLAIN: set[tuple[Any, ...]] = set()  # ways of compiling that failed, not to be tried again


def compiled_stretch(plan: Plan, fused: bool, batched: bool, *arguments: Any) -> Any:
    """The quickest way that works. Only the last rests on none of JAX's unstable interfaces."""
    plain = _advance_together if batched else _advance
    fused = fused and jaxlib.__version__.startswith(FUSES_ON)
    shortcuts = [(_advance_fused, FUSED_OPTIONS), (plain, ())] if fused else [(plain, ())]
    shapes = tuple(np.shape(leaf) for leaf in jax.tree.leaves(arguments))
    for function, options in shortcuts:
        if (function, plan, shapes) not in _NEEDS_PLAIN:
            try:
                return compiled(function, (plan,), *arguments, options=options)
            except Exception:  # a fault that is not the shortcut's will be raised again below
                _NEEDS_PLAIN.add((function, plan, shapes))
    return compiled(plain, (plan._replace(quick_keys=False),), *arguments)
