"""Formulas, against statsmodels with patsy, closed forms, and values from R."""

import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import subsetopt
from subsetopt import BestSubset, BestSubsetClassifier, InputError, Lasso, QuadraticTerms, Tuned, certify, compare
from subsetopt.constraints import Hierarchy, Sign
from subsetopt.data import encoding
from subsetopt.data.formula.parsing import parse_formula
from subsetopt.estimators.catalogue import CLASSES


def make_table(rows=120):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=rows), "b": random.uniform(1, 5, rows)})
    table["age"] = random.uniform(20, 80, rows)
    table["f"], table["g"] = random.choice(list("pqr"), rows), random.choice(list("uv"), rows)
    table["code"] = random.choice([2, 10, 1], rows)
    signal = 0.5 * table["a"] * (table["f"] == "q") + np.sin(table["age"] / 15) / 2 + 0.2 * table["b"]
    table["y"] = np.exp(signal + 0.2 * random.normal(size=rows))
    table["count"], table["event"] = random.poisson(table["b"] * np.exp(signal)), random.random(rows) < 0.7
    return table


TABLE = make_table()
SMALL = TABLE[["a", "b", "f", "y"]]


def whole(formula, table=TABLE, kind=BestSubset, **options):
    """The model of all its terms."""
    names = parse_formula(formula, list(table)).names
    return kind(len(names), formula=formula, include=list(names), **options).fit(table)


def coefficients(model):
    return dict(zip(model.column_names_, model.coef_, strict=True))


@pytest.mark.parametrize(
    ("right", "names"),
    [
        (".", "a; b; f"),
        (". - b", "a; f"),
        ("a*f + b", "a; f; b; a:f"),
        (".^2 - b:a", "a; b; f; a:f; b:f"),
        ("(a + b)**2", "a; b; a:b"),
        (". + f:.", "a; b; f; f:a; f:b"),
        ("f/a", "f; f:a"),
        ("`a` + A + I( (a+b)**2 ) + {-a^2}", "a; I((a + b)^2); I(-a^2)"),
        ("np.log(b) + splines::ns(a,df = 2) + C(f, ref='q')", 'np.log(b); splines::ns(a, df=2); C(f, ref="q")'),
        ("I(a>0 & !f %in% c('p','q'))", 'I(a > 0 & !f %in% c("p", "q"))'),
        ("I((a > 0) & (b < 3)) + I(a * (b %% 2))", "I((a > 0) & (b < 3)); I(a * (b %% 2))"),
        ("a + b %in% f", "a; b:f"),
        (".^1000000000", "a; b; f; a:b; a:f; b:f; a:b:f"),
        (". + offset(log(b))", "a; f"),
    ],
)
def test_the_terms_and_their_names(right, names):
    assert parse_formula(f"log(y) ~ {right}", list(SMALL)).names == tuple(names.split("; "))


@pytest.mark.parametrize(
    ("ours", "patsy"),
    [
        ("log(y) ~ a + bs(age, df=4) + a:b + C(f, ref='q')", "np.log(y) ~ a + bs(age, df=4) + a:b + C(f)"),
        ("sqrt(y) ~ I(a^2) + log1p(b) + log(age, 2) - 1", "np.sqrt(y) ~ I(a**2) + np.log1p(b) + np.log2(age) - 1"),
        ("y ~ 0 + f + a:g", "y ~ 0 + f + a:g"),
        ("y ~ f + poly(b, 2):f + factor(code)", "y ~ b:f + I(b**2):f + C(code) + f"),
        ("y ~ I(a > 0 & b < 3) + I('q' != f) + pmax(a, 0)", "y ~ I((a > 0) & (b < 3)) + I(f == 'q') + I(a * (a > 0))"),
        ("y ~ cut(age, c(0, 40, 60, Inf)) + scale(a):b", "y ~ I(age > 40) + I(age > 60) + center(a):b"),
        ("y ~ ifelse(a > 0, log(a), 0) + I(b - mean(b)):a", "y ~ I(np.log(np.abs(a)) * (a > 0)) + center(b):a"),
        ("I(y / b) ~ f:g:a + offset(2 * a)", "I(y / b) ~ f:g:a"),
    ],
)
def test_new_rows_are_predicted_as_by_statsmodels(ours, patsy, tmp_path):
    model = whole(ours)
    expected = smf.ols(patsy, TABLE).fit().predict(TABLE[:7]).to_numpy()
    model.save(tmp_path / "model.json")
    for own in (model, subsetopt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert own.predict(TABLE[:7].drop(columns="y")) == pytest.approx(expected)
    assert model.predict(pl.from_pandas(TABLE[:7])) == pytest.approx(expected)


# The rows of predict(basis, c(5, 40)) in R.
@pytest.mark.parametrize(
    ("term", "at_5", "at_40"),
    [
        (
            "bs(x, df=5)",
            [0.5729402872, 0.3646258503, 0.0253968254, 0, 0],
            [0, -0.06328125, 0.8938476562, -3.645263672, 3.814697266],
        ),
        (
            "bs(x, knots=c(5, 10), degree=2)",
            [0.5555555556, 0.4444444444, 0, 0],
            [0, 0.1483516484, -1.189167975, 2.040816327],
        ),
        ("ns(x, 3)", [-0.1440016679, 0.4234962332, -0.2540977399], [-0.8684210526, 0.4835526316, 1.384868421]),
        ("ns(x, knots=10, Boundary.knots=c(3, 25))", [0.1616222052, -0.0946956882], [-0.3012646463, 2.395346546]),
        ("poly(x, 3)", [-0.2335622475, 0.04311366312, 0.2674146014], [1.024080623, 1.944284038, 5.252202827]),
        ("poly(x, 2, raw=T)", [5, 25], [40, 1600]),
    ],
)
def test_bases_are_those_of_r(term, at_5, at_40):
    table = pd.DataFrame({"x": [1, 2, 4, 7, 8, 11, 15, 16, 20, 31], "y": np.sin(np.arange(10))})
    columns = whole(f"y ~ {term}", table).transform(pd.DataFrame({"x": [5, 40]}))
    assert columns.to_numpy() == pytest.approx(np.array([at_5, at_40]), abs=1e-8)


def test_knots_stay_apart_in_a_column_that_is_mostly_zero():
    table = TABLE.assign(pool=np.maximum(TABLE["a"] - 0.7, 0))
    assert whole("y ~ ns(pool, 4)", table).n_parameters_ == 5


def test_every_subset_of_terms_fits_as_it_would_if_written_alone():
    terms = ["f", "g", "a", "f:g", "f:a"]
    for subset in (own for size in (1, 2, 3) for own in combinations(terms, size)):
        model = BestSubset(len(subset), formula="y ~ f*g + f*a", include=list(subset)).fit(TABLE)
        expected = smf.ols(f"y ~ {' + '.join(subset)}", TABLE).fit()
        assert (model.rss_, model.n_parameters_) == pytest.approx((expected.ssr, expected.df_model + 1)), subset


@pytest.mark.parametrize("right", ["f * g * a", "f + f:g + f:g:a", "g + a:f + a:f:g + f:g", "f * g - 1"])
@pytest.mark.parametrize("sparse", [False, True])
def test_hierarchy_leaves_out_only_columns_that_add_nothing(right, sparse, monkeypatch):
    if sparse:
        monkeypatch.setattr(encoding, "SMALL_CELLS", 0)
        monkeypatch.setattr(encoding, "SPARSE_SHARE", 1)
    for model in BestSubset(formula=f"y ~ {right}", constraints=[Hierarchy()]).path(TABLE)[1:]:
        written = " + ".join(model.selected_) + " - 1" * right.endswith("- 1")
        assert model.rss_ == pytest.approx(smf.ols(f"y ~ {written}", TABLE).fit().ssr), written


def test_under_hierarchy_a_ridge_acts_on_the_treatment_coding():
    columns = pd.get_dummies(TABLE[["a", "g"]], drop_first=True, dtype=float).assign(
        product=lambda t: t["a"] * t["g_v"]
    )
    model = whole("y ~ a * g", ridge=0.5, constraints=[Hierarchy()])
    assert model.coef_ == pytest.approx([*BestSubset(3, 0.5).fit(columns, TABLE["y"]).coef_, 0])


def test_with_its_margins_an_interaction_has_the_coefficients_of_r():
    ours = coefficients(whole("y ~ relevel(factor(f), ref='r') * g + a * g"))
    theirs = smf.ols("y ~ C(f, Treatment('r')) * g + a * g", TABLE).fit().params
    f, patsy = 'relevel(factor(f), ref="r")', "C(f, Treatment('r'))"
    names = {f"{f}=p": f"{patsy}[T.p]", f"{f}=q:g=v": f"{patsy}[T.q]:g[T.v]", "a:g=v": "a:g[T.v]", "a": "a"}
    assert [ours[name] for name in names] == pytest.approx(theirs[list(names.values())].tolist())
    assert ours[f"{f}=r:g=v"] == ours["a:g=u"] == 0


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("factor(code)", ["2", "10"]),
        ("relevel(event, TRUE)", ["0"]),
        ("C(code, Treatment(10))", ["1", "2"]),
        ("C(f, contr.treatment(base='q'))", ["p", "r"]),
        ("factor(f, levels=c('r', 'q', 'p', 's'))", ["q", "p"]),
    ],
)
def test_reference_levels(term, levels):
    assert [name.rsplit("=", 1)[1] for name in whole(f"y ~ {term}").column_names_] == levels


def test_the_best_hierarchical_model_by_bic_is_that_of_enumeration():
    needs = {"a:f": {"a", "f"}, "f:g": {"f", "g"}, "I(b**2)": {"b"}}
    terms = ["a", "f", "g", "b", *needs]
    subsets = [own for size in range(1, 8) for own in combinations(terms, size)]
    allowed = [own for own in subsets if all(needs.get(term, set()) <= set(own) for term in own)]
    fits = {own: smf.ols(f"np.log(y) ~ {' + '.join(own)}", TABLE).fit().bic for own in allowed}
    best = min(fits, key=fits.get)
    tuned = Tuned(BestSubset(formula=f"log(y) ~ {' + '.join(terms)}", constraints=[Hierarchy()]), by="bic").fit(TABLE)
    assert set(tuned.selected_) == set(best) >= {"a:f"} and tuned.proved_
    assert tuned.best_score_ == pytest.approx(fits[best] + np.log(len(TABLE)))  # R counts the variance too


def test_hierarchy_comes_from_what_a_term_is_made_of():
    formula = parse_formula("y ~ a + b + `a b` + I(a^2) + I(a^3) + I(a*b) + log(b) + log(b):a", ["y", "a", "b", "a b"])
    parents = {formula.names[term]: {formula.names[j] for j in own} for term, own in formula.parents().items() if own}
    assert parents == {"I(a^2)": {"a"}, "I(a^3)": {"a", "I(a^2)"}, "I(a * b)": {"a", "b"}, "log(b):a": {"a", "log(b)"}}


def test_quadratic_terms_know_their_parts_whatever_the_columns_are_called():
    frame = pd.DataFrame({"a": TABLE["a"], "b": TABLE["b"], "a b": TABLE["age"]})
    model = BestSubset(1, constraints=[Hierarchy()])
    assert make_pipeline(QuadraticTerms(), model).fit(frame, frame["a b"])[-1].selected_ == ["a b"]
    assert model.fit(frame, frame["a b"]).selected_ != ["a b"]
    named = QuadraticTerms(exclude=["a", "a:b"]).fit_transform(frame.rename(columns={"a b": "a:b"}))
    assert model.fit(named, named["a:b"]).selected_ != ["a:b"]
    terms = QuadraticTerms().fit_transform(frame)
    assert model.set_params(k=3).fit(terms[::2], terms["b:a b"][::2]).selected_ == ["b", "a b", "b:a b"]


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_quadratic_terms_name_their_output(container):
    terms = QuadraticTerms().set_output(transform=container).fit(TABLE[["a", "g", "f"]])
    made = terms.transform(TABLE[["f", "g", "a"]])
    assert list(made.columns) == list(terms.get_feature_names_out()) == ["a", "g", "f", "a^2", "a:g"]
    assert type(made).__module__.startswith(container) and list(made["a"]) == list(TABLE["a"])


def test_counts_take_their_offset_from_the_table():
    model = whole("count ~ a * f + offset(log(b))", loss="poisson")
    expected = smf.glm("count ~ a * f", TABLE, offset=np.log(TABLE["b"]), family=sm.families.Poisson()).fit()
    assert model.predict(TABLE) == pytest.approx(expected.fittedvalues.to_numpy(), rel=1e-6)
    assert np.exp(model.path(TABLE).predict(TABLE)[:, -1]) == pytest.approx(model.predict(TABLE))


def test_classes():
    model = whole("I(y > 2) ~ f * g + a", kind=BestSubsetClassifier)
    expected = smf.logit("high ~ f * g + a", TABLE.assign(high=(TABLE["y"] > 2) * 1)).fit(disp=0)
    assert model.predict_proba(TABLE)[:, 1] == pytest.approx(expected.predict(), abs=1e-6)
    assert model.score(TABLE) == np.mean((expected.predict() > 0.5) == (TABLE["y"] > 2))
    assert whole("f ~ a + log(b)", kind=BestSubsetClassifier).classes_.tolist() == ["p", "q", "r"]


def test_survival_with_events_of_one_and_two_and_strata():
    table = TABLE.assign(status=TABLE["event"] + 1)
    model = whole("Surv(y, status) ~ a * f + strata(g)", table, loss="cox")
    expected = smf.phreg("y ~ a * f", TABLE, status=TABLE["event"] * 1, strata=TABLE["g"], ties="efron").fit()
    assert model.log_likelihood_ == pytest.approx(expected.llf)
    columns = model.transform(table)
    plain = BestSubset(8, loss="cox").fit(columns, TABLE[["y", "event"]], strata=TABLE["g"])
    curves = plain.predict_survival(columns, [2], strata=TABLE["g"]).to_numpy()
    assert model.predict_survival(table, [2]).to_numpy() == pytest.approx(curves, abs=1e-6)


def test_several_targets():
    expected = LinearRegression().fit(TABLE[["a"]], np.c_[np.log(TABLE["y"]), TABLE["b"]]).predict(TABLE[["a"]])
    assert whole("cbind(log(y), b) ~ a").predict(TABLE) == pytest.approx(expected)


@pytest.mark.parametrize("kind", CLASSES.values(), ids=CLASSES)
def test_every_estimator_fits_a_formula_as_it_fits_the_columns(kind):
    target = TABLE["y"] > 2 if is_classifier(kind()) else TABLE["y"]
    columns = pd.DataFrame({"log(b)": np.log(TABLE["b"]), "f": TABLE["f"], "a:b": TABLE["a"] * TABLE["b"]})
    options = {"k": 2} if "k" in kind().get_params() else {}
    model, plain = (
        kind(formula="~ log(b) + f + a:b", **options).fit(TABLE, target),
        kind(**options).fit(columns, target),
    )
    assert model.selected_ == plain.selected_ and model.coef_ == pytest.approx(plain.coef_, abs=1e-7)


def test_it_composes():
    formula = "log(y) ~ a + ns(age, 3) + b + a:f"
    model = BestSubset(4, formula=formula, include=["a", "ns(age,3)", "b", "f:a"])
    expected = [model.fit(TABLE.iloc[own]).score(TABLE.iloc[rest]) for own, rest in KFold(3).split(TABLE)]
    assert cross_val_score(model, TABLE, cv=3) == pytest.approx(expected)
    assert cross_val_score(model, TABLE, np.log(TABLE["y"]), cv=3, scoring="r2") == pytest.approx(expected)

    best = BestSubset(2, formula=formula).fit(TABLE)
    assert best.selected_ == ["ns(age, 3)", "a:f"] and "Predictions are of log(y)" in best.summary()
    assert best.predict(TABLE[["age", "a", "f"]]) == pytest.approx(best.predict(TABLE))
    assert certify(TABLE, None, best).proved
    assert certify(TABLE, None, ["a", "b"], formula=formula).better == ("ns(age, 3)", "a:f")
    assert compare(TABLE, methods=[best, Lasso(0.01, formula=formula)], cv=2)["features"][0] == ("ns(age, 3)", "a:f")
    steps = make_pipeline(BestSubset(2, formula=formula), LinearRegression()).fit(TABLE, np.log(TABLE["y"]))
    assert steps.predict(TABLE) == pytest.approx(best.predict(TABLE))

    tuned = Tuned(BestSubset(formula=formula), "validation", validation=(TABLE[80:],)).fit(TABLE[:80])
    assert tuned.best_score_ == pytest.approx(np.mean((np.log(TABLE["y"]) - tuned.predict(TABLE))[80:] ** 2))
    with pytest.raises(InputError, match="share one formula"):
        compare(TABLE, methods=[best, BestSubset(1, formula="log(y) ~ a")], cv=2)


def test_a_constraint_can_name_one_column_of_a_term():
    free, held = (whole("log(y) ~ a:f", constraints=own) for own in (None, [Sign("a:f=q", -1)]))
    assert coefficients(free)["a:f=q"] > 0.3 and coefficients(held)["a:f=q"] == pytest.approx(0, abs=1e-9)


def test_a_large_interaction_is_sparse(monkeypatch):
    expected = whole("y ~ f:factor(code):a").predict(TABLE)
    monkeypatch.setattr(encoding, "SMALL_CELLS", 0)
    monkeypatch.setattr(encoding, "SPARSE_SHARE", 0.5)
    model = whole("y ~ f:factor(code):a")
    assert model.encoding_.matrix(TABLE).nnz == len(TABLE) and model.predict(TABLE) == pytest.approx(expected)


def test_an_identifier_under_the_dot_can_be_excluded():
    table = SMALL.assign(id=[f"P{row}" for row in range(len(SMALL))])
    with pytest.raises(InputError, match="'id' looks like an identifier"):
        BestSubset(1, formula="y ~ .").fit(table)
    assert BestSubset(4, formula="y ~ .", exclude="id").fit(table).column_names_ == ["a", "b", "f=q", "f=r"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ agee", "'agee', but the table has no such column. Did you mean 'age'"),
        ("y ~ lg(b)", "no function 'lg'. Did you mean 'log'"),
        ("y ~ log(a)", r"log\(a\) is undefined or infinite in row 1, where 'a' is -0.13"),
        ("log(count) ~ a", r"log\(count\) is undefined or infinite in row \d+, where 'count' is 0"),
        ("y ~ log(f)", "needs numbers in 'f', but row 0 has"),
        ("y ~ I(f == 'Q')", "asks for 'Q', but 'f' has 'q'"),
        pytest.param(f"y ~ I({'-' * 400}a)", "nested more than", id="deep"),
        ("y ~ a + b^2", r"Write I\(b\^2\)"),
        ("y ~ a b", "no sign between a and b"),
        ("y ~ a +", "cannot be read"),
        ("y ~ (a + b", "cannot be read"),
        ("y ~ log(a", "does not close"),
        ("y ~ log(a +)", "cannot be read at"),
        ("y ~ 2:a", "multiplies a term by a number"),
        ("y ~ a > 0", r"inside I\(\)"),
        ("y ~ a + (a | f)", "only in one added term"),
        ("y ~ 1", "no terms"),
        ("y ~", "no terms"),
        ("y ~ a ~ b", "more than one ~"),
        ("y ~ y + a", "both sides"),
        ("y ~ (a + b)^2.5", "whole number"),
        ("y ~ 1 * a", "no term on one side"),
        ("y ~ I(0 < a < 1)", "do not chain"),
        ("y ~ I(code %in% 1:2)", "where it needs a number"),
        ("y ~ I(a:b)", "cannot compute a:b"),
        ("y ~ a - offset(b)", "a term of its own"),
        ("y ~ poly(a, 2, 3)", "raw must be TRUE or FALSE"),
        ("y ~ cut(age, c(0, 50, 90), right='FALSE')", "right must be TRUE or FALSE"),
        ("y ~ cut(age, c(0, 50, 90), 'low')", "2 intervals but 1 labels"),
        ("y ~ factor(f, c('p', 'q', 'r'), 'L', 'q')", "Give 'ref' by name"),
        pytest.param(f"y ~ I({' + a - b' * 400})", "nested more than", id="long"),
        ("y ~ bs(a, 200):bs(b, 200):bs(age, 200):bs(y, 200)", "1,600,000,000 columns"),
        ("y ~ `a", "Close its quote"),
        ("y ~ bs(age, df=2)", "df must be a whole number from 3"),
        ("y ~ bs(age, dof=4)", "the arguments of bs are"),
        ("y ~ ns(age, knots=5)", "between the ends"),
        ("y ~ ns(age, df=b)", "where it needs a number"),
        ("y ~ poly(code, 3)", "different values, 3"),
        ("y ~ log(ns(age, 2))", "several columns"),
        ("y ~ C(f, ref='z')", "no row of the reference level 'z'"),
        ("y ~ C(f, contr.sum)", "against a reference level"),
        ("y ~ factor(f, levels=c('p', 'q'))", "does not list 'r'"),
        ("y ~ cut(age, c(30, 50, 90))", "undefined or infinite in row"),
        ("y ~ a:offset(b)", "a term of its own"),
        ("Surv(y, event) ~ a", "Set loss='cox'"),
        ("~ a", "requires y"),
    ],
)
def test_a_bad_formula_names_its_cause(formula, message):
    with pytest.raises(InputError, match=message):
        BestSubset(1, formula=formula).fit(TABLE)


WIDE = [f"x{place}" for place in range(2000)]


@pytest.mark.parametrize(
    "right",
    [
        "*".join(WIDE[:25]),
        ":".join(f"({WIDE[place]} + {WIDE[place + 1]})" for place in range(0, 60, 2)),
        f"({' + '.join(WIDE[:30])})^30",
        ".^2",
        "(. - x0):.",
        ". * .",
    ],
    ids=["cross", "product of sums", "power", "dot squared", "dot by dot", "dot crossed"],
)
def test_a_formula_of_millions_of_terms_is_refused(right):
    with pytest.raises(InputError, match="too many terms"):
        parse_formula(f"y ~ {right}", ["y", *WIDE])


def test_long_sums_and_long_products_are_read():
    assert parse_formula(f"y ~ {' + '.join(WIDE)}", ["y", *WIDE]).names == tuple(WIDE)
    assert parse_formula(f"y ~ I({' + '.join(WIDE)})", ["y", *WIDE]).columns == [*WIDE, "y"]
    formula = parse_formula(f"y ~ x0 + x1:x2 + x99 + {':'.join(WIDE[:40])}", ["y", *WIDE])
    assert formula.parents() == {0: (), 1: (), 2: (), 3: (0, 2)}


def test_margins_are_limited_only_under_hierarchy():
    formula = parse_formula(f"y ~ {'*'.join(WIDE[:14])}", ["y", *WIDE])
    margins = formula.parents()
    assert len(margins) == 2**14 - 1
    with pytest.raises(InputError, match="too many margins"):
        margins[0]


@pytest.mark.parametrize("right", ["a:event", "a * event", "event - 1", "f:event + a:I(b > 3)"])
def test_a_logical_variable_is_a_factor(right, tmp_path):
    expected = smf.ols(f"y ~ {right}", TABLE).fit().fittedvalues.to_numpy()
    whole(f"y ~ {right}").save(tmp_path / "model.json")
    model = subsetopt.load(tmp_path / "model.json")
    for kind in (bool, "boolean", int, float, str):
        assert model.predict(TABLE.astype({"event": kind})) == pytest.approx(expected)


def test_a_logical_term_beside_the_intercept_is_one_column_under_its_own_name():
    assert whole("y ~ event + I(a > 0) + I(b * event)").column_names_ == ["event", "I(a > 0)", "I(b * event)"]


def test_t_is_a_truth_unless_a_column_has_that_name():
    table = TABLE.rename(columns={"b": "t"})
    assert whole("y ~ I(event == T)", table).transform(table).iloc[:, 0].tolist() == TABLE["event"].tolist()
    table = TABLE.rename(columns={"b": "T"})
    assert whole("y ~ poly(T, 1, raw=T)", table).transform(table).iloc[:, 0].tolist() == TABLE["b"].tolist()


def test_codes_that_training_tells_apart_stay_apart_in_any_batch(tmp_path):
    table = TABLE.assign(f=TABLE["f"].map({"p": "008", "q": "8", "r": "x"}).astype("category"))
    whole("y ~ I(f == '8')", table).save(tmp_path / "model.json")
    predicted = subsetopt.load(tmp_path / "model.json").predict(pd.DataFrame({"f": ["008"]}))
    assert predicted == pytest.approx([TABLE["y"][TABLE["f"] != "q"].mean()])


def test_a_y_on_another_scale_is_refused():
    with pytest.raises(InputError, match=r"y is not log\(y\)"):
        BestSubset(1, formula="log(y) ~ a").fit(TABLE, TABLE["y"])


@pytest.mark.parametrize(
    "code", ["open('marker', 'w')", "I(open('marker', 'w'))", "a.to_csv('marker')", "I(a)('marker')"]
)
def test_nothing_in_a_models_file_is_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole("log(y) ~ a + offset(b)").save("model.json")
    content = json.loads((tmp_path / "model.json").read_text())
    for place, value in {"target": code, "variables": [code], "offsets": [code], "strata": [code]}.items():
        (tmp_path / "bad.json").write_text(json.dumps(content | {"formula": content["formula"] | {place: value}}))
        with pytest.raises(InputError, match=r"damaged.*(no function|cannot be read)"):
            subsetopt.load("bad.json")
    content["parameters"]["formula"] = content["formula"]["text"] = f"y ~ {code}"
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(InputError):
        subsetopt.load("bad.json").fit(TABLE)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    "change", [{"learnt": {}}, {"cells": [[[]], [[1], [7]]]}, {"terms": [[1], [0]]}, {"widths": {}}]
)
def test_a_file_whose_terms_do_not_fit_together_is_damaged(change, tmp_path):
    whole("y ~ ns(age, 2) + f").save(file := tmp_path / "model.json")
    content = json.loads(file.read_text())
    file.write_text(json.dumps(content | {"formula": content["formula"] | change}))
    with pytest.raises(InputError, match="damaged"):
        subsetopt.load(file)
