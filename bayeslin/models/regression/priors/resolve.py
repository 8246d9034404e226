"""From the arguments that write a prior, of whatever kind, to its numbers for one data set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array, listing, usable_sd
from bayeslin.data.layout import Layout, Rows
from bayeslin.errors import DataError
from bayeslin.models.regression.gaussian.summary import RowSummary
from bayeslin.models.regression.likelihoods.base import Likelihood
from bayeslin.models.regression.likelihoods.bernoulli import Bernoulli
from bayeslin.models.regression.likelihoods.categorical import Categorical
from bayeslin.models.regression.likelihoods.ordinal import Ordinal
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.linearised import information, least_unit, spread_of, times_counted
from bayeslin.models.regression.priors import labels
from bayeslin.models.regression.priors.ard import ARD, ArdPrior
from bayeslin.models.regression.priors.arguments import PriorArguments
from bayeslin.models.regression.priors.by_name import (
    intercept_among,
    with_intercept_prior,
    with_named_priors,
)
from bayeslin.models.regression.priors.cutpoints import CutpointPrior
from bayeslin.models.regression.priors.gaussian import GaussianPrior, Spread
from bayeslin.models.regression.priors.groups import by_term, resolve_factors
from bayeslin.models.regression.priors.horseshoe import Horseshoe, HorseshoePrior
from bayeslin.models.regression.priors.parameter_lines import split_priors, with_formulas
from bayeslin.models.regression.priors.smooths import resolve_smooths, split_lengthscales
from bayeslin.models.regression.priors.weak import DEFAULT_WIDTH, default_noise
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.priors.written import (
    AtMeans,
    CoefPriors,
    checked_distribution,
    is_gaussian,
)


def resolve(
    arguments: PriorArguments,
    family: Likelihood,
    layout: Layout,
    rows: Rows,
    summary: RowSummary | None,
) -> RegressionPrior:
    """`summary` is of X and y, if Gaussian noise has had one made."""
    has_sds = layout.groups or layout.smooths
    if (arguments.group_sd is not None and not has_sds) or (
        arguments.group_corr is not None and not layout.groups
    ):
        raise DataError(
            "group_sd= and group_corr= are priors for group effects, and this model has none. "
            "Leave them out, or condition on a formula such as 'y ~ x + (1 | g)'."
        )
    prior, lengthscales = split_lengthscales(arguments.prior, layout)
    arguments = replace(arguments, prior=prior)
    spread = _spread(arguments, family, rows, summary)
    fixed = _outside_brackets(arguments, family, layout, rows, spread)
    if not has_sds:
        return fixed
    names = [one.name for one in layout.groups or ()] + [one.name for one in layout.smooths or ()]
    sds = by_term("group_sd", arguments.group_sd, names)
    factors = resolve_factors(arguments, sds, fixed, layout, rows)
    smooths = resolve_smooths(sds, lengthscales, fixed, layout, rows)
    return replace(fixed, factors=factors, smooths=smooths)


def _spread(
    arguments: PriorArguments, family: Likelihood, rows: Rows, summary: RowSummary | None
) -> Spread:
    if summary is not None:
        mean, sd = summary.mean, usable_sd(summary.sd)
        unit = max(float(sd[-1]), least_unit(rows, family))
        return Spread(mean[:-1], sd[:-1], float(mean[-1]), unit, summary)
    is_scaled = arguments.is_default or arguments.standardize or not arguments.is_plainly_gaussian
    if is_scaled or not isinstance(family, Bernoulli | Categorical):
        return spread_of(rows, family)
    return Spread(np.zeros(rows.X.shape[1]), np.ones(rows.X.shape[1]))  # this spares a pass over X


def _outside_brackets(
    arguments: PriorArguments, family: Likelihood, layout: Layout, rows: Rows, spread: Spread
) -> RegressionPrior:
    intercept = arguments.intercept
    written, of_parameters = split_priors(arguments.prior, layout)
    likelihood = ResolvedLikelihood.of(
        family, default_noise(spread, layout.intercept), spread.response_mean
    )
    likelihood = with_formulas(
        likelihood,
        layout,
        rows,
        of_parameters,
        family._scale(spread.response_sd, spread.response_mean),
    )
    if likelihood.predicted and arguments.hyper().by_sigma:
        raise DataError("penalty= needs one sigma, and this one has a formula. Use precision=.")
    if arguments.hyper().by_sigma and "sigma" not in likelihood.arguments:
        raise DataError("penalty= needs a sigma, and with se= there is none. Use precision=.")
    unit = spread.sd if arguments.standardize else np.ones(len(spread.sd))
    if isinstance(written, Mapping):
        written, intercept = intercept_among(written, intercept, layout)
    if intercept == "penalized" and not (written is None or is_gaussian(written)):
        intercept = _as_one_more_coefficient(written)

    # The arguments with a placeholder for each prior that is not Gaussian.
    has_own_intercept = not isinstance(intercept, str | None) and not is_gaussian(intercept)
    placeholder = None if isinstance(written, Mapping) else written
    if not (placeholder is None or is_gaussian(placeholder)):
        placeholder = dist.Normal()
    plain = replace(
        arguments, prior=placeholder, intercept="flat" if has_own_intercept else intercept
    )
    gaussian: GaussianPrior
    # What a dict leaves unnamed must stay independent of the rest.
    if isinstance(written, Mapping) or spread.summary is not None:
        gaussian = plain.gaussian(layout, spread)
    else:
        gaussian = plain.gaussian_on(layout, spread, rows)
    if isinstance(family, Ordinal):
        gaussian, cutpoints = _with_cutpoints(plain, gaussian, family, layout, rows)
    else:
        gaussian = plain.made_weak(gaussian, family, layout, rows, spread)

    coef: Any = None
    if isinstance(written, Mapping):
        gaussian, coef = with_named_priors(written, gaussian, unit, layout)
    elif isinstance(written, Horseshoe):
        coef = _horseshoe(written, likelihood, spread, rows)
    elif isinstance(written, ARD):
        coef = ArdPrior(checked_distribution("precision", written.precision), unit)
    elif placeholder is not written:
        coef = _shared(written, unit, layout)

    own: Any = None
    if isinstance(family, Ordinal):
        own = cutpoints
    elif has_own_intercept:
        at_means = isinstance(intercept, AtMeans)
        centre = spread.mean if at_means or arguments.standardize else 0 * spread.mean
        gaussian, own = with_intercept_prior(
            intercept.distribution if at_means else intercept, centre, gaussian
        )

    count = len(layout.classes or ()) if isinstance(family, Categorical) else 0
    return RegressionPrior(likelihood, gaussian, coef, own, (count,) if count else ())


def _with_cutpoints(
    arguments: PriorArguments, gaussian: GaussianPrior, family: Ordinal, layout: Layout, rows: Rows
) -> tuple[GaussianPrior, CutpointPrior]:
    """By default each cutpoint has the prior of an intercept, whatever the coefficients have."""
    spread, count = spread_of(rows, family), len(layout.classes or ()) - 1
    cutpoints, is_default = CutpointPrior.of(family, count, spread.mean), family.cutpoints is None
    if is_default or arguments.is_default:
        default = replace(arguments, precision=None, prior=None, intercept="auto")
        usual = gaussian if arguments.is_default else default.gaussian(layout, spread)
        kind = "normal" if is_default else "none" if cutpoints.known else "flat"
        usual = replace(usual, intercept=kind, centre=spread.mean, intercept_sd=DEFAULT_WIDTH)
        weak = default.made_weak(usual, family, layout, rows, spread)
        if arguments.is_default:
            gaussian = replace(gaussian, scale=weak.scale)
        if is_default:
            cutpoints = replace(cutpoints, written=dist.Normal(0.0, weak.intercept_sd))
    return replace(gaussian, intercept="none"), cutpoints


def _as_one_more_coefficient(written: Any) -> dist.Distribution:
    if not isinstance(written, dist.Distribution) or written.shape():
        raise DataError(
            "intercept='penalized' needs a Gaussian prior=, or one distribution that every "
            "coefficient shares. Give intercept= a distribution of its own."
        )
    return written


def _shared(written: dist.Distribution, unit: Array, layout: Layout) -> CoefPriors:
    written = labels.in_order(written, layout.features.names)
    prior, width = checked_distribution("coef", written), len(unit)
    if prior.shape() not in ((), (1,), (width,)) or prior.event_shape not in ((), (width,)):
        raise DataError(
            f"prior= has shape {prior.shape()}, but must be over one number or cover {width} "
            f"weight(s): {listing(layout.features.names)}."
        )
    while isinstance(prior, dist.Independent):
        prior = prior.base_dist
    if prior.event_shape and np.any(unit != 1):
        raise DataError(
            f"standardize=True cannot rescale a prior of type {type(prior).__name__}. Standardise "
            "the columns yourself, as with scale(x) in a formula."
        )
    return CoefPriors(((np.arange(width), prior),), unit)


def _horseshoe(
    written: Horseshoe, likelihood: ResolvedLikelihood, spread: Spread, rows: Rows
) -> HorseshoePrior:
    width, by_sigma = len(spread.sd), "sigma" in likelihood.inputs
    if written.expected >= width:
        raise DataError(
            f"Horseshoe expects {written.expected:g} coefficients to matter, but there are only "
            f"{width}. Expect fewer, or use the default prior."
        )
    sigma = 1.0 if by_sigma else spread.response_sd * information(likelihood, rows) ** -0.5
    scale = (
        written.expected / (width - written.expected) * sigma / np.sqrt(times_counted(rows).sum())
    )
    slab_scale = float(written.slab_scale * spread.response_sd)
    return HorseshoePrior(float(scale), by_sigma, slab_scale, float(written.slab_df), spread.sd)
