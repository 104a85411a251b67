"""What is said about a list of rival models."""

from __future__ import annotations

from typing import Any

from subsetopt.report.text import Summary, frame_table, join

MOST_MODELS, MOST_FEATURES, MOST_UNUSED = 20, 60, 10


def _changes(features: tuple[str, ...], best: tuple[str, ...]) -> str:
    added = [f"+{name}" for name in features if name not in best]
    return ", ".join([*added, *(f"-{name}" for name in best if name not in features)])


def _models(model: Any) -> Summary:
    rivals, proof = model.rivals_, model.rivals_certificate_
    top = rivals.head(MOST_MODELS)
    best = rivals["features"].iloc[0]
    by_criterion = proof.measure in rivals
    shown = top.drop(columns=["features", proof.measure], errors="ignore").round({"weight": 4})
    shown = shown.rename(columns={"score": proof.measure if by_criterion else "objective"}).round({"delta": 9})
    changes = [", ".join(best) or "(none)", *(_changes(features, best) for features in top["features"][1:])]
    notes = [f"... and {len(rivals) - len(top):,} more in rivals_, or in --output"] if len(rivals) > len(top) else []
    return frame_table(
        "Rival models",
        shown.assign(**{"features, or the change from the first": changes}),
        [*notes, *str(proof).splitlines()],
    )


def _features(model: Any) -> Summary:
    ranked = model.importance_.sort_values(["inclusion", "without", "forced_in"], ascending=[False, False, True])
    count = min(int((ranked["inclusion"] > 0).sum()) + MOST_UNUSED, MOST_FEATURES)
    shown = ranked.head(count).round({"inclusion": 3, "without": 9, "forced_in": 9}).reset_index()
    shown = shown.rename(columns={"inclusion": "share of list"})
    notes = [
        "share of list: the weight of the listed models that hold it, which is not the probability that it belongs",
        f"without, forced_in: how much worse the best model is then ({model.rivals_certificate_.measure})",
    ]
    notes += (
        [f"... and {len(ranked) - len(shown):,} more in importance_, or in --json"] if len(ranked) > len(shown) else []
    )
    if ranked["proved"].all():
        return frame_table("Features", shown.drop(columns="proved"), notes)
    return frame_table("Features", shown, [*notes, "where not proved, the true figure may be smaller"])


def rivals_summary(model: Any) -> Summary:
    return join(_models(model), _features(model))
