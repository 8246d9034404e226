"""Tables 3.2 and 4.2 of The Elements of Statistical Learning."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("name", ["prostate", "saheart"])
def test_the_table_is_reproduced_to_its_printed_digits(accuracy, reference_data, name):
    X, y, entry = accuracy.textbook_problems(reference_data)[name]
    coef, se = accuracy.textbook_fit(name, X, y)
    printed, refit = (
        pd.DataFrame([term[kind] for term in entry["terms"].values()])
        for kind in ("published", "refit")
    )
    half_digit = 0.5 * 10.0 ** -entry["published_decimals"]
    assert_allclose(coef, printed["coef"], rtol=0, atol=half_digit)
    assert_allclose(se, printed["se"], rtol=0, atol=half_digit)
    # Four z scores of Table 4.2 differ from any converged fit, by up to 0.004.
    assert_allclose(coef / se, printed["z"], rtol=0, atol=max(half_digit, 0.004))
    assert_allclose(coef, refit["coef"], rtol=1e-7)
    assert_allclose(se, refit["se"], rtol=1e-7)
