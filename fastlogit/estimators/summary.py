"""Build a `Summary` from a fitted model's statistics."""

from typing import Any

import numpy as np

from ..exceptions import UnavailableError
from ..families.links import LINKS
from ..inference.covariance import Covariance
from ..inference.hypotheses import compute_critical_value
from ..inference.summary import Summary
from ..inference.weights import AMBIGUOUS
from .fit_statistics import FitStatistics
from .linear import describe_zero_variance


def build_summary(model: FitStatistics, level: float) -> Summary:
    """Return the summary of ``model``, with intervals at ``level``."""
    compute_critical_value(level, np.inf)  # validates level
    estimate, family = model.params_.ravel(), model._family
    columns, notes = {"estimate": estimate}, []
    bounds = [f"{50 * (1 + side * level):g}%" for side in (-1, 1)]
    try:
        columns["std err"] = model.std_err_.ravel()
    except UnavailableError as error:
        notes.append(f"Note: {error}.")
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["z" if model._get_reference_df() == np.inf else "t"] = (
                estimate / columns["std err"]
            )
        columns["p"] = model.p_values_.ravel()
        columns.update(zip(bounds, model.conf_int(level).reshape(-1, 2).T, strict=True))

    terms, n_rows = ["intercept", *model.term_names_], family.n_outputs
    remarks = np.full(len(terms), "", dtype=object)
    remarks[1:][model.aliased_] = "aliased"
    remarks[1:][np.flatnonzero(model._separated)] = "separated"
    if "aliased" in remarks:
        notes.append("aliased: earlier columns determine it, so its coefficient is 0.")
    if "separated" in remarks:
        notes.append("separated: no finite estimate exists; the value is arbitrary.")
    elif not model.converged_:
        notes.append("Note: the fit did not reach the optimum.")
    remarks = np.tile(remarks, n_rows)
    if "std err" in columns:
        covariance = model._get_params_covariance()
        if (np.isnan(columns["std err"]) & ~covariance.undefined).any():
            cause = describe_zero_variance(covariance)
            notes.append(f"Note: a term has no standard error where its {cause}.")

    printed_columns = list(columns)
    ratio_name = LINKS[family.link].ratio_name if family.link in LINKS else ""
    if ratio_name:  # the printed interval is then that of the ratio
        if family.link == "log" and family.distribution != "poisson":
            ratio_name = "mean ratio"
        renamed = {ratio_name: "estimate"} | {
            f"ratio {b}": b for b in bounds if b in columns
        }
        with np.errstate(over="ignore"):
            for name, source in renamed.items():
                columns[name] = np.where(remarks == "", np.exp(columns[source]), np.nan)
        printed_columns = [name for name in columns if name not in bounds]

    labels: dict[str, Any] = {"term": np.tile(terms, n_rows)}
    if n_rows > 1:
        labels = {
            "class": np.repeat(model._get_ordered_classes()[1:], len(terms))
        } | labels
    is_listed = np.tile(np.arange(len(terms)) >= (not model._has_intercept), n_rows)
    return Summary(
        f"{type(model).__name__}: {family.name} family, {family.link} link",
        _collect_metadata(model),
        {name: values[is_listed].tolist() for name, values in labels.items()},
        {name: values[is_listed] for name, values in columns.items()},
        printed_columns,
        remarks[is_listed].tolist(),
        notes,
    )


def _collect_metadata(model: FitStatistics) -> dict[str, str]:
    """Return the labelled lines above the table, such as the deviance."""
    metadata, likelihood, covariance = {}, model._likelihood, model._covariance
    classes = model._get_ordered_classes()
    if len(classes) == 2:
        metadata["Event"] = f"{classes[1]} (against {classes[0]})"
    elif classes:
        metadata["Reference class"] = str(classes[0])
    if encoding := model._design_spec.encoding:
        columns = zip(
            encoding.names, encoding.levels, encoding.has_reference, strict=True
        )
        references = [
            f"{name} = {levels[0]}"
            for name, levels, has_reference in columns
            if levels and has_reference
        ]
        if references:
            metadata["Reference level"] = ", ".join(references)
    if model._is_penalised:
        method = "lasso or elastic net" if model._has_l1 else "ridge"
    else:
        method = "Firth" if model._is_firth else "maximum likelihood"
    if likelihood is None:
        source = "a generative model" if model.coef_.any() else "the class counts"
        return metadata | {"Estimate": f"from {source}"}
    metadata["Estimate"] = method
    if model._is_class_weighted:
        metadata["Estimate"] += ", with class weights in every figure below"
    is_ambiguous = likelihood.weight_type == AMBIGUOUS
    if likelihood.weight_type:
        metadata["Weight type"] = likelihood.weight_type
    if not is_ambiguous:
        metadata["Observations"] = f"{likelihood.n_observations:,.10g}"
    metadata["Deviance"] = (
        f"{likelihood.deviance:,.7g} (null {likelihood.null_deviance:,.7g})"
    )
    has_loglik = not (
        np.isnan(likelihood.loglik) or likelihood.weight_type in (AMBIGUOUS, "sampling")
    )
    if has_loglik:
        metadata["Log-likelihood"] = f"{likelihood.loglik:,.7g}"
    if not (model._is_penalised or is_ambiguous):
        metadata["Residual df"] = f"{likelihood.df_resid:,.10g}"
        if has_loglik:
            metadata["AIC, BIC"] = f"{likelihood.aic:,.7g}; {likelihood.bic:,.7g}"
        if likelihood.has_dispersion:
            metadata["Dispersion"] = f"{likelihood.dispersion:.5g}"
    if covariance and (covariance.cluster_counts or not is_ambiguous):
        metadata["Standard errors"] = _describe_covariance(covariance)
    return metadata


def _describe_covariance(covariance: Covariance) -> str:
    """Return the type of ``covariance``, with its design and degrees of freedom."""
    details = []
    if counts := covariance.cluster_counts:
        details.append(" x ".join(f"{count:,}" for count in counts) + " clusters")
    if covariance.n_strata:
        details.append(f"{covariance.n_strata:,} strata")
    if covariance.df is not None:
        details.append(f"t on {covariance.df:,} df")
    return covariance.kind + (f" ({', '.join(details)})" if details else "")
