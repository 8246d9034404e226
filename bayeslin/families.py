"""The exponential families of naive Bayes, and the priors from which to build another."""

from bayeslin.models.conjugate.beta import Beta
from bayeslin.models.conjugate.gamma import Gamma
from bayeslin.models.families.base import ExponentialFamily
from bayeslin.models.families.bernoulli import Bernoulli
from bayeslin.models.families.categorical import Categorical
from bayeslin.models.families.exponential import Exponential
from bayeslin.models.families.gaussian import Gaussian
from bayeslin.models.families.multinomial import Multinomial
from bayeslin.models.families.multivariate_gaussian import MultivariateGaussian
from bayeslin.models.families.poisson import Poisson

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "MultivariateGaussian",
    "Poisson",
]
