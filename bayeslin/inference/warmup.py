"""A target for NUTS from the program alone, whitened by what a warm-up finds.

Short runs alternate with new estimates of the posterior's covariance. For a Gaussian with
covariance C, draws have covariance C and gradients have covariance C^-1, so the estimate is the
C that solves

    C Cov(gradients) C = Cov(draws).

On a Gaussian that is exact from just a few draws. The idea is that of nutpie (Seyboldt et al.).
"""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from bayeslin._common import LOG_2PI, Array, Numeric, Parameters, counted
from bayeslin._progress import progress_bar
from bayeslin.core.objective import Target
from bayeslin.core.runtime import padded
from bayeslin.core.traced import Traced
from bayeslin.inference import nuts
from bayeslin.inference.density import WITH_JACOBIAN, Density
from bayeslin.inference.modes import Mode, Modes

WINDOWS = np.array([10, 20, 40, 80, 150])  # steps between estimates, at the default warm-up
TARGET_ACCEPT = 0.85
ALWAYS_DENSE, NEVER_DENSE = 100, 2_000  # coordinates; between them, dense if that costs little
SMALLEST_STRETCH = 1.5  # a direction whose variance is within this factor of 1 is left alone
CLOSE_ENOUGH = 1.5  # a guess whose sds are all within this factor needs no more windows
NEGLIGIBLE = 10.0  # in log mass, and 0.5 more for each coordinate
# Operations that XLA can put in one machine-code loop. With others it may abort the process.
PLAIN_ARITHMETIC = frozenset(
    """abs add add_any and atan2 broadcast_in_dim ceil clamp concatenate convert_element_type copy
    copy_p cos digamma div dot_general dynamic_slice dynamic_update_slice eq erf erfc exp exp2
    expm1 floor gather ge gt integer_pow iota is_finite le lgamma log log1p logistic lt max min mul
    ne neg not or pad pow reduce_and reduce_max reduce_min reduce_or reduce_sum rem reshape rev
    rsqrt scan select_n sign sin slice split sqrt square squeeze stack stop_gradient sub tan tanh
    transpose unstack while cond cumsum cumprod empty""".split()  # noqa: SIM905
)


class Whitening(NamedTuple):
    """vector = centre + root z. A root with one axis is the diagonal of a matrix."""

    centre: Numeric
    root: Numeric

    def vectors(self, z: Numeric) -> Numeric:
        return self.centre + (z * self.root if self.root.ndim == 1 else z @ self.root.T)

    def z(self, vectors: Array) -> Array:
        offsets = vectors - self.centre
        if self.root.ndim == 1:
            return offsets / self.root
        scale = np.linalg.norm(self.root, axis=1)
        return np.linalg.solve(self.root / scale[:, None], (offsets / scale).T).T

    def gradients(self, in_z: Array) -> Array:
        """From gradients in z to those in the vector: root^-T times each."""
        if self.root.ndim == 1:
            return in_z / self.root
        scale = np.linalg.norm(self.root, axis=1)
        return in_z @ np.linalg.inv(self.root / scale[:, None]) / scale


@jax.custom_jvp
def traced_energy(vector: Numeric, value_and_gradient: Traced) -> Numeric:
    """An energy whose gradient was traced along with it."""
    return value_and_gradient.within_jax(vector, WITH_JACOBIAN)[0]


@traced_energy.defjvp
def _directional_derivative(primals: tuple, tangents: tuple) -> tuple[Numeric, Numeric]:
    vector, value_and_gradient = primals
    value, gradient = value_and_gradient.within_jax(vector, WITH_JACOBIAN)
    return value, jnp.vdot(gradient, tangents[0])


def is_fusable(function: Traced) -> bool:
    return function.operations <= PLAIN_ARITHMETIC


def _potential(z: Numeric, data: tuple[Whitening, Traced]) -> Numeric:
    whitening, value_and_gradient = data
    return traced_energy(whitening.vectors(z), value_and_gradient)


@runtime_checkable
class Shortcut(Protocol):
    """A density that is not the program's own trace. It takes a vector padded with zeros."""

    def log_jacobian(self, vectors: Array) -> Array:
        """With which `compare` can hold it to the program."""


def whitened_target(density: Density, whitening: Whitening) -> Target:
    energy, size = density.value_and_gradient, density.size
    work = energy.work + 2 * whitening.root.size
    shared: dict[str, Any] = {"target_accept": TARGET_ACCEPT}
    shared["near_normal"] = density.is_standardised  # a funnel can have the covariance I too

    def parameters(z: Array) -> Parameters:
        return density.parameters(whitening.vectors(z))

    if not isinstance(density, Shortcut):
        data = whitening, energy
        return Target(
            _potential, data, size, parameters, work, fusable=is_fusable(energy), **shared
        )
    width = energy.width  # type: ignore[attr-defined]
    wider = Whitening(*(padded(part, *[width] * part.ndim) for part in whitening))
    shared["log_jacobian"] = lambda z: density.log_jacobian(whitening.vectors(z))
    return Target(
        _potential, (wider, energy), size, parameters, work, padding=width - size, **shared
    )


class Guess(NamedTuple):
    """The density to sample, and what a model knows of its shape. Warm-up corrects that."""

    density: Density
    whitening: Whitening | None = None
    is_laplace: bool = False  # whether it is Laplace's Gaussian, which one window may confirm
    modes: Modes = Modes()  # those that are known, in the density's coordinates

    def at_heaviest_mode(self) -> "Guess":
        """Whitened by the Gaussian that was fitted there."""
        whitening = Whitening(*self.modes.found[0].gaussian)
        return self._replace(whitening=whitening, is_laplace=whitening.root.ndim == 2)


class WarmedUp(NamedTuple):
    target: Target
    start: Array  # each chain's z
    notes: list[str]


def warm_up(
    guess: Guess,
    *,
    steps: int,
    tuning_steps: int,
    chains: int,
    target_accept: float,
    seed: int,
    progress: bool | None,
) -> WarmedUp:
    """Take `steps` steps in each chain. They share the compilation of the run that follows."""
    density, rng = guess.density, np.random.default_rng([seed, 1])
    vectors, whitening, trusted = _beginning(guess, chains, rng)
    heaviest, given_up = guess.modes.found[:1], np.zeros(chains, dtype=bool)

    lengths = [int(length) for length in WINDOWS * steps // WINDOWS.sum() if length >= 5]
    lengths = lengths[2:3] + lengths if trusted else lengths
    with progress_bar(sum(lengths), "Warming up", progress) as bar:
        for window, length in enumerate(lengths):
            run = nuts.run_chains(
                whitened_target(density, whitening),
                draws=length,
                chains=chains,
                warmup=tuning_steps,
                target_accept=target_accept,
                seed=int(rng.integers(2**63)),
                progress=False,
                start=whitening.z(vectors),
                keep_warmup=True,
                keep_gradients=not density.is_standardised,
            )
            settled = slice(length // 3, None)  # the first steps are still on their way
            draws = whitening.vectors(run.positions[:, settled])
            heights = np.median(run.sample_stats["lp"][:, settled], axis=1)
            is_lost, vectors = _in_negligible_mass(heights, draws, heaviest), draws[:, -1].copy()
            may_give_up = window >= 2  # until then, a chain may only be on its way
            given_up |= is_lost & may_give_up
            bar.update(length)
            if may_give_up and is_lost.all():
                vectors, whitening, _ = _beginning(guess.at_heaviest_mode(), chains, rng)
                continue
            if may_give_up:
                vectors[is_lost] = np.resize(vectors[~is_lost], vectors[is_lost].shape)
            kept = ~is_lost | is_lost.all()
            draws = draws[kept]
            if density.is_standardised:
                whitening = _nudged(draws, whitening)
                continue
            gradients = whitening.gradients(run.gradients[kept, settled])
            if trusted and window == 0 and _is_white(draws, gradients, whitening):
                break
            whitening = _estimate(draws, gradients, whitening)

    notes = []
    if given_up.any():
        notes.append(
            f"In warm-up, {counted(int(given_up.sum()), 'chain')} stayed where the posterior has a "
            "negligible share of its mass, and began again where the mass is."
        )
    target = replace(whitened_target(density, whitening), target_accept=target_accept)
    return WarmedUp(target, whitening.z(vectors), notes)


def _in_negligible_mass(heights: Array, draws: Array, modes: tuple[Mode, ...]) -> Array:
    """Which chains are far outweighed by another, or by a mode. `heights` are log densities.

    A low region matters if it is wide enough, as the mouth of a funnel is. So each is weighed:

        log mass = typical log density + entropy.

    A chain that is stuck shows too small a width, so it must be far lower as well as far lighter.
    """
    size = draws.shape[2]
    sds = np.maximum(draws.std(axis=1), 1e-300)
    masses = heights + np.log(sds).sum(axis=1) + size * (1 + LOG_2PI) / 2
    rival_heights = np.append(heights, [mode.height - size / 2 for mode in modes])
    rival_masses = np.append(masses, [mode.log_mass for mode in modes])
    behind = np.minimum(rival_heights - heights[:, None], rival_masses - masses[:, None])
    return np.any(behind > NEGLIGIBLE + 0.5 * size, axis=1)


def _beginning(
    guess: Guess, chains: int, rng: np.random.Generator
) -> tuple[Array, Whitening, bool]:
    """Each chain's first vector, the first whitening, and whether that is Laplace's."""
    density, whitening, size = guess.density, guess.whitening, guess.density.size
    if whitening is not None:
        vectors = whitening.vectors(rng.uniform(-2, 2, (chains, size)))
        if len(guess.modes) > 1:
            vectors = guess.modes.starts(chains, rng)
        if guess.modes:
            vectors = _with_a_density(density, guess.modes, vectors)
    if whitening is None or not all(map(density.is_finite, vectors)):
        vectors = density.starts(chains, rng)
        # To begin with, a coordinate in which the density is steep gets short steps.
        gradients = [density.value_and_gradient(vector, WITH_JACOBIAN)[1] for vector in vectors]
        slopes = np.abs(gradients).mean(axis=0)
        whitening = Whitening(np.zeros(size), np.maximum(slopes, 1.0) ** -0.5)
    if density.is_standardised:
        return vectors, whitening, False
    cheap = size <= NEVER_DENSE and size**2 <= density.value_and_gradient.work
    if whitening.root.ndim == 1 and (size <= ALWAYS_DENSE or cheap):
        whitening = whitening._replace(root=np.diag(whitening.root))
    return vectors, whitening, guess.is_laplace and whitening is guess.whitening


def _with_a_density(density: Density, modes: Modes, vectors: Array) -> Array:
    """A start that is over the edge of the density goes to the top of the heaviest mode."""
    top = modes.found[0].gaussian.centre
    return np.array([vector if density.is_finite(vector) else top for vector in vectors])


def _is_white(draws: Array, gradients: Array, whitening: Whitening) -> bool:
    """Whether these draws show nothing much to correct."""
    size = draws.shape[2]
    z = whitening.z(draws.reshape(-1, size)).reshape(draws.shape)
    correction = _estimate(z, gradients @ whitening.root, Whitening(np.zeros(size), np.eye(size)))
    stretches = np.linalg.svd(correction.root, compute_uv=False)
    return bool(stretches.min() * CLOSE_ENOUGH > 1 and stretches.max() < CLOSE_ENOUGH)


def _nudged(draws: Array, before: Whitening) -> Whitening:
    """Each sd goes halfway to that of the draws, on a log scale."""
    sd = np.sqrt(draws.var(axis=1).mean(axis=0))
    return Whitening(
        draws.mean(axis=(0, 1)), np.sqrt(before.root * np.where(sd > 0, sd, before.root))
    )


def _estimate(draws: Array, gradients: Array, before: Whitening) -> Whitening:
    """From arrays of (chain, draw, coordinate). Chains that are far apart must not widen it."""
    centre, size = draws.mean(axis=(0, 1)), draws.shape[2]
    draws, gradients = (
        (values - values.mean(axis=1, keepdims=True)).reshape(-1, size)
        for values in (draws, gradients)
    )
    with np.errstate(all="ignore"):
        scale = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
    if not np.all(np.isfinite(scale) & (scale > 0)):  # no chain moved, or a gradient is constant
        earlier = before.root if before.root.ndim == 1 else np.linalg.norm(before.root, axis=1)
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, earlier)
    if before.root.ndim == 1:
        return Whitening(centre, scale)

    # The small ridge leaves alone any direction that neither draws nor gradients have explored.
    of_draws, of_gradients = (
        values.T @ values / len(values) for values in (draws / scale, gradients * scale)
    )
    ridge = 1e-8 * (1 + np.trace(of_draws) / size) * np.eye(size)
    half, inverse_half = (_power(of_gradients + ridge, power) for power in (0.5, -0.5))
    covariance = inverse_half @ _power(half @ (of_draws + ridge) @ half, 0.5) @ inverse_half
    variances, axes = np.linalg.eigh(covariance)
    clear = (variances > SMALLEST_STRETCH) | (variances < 1 / SMALLEST_STRETCH)
    stretch = np.sqrt(np.where(clear & (variances > 0), variances, 1.0))
    return Whitening(centre, scale[:, None] * (axes * stretch) @ axes.T)


def _power(matrix: Array, power: float) -> Array:
    """Of a symmetric, positive definite matrix."""
    values, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(values, 1e-16 * values.max()) ** power @ axes.T
