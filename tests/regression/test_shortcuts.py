"""Every shortcut of every built-in model, against its program as NumPyro itself runs it."""

import functools
from functools import partial

import jax
import numpy as np
import pytest
from helpers import assert_same_parameters
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from program.cases import BUILT_IN
from regression.models import IN_NUMPY, MODELS, each_model

from bayeslin.core.problem import Problem
from bayeslin.core.programs import one_row, row_of
from bayeslin.inference import methods
from bayeslin.inference.density import WITH_JACOBIAN, Density
from bayeslin.inference.warmup import whitened_target
from bayeslin.models.regression.sampling import logit_kernel
from bayeslin.models.regression.solve.rotated import loss

NAIVE_BAYES = [name for name in BUILT_IN if name.startswith("naive Bayes")]
EVERY, BY_HAND = [*MODELS, *NAIVE_BAYES], [*IN_NUMPY, *NAIVE_BAYES]
ROTATED = [
    name
    for name in IN_NUMPY
    if name.startswith(("ridge", "logistic", "binomial", "softmax", "poisson", "probit", "cloglog"))
] + ["exponential", "known errors"]
# A model of another shape costs more, since NumPyro then compiles each of its operations again.
USUAL = [name for name, case in MODELS.items() if case.shape == "usual"]
QUICK = [*USUAL, "logistic, wide"]

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.DiagnosticWarning")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that the tall models' rows come in several blocks."""
    monkeypatch.setattr(loss, "MOST_ROWS", 1_000)
    monkeypatch.setattr(loss, "BLOCKS_WORTH_THREADS", 2)
    monkeypatch.setattr(logit_kernel, "UNCUT_CELLS", 5_000)
    monkeypatch.setattr(logit_kernel, "BLOCK_CELLS", 4_096)


def posterior_of(name):
    return MODELS[name].condition() if name in MODELS else BUILT_IN[name]()


@functools.cache
def typical_point(name):
    """Where there is no Gaussian to draw from without a compilation, any point will do."""
    posterior, rng = posterior_of(name), np.random.default_rng(0)
    problem = posterior._problem
    if name in BY_HAND:
        return problem.latent(row_of(posterior.laplace()._solution.draw(1, rng), 0))
    sites = problem.latent(problem.sites)
    return {site: np.array(rng.uniform(0.01, 0.04, one.shape)) for site, one in sites.items()}


def run(program, point, **arguments):
    """The log joint density, and the messages."""
    with jax.enable_x64(True):
        value, messages = log_density(program, (), arguments, dict(point))
        return float(value), messages


def density_at(problem, points):
    return run(problem.program(problem.rows), problem.latent(row_of(points, 0)))[0]


def slope_of(function, at, direction):
    """By five-point differences."""
    values = [function(at + 1e-3 * steps * direction) for steps in (-2, -1, 1, 2)]
    return np.tensordot([1, -8, 8, -1], values, 1) / 12e-3


@each_model(*QUICK, among=EVERY)
def test_the_sites_and_the_source(name):
    posterior, point, namespace = posterior_of(name), typical_point(name), {}
    exec(posterior.source(), namespace)
    expected, messages = run(posterior.program, point)
    found, written = run(namespace["model"], point, **posterior.arguments())
    # In JAX 0.10, the log beta function that these two call is off by up to 1e-6 in each row.
    has_betaln = any(one in posterior.source() for one in ("NegativeBinomial2", "BetaBinomial"))
    slack = 1e-6 * posterior._problem.count * has_betaln
    assert found == pytest.approx(expected, rel=1e-9 if name == "curve" else 1e-11, abs=slack)
    problem = posterior._problem
    shapes = {site: one.shape for site, one in problem.latent(problem.sites).items()}
    for trace in (messages, written):
        latent = [
            one for one in trace.values() if one["type"] == "sample" and not one["is_observed"]
        ]
        assert {one["name"]: one["fn"].shape() for one in latent} == shapes


@each_model(*USUAL, among=[name for name in BY_HAND if name.startswith(("ridge", "naive"))])
def test_the_density_on_sufficient_statistics(name):
    problem, point = posterior_of(name)._problem, typical_point(name)
    assert problem.has_closed_form
    expected = density_at(problem, one_row(point))
    assert run(problem.quick_program(), point)[0] == pytest.approx(expected, rel=1e-11)


@each_model(*QUICK, among=IN_NUMPY)
def test_the_optimisers_objective_and_its_derivatives(name):
    problem = posterior_of(name)._problem
    objective = problem.solver.objective()
    vector = objective.vector(typical_point(name))
    hessian = objective.hessian(vector)
    direction = np.random.default_rng(0).normal(size=len(vector)) / np.abs(np.diag(hessian)) ** 0.5

    def expected(at):
        return -density_at(problem, objective.parameters(at[None]))

    def gradient(at):
        return objective.value_and_gradient(at)[1]

    assert objective.value_and_gradient(vector)[0] == pytest.approx(expected(vector), rel=1e-10)
    assert gradient(vector) @ direction == pytest.approx(
        slope_of(expected, vector, direction), 1e-6, 1e-6
    )
    unit, change = np.abs(np.diag(hessian)) ** 0.5, slope_of(gradient, vector, direction)
    assert_allclose(hessian @ direction / unit, change / unit, atol=1e-6)
    if name not in ROTATED and name != "curve":
        assert_allclose(
            objective.derivatives.times_hessian(vector, direction) / unit, change / unit, atol=1e-6
        )


@each_model(
    "ordinal", "sigma", "student_t", among=[name for name in IN_NUMPY if name not in ROTATED]
)
def test_the_jacobian_of_the_derivatives_in_numpy(name):
    problem = posterior_of(name)._problem
    ours, theirs = problem.solver.density(), Density(problem.program(problem.rows))
    vector = ours.vectors(one_row(typical_point(name)))[0]
    value, gradient = ours.derivatives.value_and_gradient(vector)
    direction = 0.01 * vector * np.random.default_rng(0).normal(size=len(vector))
    expected = partial(energy_of, theirs)
    assert value == pytest.approx(expected(vector), rel=1e-9)
    assert gradient @ direction == pytest.approx(
        slope_of(expected, vector, direction / 100) * 100, 1e-5, 1e-5
    )


def energy_of(density, vector):
    with jax.enable_x64(True):
        return float(density.energy(jax.numpy.asarray(vector), WITH_JACOBIAN))


@functools.cache
def with_gradient(potential):
    """Targets of one shape share a compilation."""
    return jax.jit(jax.value_and_grad(potential))


NOT_PADDED = ["known errors, variance", "poisson, learned", "gamma, learned", "errors, penalty"]
WITH_OWN_DENSITY = [name for name in BY_HAND if name not in ("ordinal, flat", "curve", *NOT_PADDED)]


@each_model(
    "ridge",
    "ridge, learned",
    "logistic",
    "binomial",
    "softmax",
    "poisson",
    "shape ~ x",
    among=WITH_OWN_DENSITY,
)
def test_the_samplers_potential_under_its_change_of_variables(name):
    """potential(z) = -log p(sites(z)) - log |d sites / d z|, up to a constant."""
    problem = posterior_of(name)._problem
    target = problem.solver.target() or whitened_target(*problem.solver.guess()[:2])
    assert "tall" not in name or target.data.rows.used > 1

    def log_volume(z):
        moves = 1e-4 * np.eye(len(z))
        ends = (problem.latent(target.parameters(z + sign * moves)) for sign in (1, -1))
        up, down = (np.hstack([one.reshape(len(z), -1) for one in end.values()]) for end in ends)
        return np.log(np.linalg.svd((up - down) / 2e-4)[1]).sum()

    def expected(z):
        return -density_at(problem, target.parameters(z[None])) - target.log_jacobian(z[None])[0]

    *points, direction = np.random.default_rng(1).standard_normal((4, target.size))
    with jax.enable_x64(True):
        found = [
            with_gradient(target.potential)(np.pad(z, (0, target.padding)), target.data)
            for z in points
        ]
    values, gradients = (np.array(part) for part in zip(*found))
    assert np.ptp(values - [expected(z) for z in points]) < 1e-8
    assert np.ptp(target.log_jacobian(np.array(points)) - [log_volume(z) for z in points]) < 1e-6
    assert gradients[0, : target.size] @ direction == pytest.approx(
        slope_of(expected, points[0], direction), 1e-6, 1e-6
    )


# The others have only the program's.
WITH_OWN_JOINT = [name for name in IN_NUMPY if name not in ("softmax, flat", "softmax, tall")]
WITH_OWN_JOINT += ["groups", "spline", "splines by level", "slopes by group", "softmax, any terms"]


@each_model(*QUICK, among=WITH_OWN_JOINT)
def test_the_joint_density_at_many_points(name):
    problem, point = posterior_of(name)._problem, one_row(typical_point(name))
    joint, program = problem.solver.joint(), Density(problem.program(problem.rows))
    (vector,) = joint.vectors(point)
    assert joint.is_shortcut
    is_first_cutpoint = np.isin(range(joint.size), program.at("cutpoints")[:1])
    assert list(joint.is_constrained | is_first_cutpoint) == list(program.is_constrained)
    assert_same_parameters({site: joint.parameters(vector[None])[site] for site in point}, point)
    reach = 1e-3 if name == "curve" else 0.1  # its terms are large, and cancel
    direction = reach * vector * np.random.default_rng(0).normal(size=len(vector))
    values, gradients = joint.with_gradients(np.array([vector + direction, vector]))
    expected = partial(energy_of, program)
    assert_allclose(-values, [expected(vector + direction), expected(vector)], 1e-10)
    assert -gradients[1] @ direction == pytest.approx(
        slope_of(expected, vector, direction), 1e-6, 1e-6
    )
    assert_allclose(joint.scores(point)[1][0], gradients[1], 1e-9, 1e-9)


@each_model(*QUICK)
def test_each_rows_likelihood_and_prediction(name):
    problem, point = posterior_of(name)._problem, typical_point(name)
    rows, points = problem.rows, problem.completed(one_row(point))
    unweighted = problem.split_weights(rows)[0]
    site = run(problem.program(unweighted), point)[1]["y"]
    with jax.enable_x64(True):
        logs = np.asarray(site["fn"].log_prob(site["value"]))
        mean = None if problem.classes or problem.layout.bounds else np.asarray(site["fn"].mean)
    assert_allclose(problem.log_likelihood(points, rows)[0], rows.weights_or_ones * logs, 1e-8)
    assert_allclose(problem.predictive(points).log_density(unweighted), logs, 1e-8)
    if mean is not None:
        assert_allclose(problem.predictive(points).mean(rows), mean, 1e-8)


class Plain(Problem):
    """The same program and rows, with no shortcut at all."""

    def __init__(self, problem):
        self._program, self.rows, self.count = problem.program, problem.rows, problem.count
        self.split_weights = problem.split_weights  # how to read the rows, and so no shortcut

    def program(self, rows, observed=True):
        return self._program(rows, observed)


@each_model(
    "ridge, penalty",
    among=["ridge, penalty", "ridge, wide", "poisson, wide", "softmax, flat", *NAIVE_BAYES],
)
def test_laplace(name):
    shortcut = posterior_of(name)._problem
    plain = Plain(shortcut)
    found, expected = methods.laplace(shortcut), methods.laplace(plain)
    mode = expected.mode()
    assert_same_parameters({site: found.mode()[site] for site in mode}, mode, 1e-6, 1e-8)
    if any("covariance" in site for site in plain.sites):
        return  # a covariance matrix has other coordinates in NumPyro, so another Gaussian
    # The default takes its moments over 20,000 stratified points. They miss a little of the far
    # tails, and have Monte Carlo error for a site that several coordinates decide.
    tolerance = 2e-2 if shortcut.generative or len(shortcut.classes or ()) > 2 else 1e-3
    for ours, theirs in zip(found.moments(), expected.moments()):
        for site in plain.sites:
            assert_allclose(ours[site], theirs[site], tolerance, 1e-9, err_msg=site)
    if set(plain.survey.flat) <= {"intercept"}:  # otherwise there is no evidence
        assert found.log_evidence() == pytest.approx(expected.log_evidence(), abs=1e-6)


@each_model(among=NAIVE_BAYES)
def test_each_rows_likelihood_under_naive_bayes(name):
    shortcut, points = posterior_of(name)._problem, one_row(typical_point(name))
    found, expected = (
        one.log_likelihood(points, shortcut.rows) for one in (shortcut, Plain(shortcut))
    )
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "binomial"])
def test_quadrature(name):
    shortcut = BUILT_IN[name]()._problem
    found, expected = methods.exact(shortcut), methods.exact(Plain(shortcut))
    for ours, theirs in zip(found.moments(), expected.moments()):
        assert_same_parameters({site: ours[site] for site in theirs}, theirs, 1e-5)
    assert found.log_evidence() == pytest.approx(expected.log_evidence(), abs=1e-6)
