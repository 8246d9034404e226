"""Each property of the table fails on a model that is broken in the way that it looks for."""

import inspect
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from regression import test_properties as properties
from regression import test_shortcuts as shortcuts

from bayeslin.data.layout import Rows
from bayeslin.data.problem import TableProblem
from bayeslin.models.regression import new_levels, predict
from bayeslin.models.regression.checks import collinear, conflict, prior
from bayeslin.models.regression.gaussian.summary import RowSummary
from bayeslin.models.regression.likelihoods.poisson import Poisson
from bayeslin.models.regression.priors.hyperparameters import Hyperprior
from bayeslin.models.regression.sampling.logit import LogitSampler
from bayeslin.models.regression.solve import energy, leave_one_out, path, solver
from bayeslin.models.regression.solve.rotated import space
from bayeslin.models.regression.solve.rows import LogitTerms
from bayeslin.models.source import Source
from bayeslin.results import program_check


def then(owner, name, change):
    """A replacement for a function, which passes its result through `change`."""
    original = getattr(owner, name)
    return owner, name, lambda *arguments, **options: change(original(*arguments, **options))


def with_other_prior(problem):
    gaussian = replace(problem.prior.gaussian, scale=problem.prior.gaussian.scale / 2)
    return replace(problem, prior=replace(problem.prior, gaussian=gaussian))


def name_of(test):
    return getattr(test, "func", test).__name__


def never(*_):
    return None


ONES = property(lambda rows: np.ones(len(rows)))
FAULTS = [
    (
        shortcuts.test_the_sites_and_the_source,
        "poisson",
        (Poisson, "_code", lambda *_: "dist.Poisson(jnp.exp(1.001 * predictor))"),
    ),
    (
        shortcuts.test_the_sites_and_the_source,
        "ridge",
        then(Source, "number", lambda text: f"1.001 * {text}"),
    ),
    (shortcuts.test_the_density_on_sufficient_statistics, "ridge", (Rows, "offset_or_zeros", ONES)),
    (
        shortcuts.test_the_optimisers_objective_and_its_derivatives,
        "logistic",
        then(LogitTerms, "curvatures", lambda found: [1.001 * found[0]]),
    ),
    (
        shortcuts.test_the_optimisers_objective_and_its_derivatives,
        "poisson",
        then(Poisson, "_scores", lambda found: {"predictor": found["predictor"] + 0.001}),
    ),
    (
        shortcuts.test_the_jacobian_of_the_derivatives_in_numpy,
        "student_t",
        then(Hyperprior, "log_jacobian", lambda found: found + 0.001),
    ),
    (
        shortcuts.test_the_samplers_potential_under_its_change_of_variables,
        "logistic",
        (LogitSampler, "_log_jacobian", lambda _, z: 0.001 * z[:, 0]),
    ),
    (
        shortcuts.test_the_joint_density_at_many_points,
        "softmax",
        then(energy, "prior_rows", lambda rows: rows._replace(b=rows.b + 0.001)),
    ),
    (
        shortcuts.test_each_rows_likelihood_and_prediction,
        "gamma",
        then(predict, "expected", lambda found: 1.001 * found),
    ),
    (
        shortcuts.test_laplace,
        "ridge, penalty",
        (space.WeightSpace, "free_log_jacobian", lambda *_: 0.001),
    ),
    (properties.test_weights_are_repeated_rows, "poisson", (Rows, "weights_or_ones", ONES)),
    (
        properties.test_batches_in_any_order_equal_one_fit_under_the_frozen_prior,
        "ridge",
        (RowSummary, "__add__", lambda first, _: first),
    ),
    (
        properties.test_units_and_the_order_of_the_rows_and_columns_do_not_matter,
        "ridge",
        (RowSummary, "sd", property(lambda summary: np.ones(len(summary.shift)))),
    ),
    (
        properties.test_a_file_keeps_the_model_with_its_rows_or_without,
        "poisson",
        (
            TableProblem,
            "saved",
            lambda problem, *rest, saved=TableProblem.saved: saved(
                with_other_prior(problem), *rest
            ),
        ),
    ),
    (
        properties.test_a_tight_prior_in_the_wrong_place_is_reported,
        "gamma",
        (prior, "conflict", never),
    ),
    (
        properties.test_collinear_columns_are_named_and_share_the_map_of_least_norm,
        "student_t",
        then(collinear, "null_directions", lambda rows: rows * [1, 2, 1, 1]),
    ),
    (
        properties.test_a_declared_level_is_predicted_from_the_prior_and_learned_by_an_update,
        "poisson",
        then(new_levels, "completed_coef", lambda coef: coef / 2),
    ),
    (
        properties.test_a_table_of_a_new_shape_compiles_nothing,
        "gamma",
        (solver, "is_latent_gaussian", never),
    ),
    (
        properties.test_a_path_is_the_fits_at_its_precisions_and_empirical_bayes_the_best,
        "logistic",
        then(path, "best_precision", lambda found: (2 * found[0], found[1])),
    ),
    (
        properties.test_a_corrupted_program_fails_the_comparison,
        "gamma",
        (program_check._Expected, "is_within_rounding", lambda *_: True),
    ),
    (
        properties.test_so_is_a_learned_precision_that_its_own_prior_holds_too_high,
        "poisson",
        (conflict, "at_learned_precision", never),
    ),
    (
        properties.test_so_is_a_default_prior_that_was_scaled_to_rows_in_other_units,
        "poisson",
        (conflict, "of_weights", never),
    ),
    (
        partial(properties.test_so_is_too_much_shrinkage_with_groups_or_without, terms="z"),
        "ordinal",
        (conflict, "WIDER", 1.0),
    ),
    (
        partial(
            properties.test_a_paths_leave_one_out_error_is_that_of_refits, formula="count ~ x + g"
        ),
        "poisson",
        (leave_one_out, "left_out", lambda _, predictors, *rest: predictors),
    ),
]


@pytest.mark.filterwarnings("ignore::bayeslin.DiagnosticWarning")
@pytest.mark.parametrize(("test", "name", "fault"), FAULTS, ids=[name_of(one[0]) for one in FAULTS])
def test_a_property_fails_on_a_broken_model(test, name, fault, monkeypatch, request):
    shortcuts.typical_point(name)  # it is kept, and must be found before the fault
    _, *wanted = inspect.signature(test).parameters.values()
    fixtures = [request.getfixturevalue(one.name) for one in wanted if one.default is one.empty]
    monkeypatch.setattr(*fault)
    if "compiles" in name_of(test):
        request.getfixturevalue("fresh_compilations")
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        test(name, *fixtures)
