"""A fit as one netCDF file. docs/files.md describes the format."""

import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayeslin._common import Array
from bayeslin.data.arguments import check_flag
from bayeslin.errors import BayeslinError, DataError, ImproperPosteriorError
from bayeslin.inference.runtime import float64
from bayeslin.results import codec
from bayeslin.results.fit import Fit
from bayeslin.results.inference_data import basic_groups, safe_name, site_dataset
from bayeslin.results.posterior import Posterior

FORMAT = 1
GROUP = "bayeslin"
MOST_OPTIONAL_DRAWS = 10_000_000  # values; beyond this, draws that can be made again are left out


@float64
def save(fit: Fit, path: str | os.PathLike[str], rows: bool) -> None:
    import xarray

    check_flag("rows", rows)
    problem = fit._problem
    if not rows:
        problem = problem.without_rows()
    elif problem.batches:
        problem = replace(problem, batches=((problem.rows, problem.layout),))
    # An exact solution is found again from the rows, and can then leave one of them out.
    solution = None if fit.method == "exact" and problem.batches else fit._solution
    state = {
        "model": fit.posterior.model,
        "problem": problem,
        "dropped": fit.posterior._dropped,
        "method": fit.method,
        "converged": fit.converged,
        "solution": solution and solution.portable(),
        "mode": fit._mode,
        "history": fit._history,
        "plan": fit._plan,
        "notes": fit._own_notes,
    }
    encoder = codec.Encoder()
    text = json.dumps(encoder.encode(state))
    arrays = {"state": np.frombuffer(text.encode(), dtype=np.uint8)}
    arrays |= {f"array_{number}": array for number, array in enumerate(encoder.arrays)}
    variables = {
        name: ([f"{name}_axis_{axis}" for axis in range(a.ndim)], a) for name, a in arrays.items()
    }
    groups = _readable_groups(fit) | {
        GROUP: xarray.Dataset(variables, attrs={"format_version": FORMAT})
    }
    _write_atomically(xarray.DataTree.from_dict(groups), Path(path))


def _readable_groups(fit: Fit) -> dict[str, Any]:
    """What ArviZ will find."""
    if fit._plan is None:
        return {"point_estimate": site_dataset(fit._problem, fit.map, ())}
    if fit._solution and fit._plan[0] * fit._plan[1] * fit._problem.size > MOST_OPTIONAL_DRAWS:
        return {}
    try:
        return basic_groups(fit)
    except ImproperPosteriorError:  # such a fit still has its MAP
        return {}


def _write_atomically(tree: Any, path: Path) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise DataError(
            f"Cannot save to {str(path)!r}. Give a file name inside a folder that exists."
        )
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        tree.to_netcdf(temporary, engine="h5netcdf")
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@float64
def load(path: str | os.PathLike[str], *, families: Sequence[Any] = ()) -> Fit:
    """Read a fit that `Fit.save` wrote. No code from the file is run.

    `families` holds an instance of each family of your own that the model uses.
    """
    import xarray

    Path(path).stat()  # so that a missing file is a plain FileNotFoundError
    shown = repr(os.fspath(path))
    try:
        tree = xarray.load_datatree(Path(path), engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(
            f"{shown} is not a netCDF file, or is cut short or damaged ({error}). Copy or save "
            "it again."
        ) from None
    version = tree[GROUP].attrs.get("format_version") if GROUP in tree.children else None
    if version is None:
        raise DataError(
            f"{shown} was not written by Fit.save(). Open it with ArviZ or xarray instead."
        )
    if not np.array_equal(version, FORMAT):
        raise DataError(
            f"{shown} has format {version}, which is newer than this release reads ({FORMAT}). "
            "Upgrade bayeslin."
        )
    listed = families if isinstance(families, Sequence) else [families]
    supplied = [one() if isinstance(one, type) else one for one in listed]
    try:
        return _rebuild(tree, supplied)
    except BayeslinError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, SyntaxError) as error:
        raise DataError(f"{shown} is damaged ({error!r}). Copy or save it again.") from None


def _rebuild(tree: Any, families: list[Any]) -> Fit:
    def group(name: str) -> dict[str, Array] | None:
        found = tree[name].data_vars.items() if name in tree.children else None
        return found and {key: variable.to_numpy() for key, variable in found}

    stored = group(GROUP) or {}
    arrays = {
        int(name.removeprefix("array_")): array for name, array in stored.items() if name != "state"
    }
    state = codec.decode(json.loads(stored["state"].tobytes()), arrays, families)
    problem, method, solution = state["problem"], state["method"], state["solution"]
    if solution is None and method in ("exact", "laplace"):
        solution = problem.exact() if method == "exact" else problem.laplace()
    draws = group("posterior")
    return Fit(
        Posterior(state["model"], problem, state["dropped"]),
        method,
        state["converged"],
        _solution=solution,
        _mode=state["mode"],
        _draws=draws and {name: draws[safe_name(name)] for name in problem.sites},
        _statistics=group("sample_stats"),
        _history=state["history"],
        _plan=state["plan"],
        _own_notes=state["notes"],
    )
