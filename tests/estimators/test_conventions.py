"""scikit-learn's own checks."""

import pytest
from sklearn.utils import estimator_checks

import fastlogit as fl

ESTIMATORS = [
    fl.LogisticRegression(),
    fl.LogisticRegression(solver="irls", backend="numba"),
    fl.LogisticRegression(basis=fl.Polynomial(2)),
    fl.LinearDiscriminantAnalysis(),
    fl.LinearDiscriminantAnalysis("diagonal"),
    fl.LinearDiscriminantAnalysis(shrinkage=0.2, unbiased=True),
    fl.QuadraticDiscriminantAnalysis(),
    fl.QuadraticDiscriminantAnalysis("spherical"),
    fl.ExponentialFamilyClassifier(),
    fl.LogisticRegression(l1_ratio=0.5),
    fl.LogisticRegressionCV(4, cv=3),
    fl.GLMCV(alphas=4, l1_ratio=[0.2, 0.9], cv=3),
    fl.GLM(alpha=0.1, l1_ratio=0.7, standardize=True),
    fl.KernelLogisticRegression(),
    fl.OnlineLogisticRegression(),
    fl.OnlineGLM(),
    fl.GLM(),
    fl.GLM("poisson", alpha=1),
    fl.GLM("gamma", "log"),
]


def list_expected_failures(estimator):
    if not type(estimator).__name__.startswith("Online"):
        return {}
    check = "check_sample_weight_equivalence_on_{}_data".format
    reason = "a weight is one large step, and copies are several small ones"
    return {check("dense"): reason, check("sparse"): reason}


@pytest.mark.filterwarnings("ignore::fastlogit.CollinearityWarning")
@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=list_expected_failures
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
