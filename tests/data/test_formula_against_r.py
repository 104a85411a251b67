"""Random formulas against R's model.matrix, whose values tests/stored/model_matrix.R has stored."""

import json

import numpy as np
import pandas as pd
import pytest
from oracle import ROOT

from subsetopt import InputError
from subsetopt.data.formula.learning import encode_terms
from subsetopt.data.formula.parsing import parse_formula

STORED = json.loads((ROOT / "tests" / "stored" / "model_matrix.json").read_text())
TABLE = pd.DataFrame(STORED["table"]).astype({"g": pd.CategoricalDtype(["v", "u"])})
PROBE = np.array(STORED["probe"])
COMPARABLE = [case for case in STORED["cases"] if "terms" in case]
WITH_EMPTY_SIDE = [case["formula"] for case in STORED["cases"] if "has_empty_side" in case]


def rank_of(matrix):
    lengths = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    return np.linalg.matrix_rank(matrix / lengths, tol=1e-9)


def is_among(value, values):
    return np.isclose(value, values, rtol=1e-7, atol=1e-9).any()


@pytest.mark.parametrize("case", COMPARABLE, ids=lambda case: case["formula"])
def test_a_formula_has_the_terms_and_the_columns_of_r(case):
    formula = parse_formula(case["formula"], list(TABLE))
    assert formula.intercept == case["intercept"]
    assert len(formula.terms) == len(case["terms"])
    encoded = encode_terms(TABLE, formula, formula.intercept)
    encoding = encoded.encoding
    sums = PROBE @ encoded.matrix

    for place, (term, expected) in enumerate(zip(formula.terms, case["terms"], strict=True)):
        found = sums[encoding.feature_of == place]
        factors = [variable for variable in term if variable in encoding.factors]
        if len(term) == 1 and (formula.intercept or not factors):
            assert found == pytest.approx(expected, rel=1e-7, abs=1e-9)
            continue
        # The term has a column for every combination of levels that occurs, so those of R are among them. The
        # intercept stands in for the first combination of a term that has only factors.
        if formula.intercept and len(factors) == len(term):
            found = np.append(found, PROBE.sum() - found.sum())
        assert all(is_among(value, [*found, 0]) for value in expected)

    design = np.column_stack([np.full(len(TABLE), float(formula.intercept)), encoded.matrix])
    assert rank_of(design) == case["full_rank"] >= case["rank"]
    offset = encoding.offset(TABLE, None)
    assert (0 if offset is None else PROBE @ offset) == pytest.approx(case["offset"])


@pytest.mark.parametrize("text", WITH_EMPTY_SIDE)
def test_a_product_that_r_drops_in_silence_is_refused(text):
    with pytest.raises(InputError, match="no term on one side"):
        parse_formula(text, list(TABLE))
