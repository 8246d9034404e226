"""A problem whose grouping factors, or their levels, are not those of the training rows."""

import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._common import Parameters, listing
from bayeslin.core.programs import point_count
from bayeslin.data.group_columns import read_memberships
from bayeslin.data.grouping import Grouping, Memberships, level_label
from bayeslin.data.layout import Rows
from bayeslin.data.threads import using_pandas
from bayeslin.errors import DataError


def with_factors(problem: Any, names: Collection[str]) -> Any:
    """`names` are as after the bars, and choose those factors in every formula."""
    groupings = tuple(one for one in problem.groupings if one.factor in names)
    layout, names = (
        replace(problem.layout, groups=groupings or None),
        [one.name for one in groupings],
    )
    factors = tuple(factor for factor in problem.prior.factors if factor.name in names)
    batches: Any = ()
    if problem.has_rows:
        kept = zip(*(one for one in problem.rows.groups.items() if one[0] in names))  # type: ignore[union-attr]
        batches = ((replace(problem.rows, groups=Memberships(*kept) if names else None), layout),)
    prior = replace(problem.prior, factors=factors)
    return replace(problem, layout=layout, prior=prior, batches=batches)


def with_levels(problem: Any, X: Any) -> tuple[Any, str]:
    groupings, found = read_memberships(problem.layout, X)[0], []
    for before, now in zip(problem.groupings, groupings):
        known = set(before.levels)
        if new := [level_label(level) for level in now.levels if level not in known]:
            found.append(f"{listing(new)} in {now.factor!r}")
    if not found:
        return problem, ""
    return problem.extended_to(replace(problem.layout, groups=groupings)), "; ".join(
        dict.fromkeys(found)
    )


def with_new_effects(problem: Any, points: Parameters, known: Any, seed: int | None) -> Parameters:
    """A level's draws depend on its name, and not on the other rows that are predicted."""
    points, count = dict(points), point_count(points)
    for factor, before, now in zip(problem.prior.factors, known.groupings, problem.groupings):
        if before.levels == now.levels:
            continue
        place = {level: code for code, level in enumerate(now.levels)}
        effects = np.zeros((count, *factor.classes, len(now.levels), factor.width))
        effects[..., [place.pop(level) for level in before.levels], :] = points[factor.effects_site]
        if seed is not None:
            root = factor.root(points)
            for level, code in place.items():
                stream = zlib.crc32(repr((now.name, level)).encode())
                z = np.random.default_rng([seed, stream]).standard_normal(effects[..., 0, :].shape)
                effects[..., code, :] = np.einsum("dij,d...j->d...i", root, z)
        points[factor.effects_site] = effects
    return points


def with_memberships(problem: Any, rows: Rows, X: Any) -> Rows:
    groupings, memberships = read_memberships(problem.layout, X)
    if any(now.levels != was.levels for now, was in zip(groupings, problem.groupings)):
        raise DataError(
            f"No training row has the level {problem.with_levels(X)[1]}, and this method cannot "
            "draw effects for it. Leave such rows out."
        )
    return replace(rows, groups=memberships)


def labelled_features(problem: Any, rows: Any) -> Any:
    """With each row's labels, and any terms that are only in a bracket."""

    with using_pandas() as pd:
        frame = pd.DataFrame(rows.X.copy(), columns=list(problem.features))
        for grouping, (_, levels, Z) in zip(problem.groupings, rows.groups.items()):
            columns = dict(zip(grouping.terms, Z.T))
            columns.pop("intercept", None)
            for name, labels in zip(grouping.columns, zip(*grouping.levels)):
                columns[name] = pd.Series(labels).to_numpy()[levels]
            for name, column in columns.items():
                frame[name] = column
        return frame


def blank_memberships(groupings: tuple[Grouping, ...]) -> Memberships | None:
    """For one row, in the first level of each factor."""
    names = tuple(one.name for one in groupings)
    Z = tuple(np.zeros((1, len(one.terms))) for one in groupings)
    return Memberships(names, (np.zeros(1, dtype=int),) * len(names), Z) if names else None
