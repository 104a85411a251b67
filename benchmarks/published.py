"""The best model by AIC on the UCI tables of Kimura and Waki, beside what their SCIP code is recorded to reach."""

import os
from pathlib import Path

import pandas as pd
from measure import timed
from tables import estimator, in_r

import subsetopt as so

HEADER = "table", "rows x features", "AIC", "subsetopt", "recorded by Kimura and Waki", "BranchGLM"
RECORDS = {  # their least-squares scores are on another scale, so they are given as differences from the best known
    "forest_fires": ("squared", "the same score, open by 25.4"),
    "automobile": ("squared", "3.7 worse, open by 37.8"),
    "crime": ("squared", "0.3 worse, open by 72.4"),
    "seismic": ("logistic", "1097.109, proved in 20 s"),
    "biodegradation": ("logistic", "653.287, proved in 222 s"),
    "spectf": ("logistic", "168.334, proved in 432 s"),
    "german_credit": ("logistic", "958.148, open by 50.3"),
}


def published_rows(limit, peer_limit, contradictions):
    for name, (loss, record) in RECORDS.items():
        file = Path(os.environ.get("SUBSETOPT_DATA", "."), f"uci_{name}.csv")
        if not file.exists():
            continue
        table = pd.read_csv(file)
        X, y = table.drop(columns="y"), table["y"]
        X = X.loc[:, X.nunique() > 1]
        seconds, tuned = timed(lambda: so.Tuned(estimator(loss, time_limit=limit), by="aic").fit(X, y), 2)
        proof = tuned.criterion_certificate_
        ours = f"{seconds:.2f} s" if proof.proved else f"open by {proof.distance:.1f} at {seconds:.0f} s"
        peer = in_r("BranchGLM", loss, X, y, peer_limit, "AIC")
        if not isinstance(peer, str):
            contradictions.extend([f"BranchGLM beats the bound on {name}"] if peer[1] < proof.bound - 0.01 else [])
            peer = f"{peer[0]:.2f} s" + (f", {peer[1] - proof.score:+.1f}" if peer[1] > proof.score + 0.05 else "")
        yield name.replace("_", " "), f"{len(X):,} x {X.shape[1]}", f"{proof.score:.3f}", ours, record, peer
