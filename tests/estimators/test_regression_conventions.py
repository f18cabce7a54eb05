"""Both regressors keep scikit-learn's conventions."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import sblkit as sbl


@parametrize_with_checks(
    [sbl.SBLRegressor(), sbl.RVR(), sbl.RVR(gamma="evidence"), sbl.RVR("precomputed")]
)
def test_estimator_checks(estimator, check):
    check(estimator)
