"""What is said about one fitted model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from subsetopt.core.certificate import percent
from subsetopt.report.rivals import rivals_summary
from subsetopt.report.text import Summary, join, table

MOST_ROWS = 200
NOT_CONVERGED = "The fit has not converged. Under separation, a bounded penalty has no finite coefficients."
BASIS_NOTE = "A column of a spline or a polynomial means nothing alone: see its curve, in plot_effects or the report."
WEIGHTINGS = {
    "counts": "the total weight: weights count as repeated rows",
    "relative": "the number of rows: weights are relative",
}


def named_coefficients(model: Any) -> dict[str, Any]:
    """The coefficients of the selected features' columns. With several classes or targets, a list for each."""
    encoding = model.encoding_
    columns = np.flatnonzero(model.support_[encoding.feature_of]).tolist()
    return {encoding.column_name(column): model.coef_[..., column].tolist() for column in columns}


def reference_levels(model: Any) -> dict[str, str]:
    """For each selected factor, the level that its coefficients are set against."""
    encoding = model.encoding_
    found = {}
    for feature, levels in encoding.levels.items():
        if model.support_[feature] and levels and encoding.drop_first:
            found[encoding.name(feature)] = levels[0]
    return found


def reference_notes(model: Any) -> list[str]:
    levels = [f"{name}={level}" for name, level in reference_levels(model).items()]
    return [f"reference levels: {', '.join(levels)}"] if levels else []


def basis_columns(model: Any) -> set[str]:
    """Name the selected columns of splines and polynomials. None can change alone, so none has a ratio."""
    encoding = model.encoding_
    if not encoding.formula:
        return set()
    terms = [term for term in np.flatnonzero(model.support_).tolist() if encoding.has_basis(term)]
    return set(map(encoding.column_name, np.flatnonzero(np.isin(encoding.feature_of, terms)).tolist()))


def basis_notes(model: Any) -> list[str]:
    return [BASIS_NOTE] if basis_columns(model) else []


def tidy_coefficients(model: Any) -> pd.DataFrame:
    """Tabulate the intercept and the selected columns, with a row for each of their outputs.

    The ratio is NaN unless the loss has one, and for a basis column. A class's is against the first class.
    """
    predictor = model.predictor()
    encoding = model.encoding_
    columns = np.flatnonzero(model.support_[encoding.feature_of])
    terms = list(map(encoding.column_name, columns.tolist()))
    features: list[str | None] = list(map(encoding.name, encoding.feature_of[columns].tolist()))
    coefficients = np.atleast_2d(model.coef_)[:, columns].T
    ratios = np.full(coefficients.shape, np.nan)
    if predictor.loss.ratio:
        ratios = np.exp(np.minimum(coefficients - coefficients[:, :1] if predictor.outputs else coefficients, 700))
        ratios[np.isin(terms, list(basis_columns(model)))] = np.nan
    width = coefficients.shape[1]
    if model.fit_intercept and predictor.loss.has_intercept:
        terms.insert(0, "(intercept)")
        features.insert(0, None)
        coefficients = np.vstack([np.broadcast_to(model.intercept_, width), coefficients])
        ratios = np.vstack([np.full(width, np.nan), ratios])
    frame = pd.DataFrame({"term": terms, "feature": features})
    frame = frame.loc[frame.index.repeat(width)].reset_index(drop=True)
    if predictor.outputs:
        frame["output"] = predictor.outputs * len(terms)
    return frame.assign(coefficient=coefficients.ravel(), ratio=ratios.ravel())


def coefficient_table(model: Any) -> tuple[list[str], list[list[Any]]]:
    """The headings and the rows: each term, its coefficients, and their exponentials where those have a name."""
    predictor = model.predictor()
    outputs = predictor.outputs
    width = len(outputs) or 1
    tidy = tidy_coefficients(model)
    header = ["term", *(map(str, outputs) if outputs else ["coefficient"])]
    numbers = tidy["coefficient"].to_numpy().reshape(-1, width)
    if ratio := predictor.loss.ratio:
        header += [f"{ratio}, {other} to {outputs[0]}" for other in outputs[1:]] if outputs else [ratio]
        ratios = tidy["ratio"].to_numpy().reshape(-1, width)
        numbers = np.hstack([numbers, ratios[:, 1:] if outputs else ratios])
    return header, [[term, *row] for term, row in zip(tidy["term"][::width], numbers.tolist(), strict=True)]


def overdispersion_note(ratio: float) -> str:
    return (
        f"The counts are overdispersed: they vary {ratio:.3g} times as much as this model allows. AIC and BIC then "
        "take too many features, and classical intervals are too narrow; qaic, qaicc and robust errors allow for it."
    )


def gap_text(status: str, gap: float) -> str:
    """Return a comparison's entry for the gap: "optimal", the certified gap, or why there is none."""
    if status in ("optimal", "separated"):
        return status
    return "not certified" if np.isnan(gap) else percent(gap)


def unproved_rows(candidates: Any) -> Any:
    """Which rows of a table of tuning candidates have a certificate that is not "optimal"."""
    if "status" not in candidates:
        return np.zeros(len(candidates), dtype=bool)
    return (candidates["status"] != "optimal").to_numpy()


def _cluster_notes(model: Any) -> list[str]:
    between, within, slopes = model.cluster_variance_, model.residual_variance_, model.slope_variances_
    lines = [
        f"random intercept of {len(model.cluster_effects_):,} clusters: variance {between:.6g}",
        *(f"random slope of {name}: variance {variance:.6g}" for name, variance in slopes.items()),
        f"residual variance {within:.6g}, log likelihood {model.log_likelihood_:.8g}",
    ]
    if getattr(model, "random_slopes", None) is not None and model.slope_alpha != 0:
        chosen = "the random slopes were" if len(slopes) else "no random slope was"
        lines.append(f"{chosen} chosen by a group penalty, with no proof")
    return lines


def _second_offset_notes(model: Any) -> list[str]:
    """Return a note on an offset that was given in addition to the formula's, if there is one."""
    formula, origin = model.encoding_.formula, model.encoding_.origin
    if not (formula and formula.offsets and origin.has_offset):
        return []
    given = f"The offset {origin.offset}" if origin.offset else "The offset that was given to fit"
    return [f"{given} is added to the linear predictor, besides the formula's."]


def model_summary(model: Any, notes: list[str]) -> Summary:
    header, rows = coefficient_table(model)
    title = f"{type(model).__name__}: {int(model.support_.sum())} of {model.n_features_in_} features"
    title += f" at alpha {model.alpha_:.6g}" if hasattr(model, "alpha_") else ""
    lines = [f"... and {len(rows) - MOST_ROWS} more in coef_"] if len(rows) > MOST_ROWS else []
    lines += reference_notes(model) + basis_notes(model)
    if hasattr(model, "n_averaged_"):
        lines.append(f"the weighted average of {model.n_averaged_:,} rival models, and no best subset itself")
    if len(getattr(model, "classes_", ())) == 2:
        lines.append(f"positive scores stand for {model.predictor().classes.tolist()[1]!r}")
    if hasattr(model, "cluster_effects_"):
        lines += _cluster_notes(model)
    elif hasattr(model, "rss_"):
        lines.append(f"RSS {model.rss_:.8g}, R2 {model.r2_:.4f}")
    else:
        likelihood = f", log likelihood {model.log_likelihood_:.8g}" if hasattr(model, "log_likelihood_") else ""
        lines.append(f"mean {model.predictor().loss.name} loss {model.loss_:.8g}{likelihood}")
    if hasattr(model, "dispersion_"):
        origin = "estimated for this model" if model.profiles_dispersion() else "estimated once for all models"
        origin = origin if model.dispersion is None else "as given"
        lines.append(f"dispersion {model.dispersion_:.6g} (R's theta {1 / model.dispersion_:.6g}), {origin}")
    if hasattr(model, "overdispersed_"):
        lines.append(overdispersion_note(model.overdispersion_))
    if (thresholds := model.predictor().thresholds) is not None:
        cuts = zip(model.grades_.tolist(), model.grades_[1:].tolist(), thresholds, strict=False)
        lines.append("thresholds: " + ", ".join(f"{lower}|{upper} {value:.6g}" for lower, upper, value in cuts))
        lines.append("odds ratios are for a higher grade")
    if hasattr(model, "separation_"):
        lines.append(model.separation_)
    if not getattr(model, "converged_", True):
        lines.append(NOT_CONVERGED)
    if meaning := WEIGHTINGS.get(getattr(model, "weighting_", "none")):
        lines.append(f"n = {model.n_observations_:.10g}, {meaning}")
    if hasattr(model, "certificate_"):
        lines += str(model.certificate_).splitlines()
    summary = table(title, header, rows[:MOST_ROWS], lines + notes + _second_offset_notes(model))
    if hasattr(model, "rivals_"):
        return join(summary, rivals_summary(model))
    if not (others := getattr(model, "runners_up_", [])):
        return summary
    completeness = str(getattr(model, "rivals_certificate_", "")).splitlines()
    best = model.certificate_.objective
    ranked = [
        (
            place,
            other.certificate_.objective,
            percent(other.certificate_.objective / best - 1) if best else "",
            other.selected_,
        )
        for place, other in enumerate(others, start=2)
    ]
    return join(summary, table("Runners-up", ["place", "objective", "excess", "features"], ranked, completeness))
