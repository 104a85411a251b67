"""What it costs to record a proof, and to verify it."""

import tempfile
from pathlib import Path

from cases import frame, simulate
from measure import timed
from tables import TABLES

import subsetopt as so


def proof_rows():
    cases = {
        "diabetes, 64 terms, k=10": (frame("diabetes64"), lambda **own: so.BestSubset(10, **own)),
        "Ames with factors, k=5": (frame("ames"), lambda **own: so.BestSubset(5, **own)),
        "wagepan by BIC": (TABLES["wagepan"].load(), lambda **own: so.Tuned(so.BestSubset(**own), by="bic")),
        "Ames by BIC": (TABLES["ames"].load(), lambda **own: so.Tuned(so.BestSubset(**own), by="bic")),
        "n=500 p=1,000 k=10, ridge 0.1": (
            simulate(500, 1000, 10, 0.35, 6),
            lambda **own: so.BestSubset(10, 0.1, **own),
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.proof")
        for name, (data, make) in cases.items():
            plain, recorded = (timed(lambda: make(proof=proof).fit(*data), 2)[0] for proof in (None, file))
            checked = so.verify(file, *data)
            seconds = f"{checked.seconds:.1f} s" if checked.optimal else "not optimal"
            yield name, f"{plain:.3f} s", f"{recorded:.3f} s", f"{file.stat().st_size / 1e3:,.0f} kB", seconds
