"""Each parameter's posterior, as every method sees it."""

import contextlib
import heapq
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from bayeslin._common import Array, Parameters
from bayeslin.errors import DataError, ImproperPosteriorError
from bayeslin.plots import reading, style
from bayeslin.plots.reading import Entry

if TYPE_CHECKING:
    from bayeslin.results.comparison import Comparison
    from bayeslin.results.fit import Fit

MOST_SHOWN = 12
GRID = 300
SMOOTHED_DRAWS = 100_000
LEVELS = np.array([0.002, 0.25, 0.75, 0.998])
FIRST_STYLES = {"exact": 0, "laplace": 1, "sample": 2}


def comparison_marginals(comparison: "Comparison", parameters: Any, ax: Any) -> Any:
    fits = comparison.fits
    problem = next(iter(fits.values()))._problem
    if any(fit._problem.sites != problem.sites for fit in fits.values()):
        raise DataError("These fits have different parameters. Plot a comparison of each alone.")
    if parameters is None:
        entries = _some_of_each_site(problem.entries())
    else:
        entries = reading.chosen_entries(problem, parameters)
    spreads: dict[str, Parameters] = {}
    modes: list[Parameters] = []
    for key, fit in fits.items():
        with contextlib.suppress(ImproperPosteriorError):
            modes += [] if fit.method == "sample" or modes else [fit.map]
        with contextlib.suppress(ImproperPosteriorError):
            spreads |= {key: _draws(fit, entries)} if fit._plan else {}
    if not spreads:
        raise DataError(
            "These fits give only a MAP, so there is no distribution to draw. Compare a fit from "
            "exact(), laplace() or sample(), of a posterior that is proper."
        )

    axes = style.panels(ax, len(entries), (3.3, 2.7), across=2 if len(entries) == 4 else 3)
    for one, entry in zip(axes, entries):
        peaks = [float(mode[entry[1]][entry[2]]) for mode in modes]
        grid = _grid([draws[entry[0]] for draws in spreads.values()], peaks)
        for key, draws in spreads.items():
            _draw_marginal(one, key, fits[key], entry, grid, draws[entry[0]])
        for peak in peaks:
            one.axvline(peak, color=style.BLACK, linestyle=":", label="MAP")
        one.set(xlabel=style.folded(entry[0], 32), yticks=[], ylim=(0, None))
        one.locator_params(axis="x", nbins=5)
    for one in axes:
        if one is axes[0] or (ax is None and one.get_subplotspec().is_first_col()):
            one.set_ylabel("density")
    if parameters is None and ax is None and len(entries) < problem.size:
        note = f"{len(entries)} of {problem.size:,} parameters; parameters= chooses others"
        axes[0].figure.suptitle(note, fontsize="medium")
    style.shared_legend(axes, ax is None)
    return axes


def _some_of_each_site(entries: list[Entry]) -> list[Entry]:
    """The sites take turns, so that many coefficients do not crowd out sigma."""
    by_site = itertools.groupby(range(len(entries)), lambda at: entries[at][1])
    turns = [(turn, at) for _, places in by_site for turn, at in enumerate(places)]
    return [entries[at] for at in sorted(at for _, at in heapq.nsmallest(MOST_SHOWN, turns))]


def _draws(fit: "Fit", entries: list[Entry]) -> Parameters:
    """By label. A quadrature has few parameters and no formula for its curve, so it gives many."""
    if fit._solution is None:
        points = fit._points
    else:
        count = int(np.clip(3 * SMOOTHED_DRAWS / fit._problem.size, 500, SMOOTHED_DRAWS))
        fit._problem.require_room_for_draws(count)
        points = fit._fresh_points(count, np.random.default_rng(0))
    return {entry[0]: reading.entry_of(points, entry) for entry in entries}


def _grid(samples: list[Array], peaks: list[float]) -> Array:
    """Over the mass of every method, short of tails so long that they would hide the rest."""
    low, first, third, high = np.transpose([np.quantile(draws, LEVELS) for draws in samples])
    start = min([*np.maximum(low, first - 5 * (third - first)), *peaks])
    stop = max([*np.minimum(high, third + 5 * (third - first)), *peaks])
    margin = 0.05 * (stop - start) or 0.5
    return np.linspace(start - margin, stop + margin, GRID)


def _histogram(draws: Array, edges: Array) -> Array:
    """A density over all the draws, those beyond the edges included."""
    return np.histogram(draws, edges)[0] / (len(draws) * np.diff(edges))


def _draw_marginal(ax: Any, key: str, fit: "Fit", entry: Entry, grid: Array, draws: Array) -> None:
    repeat = key.partition("_")[2]
    label = f"{style.METHODS[fit.method]} {repeat}".strip()
    look = style.line_style(FIRST_STYLES[fit.method] + 3 * (int(repeat or 1) - 1))
    if fit._solution is None:
        edges = np.linspace(grid[0], grid[-1], 41)
        look = look if repeat else {"fill": True, "color": "0.82", "zorder": 0.5}
        ax.stairs(_histogram(draws, edges), edges, label=label, **look)
        return
    density = fit._solution.density(entry[1], entry[2], grid)
    if density is None:
        step = grid[1] - grid[0]
        counts = _histogram(draws, np.append(grid, grid[-1] + step) - step / 2)
        width = np.ptp(np.quantile(draws, [0.25, 0.75])) * 0.8 * len(draws) ** -0.2  # Silverman's
        density = scipy.ndimage.gaussian_filter1d(counts, max(width / step, 1.0), mode="nearest")
    ax.plot(grid, density, label=label, **look)
