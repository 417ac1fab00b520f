"""The likelihood-ratio test of two fitted models."""

import numpy as np

from ..inference import hypotheses
from ..inference.nesting import ModelSpan, check_nested
from .fit_statistics import FitStatistics


def likelihood_ratio_test(
    first: FitStatistics, second: FitStatistics | None = None
) -> hypotheses.HypothesisTest:
    """Compare two nested, unpenalised models that were fitted on the same rows.

    One model alone is compared with its null model. Models that are not nested, or that
    have different responses, are an error.
    The test is chi-square, or where the dispersion is estimated, F, as R's ``anova``.

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y = [[0, 1], [1, 3], [2, 2], [3, 7], [4, 1]], [1, 3, 2, 9, 4]
    >>> full = fl.GLM("poisson").fit(X, y)
    >>> smaller = fl.GLM("poisson").fit([row[:1] for row in X], y)
    >>> fl.likelihood_ratio_test(smaller, full).df
    1
    """
    models = [first] if second is None else [first, second]
    for model in models:
        if not isinstance(model, FitStatistics):
            raise ValueError(
                f"{model!r} is not a GLM or LogisticRegression of fastlogit"
            )
        model._require_likelihood("a likelihood-ratio test")
        if model._is_firth:
            raise ValueError("a likelihood-ratio test needs firth=False; use wald_test")
    if second is None:
        likelihood = first._get_likelihood()
        rank = first._has_intercept * first._family.n_outputs
        return hypotheses.run_likelihood_ratio_test(
            likelihood._replace(deviance=likelihood.null_deviance, rank=rank),
            likelihood,
        )
    small, large = sorted(models, key=lambda model: model._get_likelihood().rank)
    _check_same_response(small, large)
    if small._fingerprint and large._fingerprint:
        check_nested(_get_span(small), _get_span(large))
    return hypotheses.run_likelihood_ratio_test(
        small._get_likelihood(), large._get_likelihood()
    )


def _check_same_response(first: FitStatistics, second: FitStatistics) -> None:
    """Raise ValueError if the models' families, counts or null deviances differ."""
    models = first, second
    if len({(m._family.name, m._family.link, m._family.n_outputs) for m in models}) > 1:
        raise ValueError(
            "the models are not nested: they must share their family, link and classes"
        )
    likelihoods = first._get_likelihood(), second._get_likelihood()
    counts = [likelihood.n_observations for likelihood in likelihoods]
    if not np.isclose(counts[0], counts[1], rtol=1e-12):
        raise ValueError(
            f"the models are not nested: they were fitted on {counts[0]:g} and "
            f"{counts[1]:g} observations, but must share their rows and weight_type"
        )
    has_offset = any(
        m._needs_offset or m._design_spec.offset_index is not None for m in models
    )
    has_same_null = first._has_intercept == second._has_intercept and not has_offset
    if has_same_null and not np.isclose(
        likelihoods[0].null_deviance, likelihoods[1].null_deviance, 1e-7, 0
    ):
        raise ValueError(
            "the models are not nested: their null deviances differ, so they have "
            "different responses y, weights or rows; fit both on the same ones"
        )


def _get_span(model: FitStatistics) -> ModelSpan:
    assert model._fingerprint is not None
    is_estimated = np.append(model._has_intercept, ~model.aliased_)
    return ModelSpan(
        model._fingerprint, is_estimated, ["intercept", *model.term_names_]
    )
