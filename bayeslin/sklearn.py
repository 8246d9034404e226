"""The models as scikit-learn estimators. Needs the `sklearn` extra.

Each takes its model's arguments, and `method`: `"exact"`, `"optimize"`, `"laplace"` or `"sample"`.
After `fit`, the attribute `fit_` is the underlying `Fit`.
"""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from bayeslin._common import Array, listing
from bayeslin.core.boundary import public
from bayeslin.data.arguments import check_choice
from bayeslin.data.columns import is_frame_or_series, sorted_levels
from bayeslin.data.response import read_vector
from bayeslin.errors import DataError, ImproperPosteriorError, warn
from bayeslin.models.naive_bayes.model import NaiveBayes
from bayeslin.models.regression.any_likelihood import Regression
from bayeslin.models.regression.gaussian.solver import GaussianSolver
from bayeslin.models.regression.logistic import LogisticRegression
from bayeslin.models.regression.ridge import RidgeRegression
from bayeslin.models.regression.solve.rotated.laplace import RotatedLaplace

__all__ = ["BayesianRegressor", "LogisticClassifier", "NaiveBayesClassifier", "RidgeRegressor"]

NO_NOISE = 1e-6  # in sds of y


class _Adapter(BaseEstimator):
    _model: Any
    _methods: tuple[str, ...] = ("exact", "optimize", "laplace", "sample")
    method: Any
    seed: int

    def _validated(self, X: Any, *y: Any, reset: bool) -> Any:
        """Frames go through as they are, so that bayeslin reads their types and names."""
        if is_frame_or_series(X) and len(X.shape) == 2:
            validate_data(self, X, *y, reset=reset, skip_check_array=True)
            return (
                (X, y[0] if is_frame_or_series(y[0]) else column_or_1d(y[0], warn=True)) if y else X
            )
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return validate_data(
            self, X, *y, reset=reset, accept_sparse="csr", ensure_all_finite=finite
        )

    def _solve(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        check_choice("method", self.method, self._methods)
        # An estimator takes no formula, and so none of the model's arguments for group effects.
        names = {one.name for one in fields(self._model)} & self.get_params(deep=False).keys()
        model = self._model(**{name: getattr(self, name) for name in names})
        weights = None if sample_weight is None else np.asarray(sample_weight)
        if weights is not None and weights.size and not weights.any():
            raise DataError("Every sample_weight is zero, so no row counts. Give some a weight.")
        posterior, method = self._posterior(model, X, y, weights=weights, **options), self.method
        if method == "auto":
            method = "exact" if posterior._problem.has_closed_form else "laplace"
        # Here shrinkage is tuned by cross-validation, so a strong prior is no mistake to warn of.
        solve = getattr(replace(posterior, _unchecked=True), method)
        fit = solve() if method == "optimize" else solve(seed=self.seed)
        self.fit_ = replace(fit, posterior=posterior)
        return self

    def _posterior(self, model: Any, X: Any, y: Any, **options: Any) -> Any:
        return model.condition(X, y, **options)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The columns that the model sees, in the order of `coef_`.

        In a regression a text column gives one for each level but the first, so these may be more
        than `feature_names_in_`. `input_features` names the columns of an array.
        """
        check_is_fitted(self)
        names = self.fit_.features
        if input_features is not None:
            given, fitted = list(input_features), getattr(self, "feature_names_in_", None)
            if len(given) != self.n_features_in_ or (fitted is not None and given != list(fitted)):
                raise DataError(
                    f"input_features is {listing(given)}, but must name the {self.n_features_in_} "
                    "column(s) that were fitted, in their order. Correct it, or leave it out."
                )
            if fitted is None and len(names) == len(given):
                names = given
        return np.array(names, dtype=object)

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._validated(X, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Weights:
    """The posterior mean of the weights, or their MAP, in scikit-learn's shapes."""

    fit_: Any

    def _weight(self, site: str) -> Array:
        fit = self.fit_
        values = fit.map if fit.method == "optimize" else fit._moments[0]
        weight = np.array(values.get(site, np.zeros(values["coef"].shape[:-1])))
        return weight[None] if fit.classes and len(fit.classes) == 2 else weight

    @property
    def coef_(self) -> Array:
        """The posterior mean of the coefficients or, under `"optimize"`, their MAP."""
        return self._weight("coef")

    @property
    def intercept_(self) -> Array:
        """The same of the intercept; 0 if the model has none."""
        return self._weight("intercept")[()]


@public
class _Classifier(ClassifierMixin, _Adapter):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Condition on the data, and solve by `method`. `sample_weight` is the rows' `weights`."""
        X, y = self._validated(X, y, reset=True)
        check_classification_targets(y)
        labels = read_vector(y, "y", labels=True)[0].levels
        # scikit-learn's classes are sorted, whatever order a categorical y declares.
        self._solve(X, y, sample_weight, classes=list(sorted_levels(labels)))
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Rows x classes."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Its logarithm, which keeps the digits of a probability near 0 or 1."""
        X = self._rows(X)
        rows, solution = self.fit_._problem.new_rows(X), self.fit_._solution
        if isinstance(solution, RotatedLaplace) and len(self.classes_) > 2:
            # scikit-learn asks that weights and repeated rows agree beyond Monte Carlo error.
            return solution.softmax_log_probabilities(rows)
        return self.fit_._predictive().log_probabilities(rows)

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second of two classes; with more, `predict_log_proba`.

        These are of the averaged probabilities, so they are linear in x only under `"optimize"`.
        """
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict(self, X: Any) -> Array:
        """The most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


@public
class _Regressor(_Weights, RegressorMixin, _Adapter):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Condition on the data, and solve by `method`. `sample_weight` is the rows' `weights`."""
        X, y = self._validated(X, y, reset=True)
        return self._solve(X, y, sample_weight)

    def _posterior(self, model: Any, X: Any, y: Any, **options: Any) -> Any:
        """A search over pipelines may meet a y with no noise, and must still get predictions."""
        posterior = model.condition(X, y, **options)
        if self.method == "optimize" or not isinstance(posterior._problem.solver, GaussianSolver):
            return posterior
        hyper = posterior._problem.solver.hyper
        if hyper.flat or not (hyper.noise and hyper.noise.rate):
            return posterior
        try:
            posterior._problem.require_proper()
        except ImproperPosteriorError:
            sigma = NO_NOISE / hyper.noise.rate
            warn(
                "The line fits y perfectly, so the posterior piles up at sigma = 0. This fit "
                f"stands for that limit, with sigma={sigma:.3g}. Give a sigma of your own."
            )
            noiseless = model._with_numbers({"sigma": sigma, "precision": model.precision})
            return noiseless.condition(X, y, **options)
        return posterior


@public
class RidgeRegressor(_Regressor):
    """`RidgeRegression` for scikit-learn. `penalty` is `Ridge`'s `alpha`."""

    _model = RidgeRegression

    def __init__(
        self,
        *,
        precision: Any = None,
        penalty: Any = None,
        prior: Any = None,
        intercept: Any = "auto",
        sigma: Any = None,
        variance: Any = None,
        standardize: bool = False,
        method: str = "exact",
        seed: int = 0,
    ) -> None:
        self.precision, self.penalty, self.prior = precision, penalty, prior
        self.intercept, self.sigma, self.variance = intercept, sigma, variance
        self.standardize, self.method, self.seed = standardize, method, seed

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked for, the predictive sd of a new y."""
        X = self._rows(X)
        rows, mixture = self.fit_._problem.new_rows(X), self.fit_._predictive()
        return (mixture.mean(rows), mixture.sd(rows)) if return_std else mixture.mean(rows)


@public
class BayesianRegressor(_Regressor):
    """`Regression` for scikit-learn, with any likelihood whose y is a number.

    `method="auto"` is `"exact"` where there is a closed form, and otherwise `"laplace"`.
    """

    _model = Regression
    _methods = ("auto", *_Adapter._methods)

    def __init__(
        self,
        likelihood: Any = "gaussian",
        *,
        precision: Any = None,
        prior: Any = None,
        intercept: Any = "auto",
        standardize: bool = False,
        method: str = "auto",
        seed: int = 0,
    ) -> None:
        self.likelihood, self.precision, self.prior = likelihood, precision, prior
        self.intercept, self.standardize = intercept, standardize
        self.method, self.seed = method, seed

    def _posterior(self, model: Any, X: Any, y: Any, **options: Any) -> Any:
        if model._needs().labels:
            raise DataError(
                f"likelihood={self.likelihood!r} is for classes, and a regressor predicts numbers. "
                "Use LogisticClassifier, or bayeslin.Regression itself."
            )
        return super()._posterior(model, X, y, **options)

    def predict(self, X: Any) -> Array:
        """The predictive mean of y."""
        X = self._rows(X)
        return self.fit_.predict(X)


class LogisticClassifier(_Weights, _Classifier):
    """`LogisticRegression` for scikit-learn. `precision` is 1 / C."""

    _model = LogisticRegression

    def __init__(
        self,
        *,
        precision: Any = None,
        prior: Any = None,
        intercept: Any = "auto",
        standardize: bool = False,
        method: str = "laplace",
        seed: int = 0,
    ) -> None:
        self.precision, self.prior, self.intercept = precision, prior, intercept
        self.standardize, self.method, self.seed = standardize, method, seed


class NaiveBayesClassifier(_Classifier):
    """`NaiveBayes` for scikit-learn."""

    _model = NaiveBayes

    def __init__(
        self,
        families: Any = None,
        *,
        smoothing: float = 1.0,
        class_smoothing: float = 0.0,
        method: str = "exact",
        seed: int = 0,
    ) -> None:
        self.families, self.smoothing, self.class_smoothing = families, smoothing, class_smoothing
        self.method, self.seed = method, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A sparse matrix is Multinomial by default, and other families may refuse one.
        tags.input_tags.sparse, tags.input_tags.allow_nan = self.families is None, True
        return tags
