"""A study's results in a few lines."""

from __future__ import annotations

import pandas as pd

from subsetopt.report.text import Summary, frame_table
from subsetopt.studies.spec import Study

WARM = ["start_excess", "start_seconds", "seconds_to_best", "seconds_to_proof", "nodes", "gap"]
WARM += ["primal_integral", "primal_dual_integral", "root_gap"]


def summarise(study: Study, results: pd.DataFrame) -> Summary:
    """Each method's means over the whole study, the share of subsets that were proved, and any failures."""
    notes = []
    failed = results[results["status"] == "failed"]
    if "subsets" in results:
        proved, total = int(results["subsets_proved"].sum()), int(results["subsets"].sum())
        share = f"{int(1000 * proved / total) / 10:g}%"  # rounded down, so that 100% means all
        notes.append(
            f"{proved:,} of {total:,} subsets ({share}) were proved optimal; the largest gap is "
            f"{results['largest_gap'].max():.2g}."
        )
    for method, rows in failed.groupby("method", sort=False):
        notes.append(f"{method} failed in {len(rows)} cells, first with {rows['error'].iloc[0]}")
    warm = "solver" in results
    names = [name for name in (WARM if warm else study.metrics) if name in results]
    groups = results.astype(dict.fromkeys(names, float)).groupby("method", sort=False)
    table = groups[names].mean().map(lambda value: float(f"{value:.4g}"))
    if warm:
        table.insert(0, "proved", groups["status"].agg(lambda status: f"{(status == 'optimal').sum()}/{len(status)}"))
    title = f"{study.name}: means over {len(study.settings)} settings and {study.repetitions} repetitions"
    return frame_table(title, table.reset_index(), notes)
