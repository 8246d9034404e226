"""Each of the three models on real data, solved by every method that applies, and compared."""

from sklearn import datasets

import bayeslin as bl

PROBLEMS = (
    (bl.RidgeRegression(), datasets.load_diabetes(scaled=False, as_frame=True)),
    (
        bl.LogisticRegression(precision=1.0, standardize=True),
        datasets.load_breast_cancer(as_frame=True),
    ),
    (bl.NaiveBayes(), datasets.load_wine(as_frame=True)),
)

for model, dataset in PROBLEMS:
    comparison = model.condition(dataset.data, dataset.target).compare()
    print(comparison, end="\n\n\n")
    if not comparison.agrees:
        raise SystemExit("The methods disagree.")
