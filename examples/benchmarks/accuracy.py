"""Accuracy on published problems, beside scikit-learn's and statsmodels' defaults.

    python examples/benchmarks/accuracy.py FOLDER

FOLDER holds nist/, posteriordb/ and classic/; docs/accuracy.md describes them. The tests in
tests/references read the problems through this file too.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from sklearn import linear_model

import bayeslin as bl

LEVELS = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
STAN_DRAWS = 10_000


def read_json(path):
    return json.loads(path.read_text())


def read_csv(path):
    """Python parses the numbers: some versions of pandas get the last bit wrong."""
    frame = pd.read_csv(path, dtype=object)
    return frame.apply(lambda texts: texts if texts.name == "famhist" else texts.map(float))


def weights(parameters):
    """The intercept, if there is one, and then the coefficients."""
    return np.append(parameters.get("intercept", []), parameters["coef"])


def least_squares(X, y, intercept=True):
    """The estimates, their classical standard errors and the residual sd, from bayeslin."""
    flat = {"precision": 0, "intercept": "flat" if intercept else None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The line fits y perfectly")
        mode = bl.RidgeRegression(sigma="flat", **flat).condition(X, y).exact().map
    # The mode of sigma is sqrt(RSS / n), and the posterior sds are proportional to a known sigma.
    residual_sd = mode["sigma"] * np.sqrt(len(y) / (len(y) - len(weights(mode))))
    unit_sd = bl.RidgeRegression(sigma=1, **flat).condition(X, y).exact().sd
    return weights(mode), residual_sd * weights(unit_sd), residual_sd


# NIST's certified regressions.


def nist_problems(folder):
    """For each problem: X, y and the certified entry."""
    problems = {}
    for name, entry in read_json(folder / "nist" / "certified.json").items():
        frame = read_csv(folder / "nist" / entry["data"]).astype(float)
        powers = range(1, entry["polynomial_degree"] + 1)
        X = np.hstack([frame[entry["predictors"]].to_numpy() ** power for power in powers])
        problems[name] = X, frame["y"].to_numpy(), entry
    return problems


def digits(found, certified):
    """The fewest correct digits, from 0 to the 15 certified. About a true 0, correct decimals."""
    certified = np.array(certified, dtype=float)
    error = np.max(np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified)))
    return float(np.clip(-np.log10(max(error, 1e-15)), 0, 15)) + 0.0


def nist_table(folder):
    rows = {}
    for name, (X, y, entry) in nist_problems(folder).items():
        intercept, coef, sd = entry["intercept"], entry["coefficients"], entry["coefficient_sd"]
        ours, our_sd, _ = least_squares(X, y, intercept)
        ols = sm.OLS(y, sm.add_constant(X) if intercept else X).fit()
        learned = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y)
        theirs = np.append([learned.intercept_] * intercept, learned.coef_)
        rows[name] = {
            "bayeslin": digits(ours, coef),
            "statsmodels": digits(ols.params, coef),
            "scikit-learn": digits(theirs, coef),
            "bayeslin sd": digits(our_sd, sd),
            "statsmodels sd": digits(ols.bse, sd),
        }
    return pd.DataFrame(rows).T


# posteriordb's linear posteriors.


def column(term, frame):
    """Evaluate a term such as `log(diam1 * diam2)`, which is written in Python's syntax."""
    functions = {
        "log": np.log,
        "log10": np.log10,
        "mean": np.mean,
        "sd": lambda values: values.std(ddof=1),
        "lag": lambda values, rows: values.shift(rows),
    }
    return eval(term, {"__builtins__": {}}, functions | dict(frame.items())).astype(float)


def distribution(prior):
    """A reference prior, as bayeslin takes it."""
    family, scale = prior["family"], prior.get("scale")
    if family == "flat":
        return "flat"
    if family == "normal":
        return dist.Normal(prior["loc"], scale)
    if family == "student_t":  # stood in for by the normal of the same curvature at the mode
        return dist.Normal(prior["loc"], scale * np.sqrt(prior["df"] / (prior["df"] + 1)))
    if family == "half_student_t":
        return dist.FoldedDistribution(dist.StudentT(prior["df"], 0.0, scale))
    return {"half_normal": dist.HalfNormal, "half_cauchy": dist.HalfCauchy}[family](scale)


def posteriordb_entries(folder):
    return read_json(folder / "posteriordb" / "reference.json")["posteriors"]


def posteriordb_problem(folder, entry):
    """The posterior, and Stan's figures in the order of its summary: coef, intercept, sigma."""
    frame, parameters = read_csv(folder / "posteriordb" / entry["data"]), entry["parameters"]
    slopes = [one for one in parameters.values() if one["term"] not in ("1", None)]
    intercepts = [one for one in parameters.values() if one["term"] == "1"]
    terms = [one["term"] for one in slopes] + [entry["response"]]
    table = pd.concat([column(term, frame) for term in terms], axis=1).dropna().to_numpy()

    (shared,) = {json.dumps(one["prior"]) for one in slopes}
    prior = distribution(json.loads(shared))
    model = bl.RidgeRegression(
        **({"precision": 0} if prior == "flat" else {"prior": prior}),
        intercept=distribution(intercepts[0]["prior"]) if intercepts else None,
        sigma=distribution(parameters["sigma"]["prior"]),
    )
    reference = pd.DataFrame([*slopes, *intercepts, parameters["sigma"]])
    return model.condition(table[:, :-1], table[:, -1]), reference


def stan_gaps(fit, reference):
    """Each parameter's gaps from Stan's figures, in Monte Carlo standard errors of both sides.

    With ESS draws of a nearly Gaussian posterior, the error is sd / sqrt(ESS) in the mean,
    sd / sqrt(2 ESS) in the sd, and sd sqrt(p (1 - p) / ESS) / phi(z_p) in the p quantile.
    """
    ours = fit.summary(prob=0.9).rename(columns={"eti90_lb": "q05", "eti90_ub": "q95"})
    ours["q50"] = fit.summary(prob=1e-9).filter(like="eti").mean(axis=1)
    ours = ours.reset_index(drop=True)
    inverse_ess = np.maximum((reference["mcse_mean"] / reference["sd"]) ** 2, 1 / STAN_DRAWS)
    if fit.method == "sample":
        # NUTS is antithetic in the mean and not in the squares, so its ESS is capped.
        count = fit.draws["sigma"].size
        inverse_ess += 1 / np.minimum(ours[["ess_bulk", "ess_tail"]].min(axis=1), count / 3)
    factors = {"mean": 1.0, "sd": np.sqrt(0.5)} | {
        name: np.sqrt(level * (1 - level)) / stats.norm.pdf(stats.norm.ppf(level))
        for name, level in LEVELS.items()
    }
    error = reference["sd"] * np.sqrt(inverse_ess)
    return pd.DataFrame(
        {
            name: (ours[name] - reference[name]) / (factor * error)
            for name, factor in factors.items()
        }
    )


def posteriordb_table(folder):
    gaps, r_hat, divergences = {"exact": [], "sample": []}, 0.0, 0
    for entry in posteriordb_entries(folder).values():
        posterior, reference = posteriordb_problem(folder, entry)
        sampled = posterior.sample(progress=False)
        gaps["exact"].append(stan_gaps(posterior.exact(), reference))
        gaps["sample"].append(stan_gaps(sampled, reference))
        r_hat = max(r_hat, sampled.summary()["r_hat"].max())
        divergences += int(sampled.to_arviz().sample_stats["diverging"].sum())
    table = pd.DataFrame({name: pd.concat(parts).abs().max() for name, parts in gaps.items()}).T
    count = sum(map(len, gaps["exact"]))
    return table, f"{count} parameters; largest R-hat {r_hat:.4f}; {divergences} divergences"


# The Elements of Statistical Learning, Tables 3.2 and 4.2.


def textbook_problems(folder):
    """For each table: X, y and the published entry."""
    published = read_json(folder / "classic" / "published.json")
    prostate = read_csv(folder / "classic" / "prostate.csv")
    heart = read_csv(folder / "classic" / "saheart.csv")
    heart["famhist"] = (heart["famhist"] == "Present").astype(float)
    columns = {name: list(entry["terms"])[1:] for name, entry in published.items()}
    raw, train = prostate[columns["prostate"]], prostate["train"] == 1
    standard = (raw - raw.mean()) / raw.std()
    return {
        "prostate": (standard[train], prostate["lpsa"][train], published["prostate"]),
        "saheart": (heart[columns["saheart"]], heart["chd"], published["saheart"]),
    }


def textbook_fit(name, X, y):
    """The estimates and their standard errors."""
    if name == "prostate":
        return least_squares(X, y)[:2]
    fit = bl.LogisticRegression(precision=0).condition(X, y).laplace()
    return weights(fit.map), weights(fit.sd)


def textbook_table(folder):
    rows = {}
    for name, (X, y, entry) in textbook_problems(folder).items():
        printed = pd.DataFrame([term["published"] for term in entry["terms"].values()])

        def matched(found, figure, printed=printed, decimals=entry["published_decimals"]):
            same = np.abs(found - printed[figure]) <= 0.5 * 10.0**-decimals
            return f"{same.sum()} of {len(same)}"

        linear, (ours, our_se) = name == "prostate", textbook_fit(name, X, y)
        theirs = (sm.OLS if linear else sm.Logit)(y, sm.add_constant(X)).fit(disp=False)
        estimator = linear_model.LinearRegression if linear else linear_model.LogisticRegression
        learned = estimator().fit(X, y)
        rows[name] = {
            "bayeslin": matched(ours, "coef"),
            "statsmodels": matched(theirs.params.to_numpy(), "coef"),
            "scikit-learn": matched(np.append(learned.intercept_, learned.coef_), "coef"),
            "bayeslin se": matched(our_se, "se"),
            "statsmodels se": matched(theirs.bse.to_numpy(), "se"),
        }
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds nist/, posteriordb/ and classic/")
    folder = parser.parse_args().folder
    print("NIST: correct digits in the worst coefficient, and in the worst sd")
    print(nist_table(folder).to_string(float_format="%.1f"))
    print("\nThe Elements of Statistical Learning: figures that round to the printed ones")
    print(textbook_table(folder).to_string())
    table, diagnostics = posteriordb_table(folder)
    print("\nposteriordb: the largest gap from Stan, in Monte Carlo standard errors")
    print(table.to_string(float_format="%.1f"), diagnostics, sep="\n")


if __name__ == "__main__":
    main()
