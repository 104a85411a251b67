"""pi, round, as.numeric, interaction, labelled factors and three-column Surv, and writing a formula back."""

import numpy as np
import pandas as pd
import pytest

import subsetopt as so
from subsetopt.data.formula.learning import encode_terms
from subsetopt.data.formula.parsing import parse_formula

N = 60
RANDOM = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.uniform(1, 9, N),
        "lot area": RANDOM.normal(size=N),
        "code": np.tile([10, 2, 7], N // 3),
        "sex": np.tile(["m", "f"], N // 2),
        "grade": pd.Categorical(RANDOM.choice(["low", "high"], N), ["low", "middle", "high"]),
        "text": np.tile(["1.5", "20", "3", "4"], N // 4),
        "y": RANDOM.normal(size=N),
        "count": RANDOM.poisson(3, N),
        "event": RANDOM.integers(0, 2, N),
    }
)


def encoded(formula, table=TABLE):
    return encode_terms(table, parse_formula(formula, list(table.columns)))


def columns(formula):
    found = encoded(formula)
    names = [found.encoding.column_name(column).rpartition("=")[2] for column in range(found.matrix.shape[1])]
    return pd.DataFrame(found.matrix, columns=names)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("sin(2 * pi * x)", np.sin(2 * np.pi * TABLE["x"])),
        ("round(x)", np.rint(TABLE["x"])),
        ("as.numeric(x > 4)", TABLE["x"] > 4),
        ("as.numeric(code)", TABLE["code"]),
        ("as.numeric(text)", TABLE["text"].astype(float)),
        ("as.numeric(grade)", TABLE["grade"].cat.codes + 1),
        ("as.numeric(factor(grade))", 1 + (TABLE["grade"] == "high")),
        ("as.numeric(factor(code))", TABLE["code"].map({2: 1, 7: 2, 10: 3})),
        ("as.numeric(cut(x, c(0, 3, 6, 9)))", np.ceil(TABLE["x"] / 3)),
    ],
)
def test_values(term, expected):
    assert encoded(f"~ {term}").matrix[:, 0] == pytest.approx(np.asarray(expected, dtype=float))


@pytest.mark.parametrize(
    ("digits", "x", "from_r"),
    [
        (0, [0.5, 1.5, 2.5, -0.5, -1.5], [0, 2, 2, 0, -2]),
        (1, [0.15, 0.25, 0.35, 0.45, 0.55, 0.65], [0.1, 0.2, 0.3, 0.4, 0.6, 0.7]),
        (-1, [15, 25, 26], [20, 20, 30]),
    ],
)
def test_halves_are_rounded_as_in_r(digits, x, from_r):
    assert encoded(f"~ round(x, {digits})", pd.DataFrame({"x": x})).matrix[:, 0] == pytest.approx(from_r)


def test_a_column_called_pi_is_that_column():
    assert encoded("~ I(2 * pi)", pd.DataFrame({"pi": [1, 2]})).matrix[:, 0].tolist() == [2, 4]


def test_interaction_has_the_levels_of_r():
    found = columns("~ interaction(sex, code)")
    assert list(found) == ["m.2", "f.7", "m.7", "f.10", "m.10"]
    assert (found["f.7"] == ((TABLE["sex"] == "f") & (TABLE["code"] == 7))).all()
    assert list(columns('~ interaction(grade, sex, sep="_")')) == ["high_f", "low_m", "high_m"]


@pytest.mark.parametrize(
    ("arguments", "levels"),
    [
        ('labels=c("two", "seven", "ten")', {"seven": [7], "ten": [10]}),
        ('c(10, 7, 2), c("a", "b", "c")', {"b": [7], "c": [2]}),
        ('labels=c("few", "many", "many")', {"many": [7, 10]}),
        ('labels="L"', {"L2": [7], "L3": [10]}),
        ('labels=c("a", "b", "c"), ref="c"', {"a": [2], "b": [7]}),
    ],
)
def test_labels(arguments, levels):
    expected = pd.DataFrame({name: TABLE["code"].isin(codes) for name, codes in levels.items()}, dtype=float)
    pd.testing.assert_frame_equal(columns(f"~ factor(code, {arguments})"), expected)


def test_labels_order_the_classes():
    model = so.BestSubsetClassifier(1, formula='factor(event, labels=c("well", "ill")) ~ x').fit(TABLE)
    assert model.classes_.tolist() == ["well", "ill"]
    assert model.coef_ == pytest.approx(so.BestSubsetClassifier(1, formula="event ~ x").fit(TABLE).coef_)


def test_a_new_value_is_not_taken_for_a_label():
    model = so.BestSubset(1, formula="y ~ factor(code, labels=c(1, 2, 3))").fit(TABLE)
    with pytest.raises(so.InputError, match="not seen"):
        model.predict(TABLE[:1].assign(code=3))
    assert model.set_params(new_levels="average").predict(TABLE[:1].assign(code=3)) == pytest.approx(TABLE["y"].mean())


def test_a_loaded_model_codes_a_few_plain_rows_as_the_fit_did(tmp_path):
    terms = 'cos(pi * x) + round(x, 1) + as.numeric(grade) + interaction(sex, text) + factor(code, labels="L")'
    model = so.BestSubset(5, formula=f"y ~ {terms}").fit(TABLE)
    model.save(tmp_path / "model.json")
    rows = np.flatnonzero((TABLE["grade"] == "high") & (TABLE["code"] == 10))
    predicted = so.load(tmp_path / "model.json").predict(TABLE.iloc[rows].astype({"grade": str, "code": float}))
    assert len(model.selected_) == 5 and predicted == pytest.approx(model.predict(TABLE)[rows])


@pytest.mark.parametrize("left", ["Surv(x, x + 1, event)", "Surv(event=event + 1, time=x, time2=x + 1)"])
def test_surv_with_a_start_has_three_columns(left):
    target = encoded(f"{left} ~ sex").encoding.target(TABLE, None)
    assert np.array_equal(target, np.column_stack([TABLE["x"], TABLE["x"] + 1, TABLE["event"]]))


@pytest.mark.parametrize(
    ("term", "word"),
    [
        ("rcs(x, 4)", r"ns\(x"),
        ("s(x)", r"ns\(x"),
        ("cluster(code)", "row_groups"),
        ('factor(code, labels=c("a", "b"))', "3 levels but 2 labels"),
        ('factor(code, c(2, 7), c("a", "b"))', "'10'"),
        ("round(x, 0.5)", "digits"),
        ("as.numeric(sex)", "needs numbers"),
        ("interaction(sex, code, sep=1)", "sep"),
    ],
)
def test_errors_lead_somewhere(term, word):
    with pytest.raises(so.InputError, match=word):
        encoded(f"y ~ x + {term}")


@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        ("log(x) ~ ns(y, 3) + `lot area` * sex + I(code > 2):y + factor(code)", "squared"),
        ("y ~ sex + x + grade - 1", "squared"),
        ("y ~ x + sex + `lot area` + (1 | text)", "squared"),
        ("count ~ y + sex * grade + offset(log(x))", "poisson"),
        ("Surv(x, event) ~ y + `lot area` + grade + strata(sex, code)", "cox"),
    ],
)
def test_to_formula_refits_the_same_model(formula, loss):
    model = so.BestSubset(2, loss=loss, formula=formula).fit(TABLE)
    again = so.BestSubset(2, loss=loss, formula=model.to_formula()).fit(TABLE)
    assert again.n_features_in_ == 2 and again.selected_ == model.selected_
    assert again.predict(TABLE) == pytest.approx(model.predict(TABLE))
    assert again.loss_ == pytest.approx(model.loss_)


@pytest.mark.parametrize("X", [TABLE[["x", "lot area", "sex"]], TABLE[["x", "code", "count"]].to_numpy()])
def test_to_formula_of_plain_columns(X):
    tuned = so.Tuned(so.BestSubset(include=[1, 2]), by="bic").fit(X, TABLE["y"])
    assert tuned.to_formula() in ("~ `lot area` + sex", "~ x1 + x2")
    assert so.BestSubset(2, formula=tuned.to_formula()).fit(X, TABLE["y"]).predict(X) == pytest.approx(tuned.predict(X))
