"""The only module that imports ArviZ, and that knows how its 0.23 and 1.x differ."""

from typing import Any

import numpy as np
from scipy import special

from bayeslin._common import Array


def _arviz() -> tuple[Any, bool]:
    """The module, and whether it is 1.x. Importing it takes seconds, so it waits until needed."""
    import arviz

    return arviz, not arviz.__version__.startswith("0.")


def from_tree(tree: Any) -> Any:
    """An xarray DataTree, as the installed ArviZ wants it."""
    arviz, modern = _arviz()
    return tree if modern else arviz.InferenceData.from_datatree(tree)


def diagnostics(draws: Array) -> dict[str, Array]:
    """ArviZ's figures for an array of (chain, draw, parameter)."""
    import xarray

    arviz, _ = _arviz()
    data = xarray.Dataset({"x": (("chain", "draw", "parameter"), draws)})
    with np.errstate(all="ignore"):  # a parameter that is constant has no R-hat
        figures = {
            "mcse_mean": arviz.mcse(data, method="mean"),
            "mcse_sd": arviz.mcse(data, method="sd"),
            "ess_bulk": arviz.ess(data, method="bulk"),
            "ess_tail": arviz.ess(data, method="tail", prob=(0.05, 0.95)),
            "r_hat": arviz.rhat(data),
        }
    return {name: figure["x"].to_numpy() for name, figure in figures.items()}


def smoothed_weights(log_ratios: Array) -> tuple[Array, Array]:
    """Pareto-smoothed, normalised log weights for rows x draws, and each row's k.

    Ratios that hardly vary, as for a row of which a classifier is certain, need no smoothing, and
    ArviZ cannot fit a tail to them.
    """
    arviz, modern = _arviz()
    weights, shapes = special.log_softmax(log_ratios, axis=1), np.zeros(len(log_ratios))
    top = log_ratios.max(axis=1) - np.quantile(log_ratios, 0.5, axis=1)
    varied = np.flatnonzero(top > 1e-6)
    with np.errstate(all="ignore"):
        for row in varied:
            if not modern:
                weights[row], shapes[row] = arviz.psislw(log_ratios[row])
                continue
            from arviz_stats.base import array_stats

            try:
                weights[row], shapes[row] = array_stats.psislw(-log_ratios[row])
            except ValueError:  # too few distinct values in the tail
                shapes[row] = np.inf
    failed = ~np.isfinite(shapes) | np.isnan(weights).any(axis=1)
    weights[failed] = special.log_softmax(log_ratios[failed], axis=1)
    return weights, np.where(failed, np.where(top < 0.1, 0.0, np.inf), shapes)
