"""Answering a question while the search records its steps, and writing both as a proof file."""

from __future__ import annotations

import json
import math
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from subsetopt.checker.format import CLAIM, FORMAT, MOST_CELLS, RECORDS, VERSION, Step, checksums
from subsetopt.constraints.rows import Constraints
from subsetopt.data.cross_products import needs_rows
from subsetopt.data.encoding import Encoded
from subsetopt.data.files import check_writable, replacing
from subsetopt.data.formula.learning import level_source
from subsetopt.data.formula.values import own_order
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError
from subsetopt.exact.certified import out_of_time
from subsetopt.exact.criteria import Criterion
from subsetopt.exact.solve import Answer, Question
from subsetopt.exact.time_budget import within_time_budget
from subsetopt.search.proof_log import ProofLog
from subsetopt.search.settings import Settings

CHUNK = 2**20  # bytes that are copied at once


@contextmanager
def _proof_log(path: Path, checkpoint: Path | None) -> Iterator[ProofLog]:
    """Open the proof log in a temporary file, or beside the checkpoint, where a resumed call finds it."""
    if checkpoint is None:
        with tempfile.TemporaryFile(dir=path.parent if path.is_file() or not path.exists() else None) as file:
            yield ProofLog(file, path)
        return
    kept = check_writable(checkpoint.with_name(f"{checkpoint.name}.steps"))
    with kept.open("r+b" if kept.exists() else "w+b") as file:
        yield ProofLog(file, kept)


def _rules(constraints: Constraints | None) -> list[Any]:
    if constraints is None:
        return []
    matrix, limits = constraints.one_sided
    matrix = sparse.csr_array(matrix).sorted_indices()
    members, weights = (np.split(part, matrix.indptr[1:-1]) for part in (matrix.indices, matrix.data))
    return [[members[row].tolist(), weights[row].tolist(), limit] for row, limit in enumerate(limits.tolist())]


def _levels(table: Encoded) -> dict[str, Any]:
    """Return the levels of each of the table's columns that is a factor, since a file of the table will not say."""
    encoding: Any = table.encoding
    if encoding.formula is None:
        return {encoding.name(feature): levels for feature, levels in encoding.levels.items() if levels}
    assert table.raw is not None
    factors = [encoding.formula.variables[place] for place, factor in encoding.factors.items() if factor.levels]
    sources = [level_source(variable) for variable in factors]
    names = [source.value for source in sources if source.head == "column" and source.value in encoding.text_columns]
    return {name: own_order(table.raw.whole[name]) for name in names}


def _about_the_data(sample: Sample) -> dict[str, Any]:
    rows = sample.rows
    encoding = sample.design.encoding
    formula = encoding.formula
    implied = getattr(encoding, "implied", False)
    target = rows.y if rows.offset is None else rows.y - rows.offset
    return {
        "target": formula.target.name if formula and formula.target else rows.names.get("y", "y"),
        "formula": formula and formula.text,
        "levels": _levels(rows.table),
        "min_level_rows": encoding.min_level_rows,
        "blank": np.flatnonzero(implied & (sample.problem.norms == 0)).tolist(),
        "weights": None if rows.weight is None else rows.names.get("weight", "sample_weight"),
        "offset": None if rows.offset is None else rows.names.get("offset", "offset"),
        "rows": len(rows),
        "named": encoding.given_names is not None,
        "features": encoding.names,
        "columns": [encoding.column_name(column) for column in range(len(encoding.feature_of))],
        "checksums": np.append(
            checksums(rows.table.matrix), checksums(np.column_stack([target, rows.weights]))
        ).tolist(),
        "groups": sample.design.group_of.tolist(),
    }


@dataclass(frozen=True)
class ProofWriter:
    """A question about one size, or about a criterion. `largest` is None if subsets of any size count."""

    question: Question
    path: Path
    largest: int | None
    standardize: bool
    criterion: Criterion | None = None

    def _result(self, sample: Sample, answer: Answer, lower_bound: float) -> dict[str, Any]:
        """Return the model, score and bound to claim. `lower_bound` caps the bound if the proof log ended early."""
        criterion = self.criterion
        if criterion is None or answer.criterion is None:
            (best,) = answer.solutions
            assert best.certificate is not None
            bound = min(best.certificate.lower_bound, lower_bound * sample.problem.unit)
            return {"model": best.support, "score": best.certificate.objective, "bound": bound}
        best = min(
            answer.solutions,
            key=lambda solution: criterion.sign * np.nan_to_num(criterion(solution), nan=np.inf * criterion.sign),
        )
        lowest = min(
            criterion.sign * score
            for score in (answer.criterion.bound, criterion(best), criterion.of_price(lower_bound))
        )
        lowest -= 1e-15 * abs(lowest)  # the last digits of an adjusted R2 near 1 are a large share of the loss
        says_nothing = criterion.logarithmic and lowest < criterion.of_price(1e-200)
        return {
            "model": best.support,
            "score": criterion(best),
            "bound": None if says_nothing else criterion.sign * lowest,
        }

    def _claim(self, sample: Sample, settings: Settings, answer: Answer, lower_bound: float) -> dict[str, Any]:
        problem, criterion = sample.problem, self.criterion
        return {
            "format": FORMAT,
            "version": VERSION,
            **self._result(sample, answer, lower_bound),
            "largest": self.largest,
            "criterion": criterion and criterion.name,
            "penalty": criterion.price if criterion and criterion.name == "gic" else None,
            "wide": bool(criterion and criterion.wide),
            "ridge": problem.ridge,
            "standardize": self.standardize,
            "intercept": problem.centred,
            "weights_are_counts": sample.design.weighting != "relative",
            "include": problem.include,
            "exclude": np.flatnonzero(~problem.allowed).tolist(),
            "rules": _rules(settings.constraints),
            **_about_the_data(sample),
        }

    def _write(self, claim: dict[str, Any], proof_log: ProofLog) -> None:
        with replacing(self.path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(CLAIM, json.dumps(claim, ensure_ascii=False, default=np.generic.item))
            with archive.open(RECORDS, "w") as records:
                records.write(proof_log.opening.add(Step.DEFER).as_bytes((-1, 0)))
                proof_log.file.seek(0)
                for start in range(0, proof_log.length, CHUNK):
                    records.write(proof_log.file.read(min(CHUNK, proof_log.length - start)))

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        if sample.rows.reduction:
            raise needs_rows("A proof file")
        if (cells := math.prod(sample.rows.table.matrix.shape)) > MOST_CELLS:
            cause = f"A proof file covers tables of up to {MOST_CELLS:,} cells, zeros included, and this has {cells:,}."
            raise InputError(cause, "Leave proof unset.", "Leave out --proof.")
        sample = within_time_budget(
            sample, settings.constraints, may_absorb=False
        )  # a proof log has every column as it is
        if sample.too_slow:
            raise InputError(f"No proof file can be written. {out_of_time(sample)}")
        check_writable(self.path)
        if settings.checkpoint is not None and settings.checkpoint.resolve() == self.path.resolve():
            raise InputError(f"{self.path} is named both as the proof and as the checkpoint.")
        with _proof_log(self.path, settings.checkpoint) as proof_log:
            answer = self.question.answer(sample, replace(settings, proof_log=proof_log))
            if answer.criterion is None or not np.isnan(answer.criterion.score):  # else there is no model to speak of
                self._write(self._claim(sample, settings, answer, proof_log.lower_bound), proof_log)
        return answer
