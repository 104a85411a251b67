"""Effect curves against the model's own predictions, and the tables and the page that go with them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from bs4 import BeautifulSoup
from scipy import sparse
from scipy.special import expit

import subsetopt as so
from subsetopt.cli.main import main
from subsetopt.report import plots
from subsetopt.report.plots import diagnostics

N = 300
RANDOM = np.random.default_rng(2)
X = pd.DataFrame(
    {"age": RANDOM.uniform(20, 80, N), "dose": RANDOM.gamma(3, size=N), "site": RANDOM.choice(list("abbc"), N)}
)
SIGNAL = ((X["age"] - 50) / 20) ** 2 + np.log(X["dose"]) + (X["site"] == "c") - 2
TABLE = X.assign(ill=RANDOM.random(N) < expit(SIGNAL), amount=SIGNAL + RANDOM.normal(size=N))
TYPICAL = {"age": np.sort(X["age"])[N // 2 - 1], "dose": np.sort(X["dose"])[N // 2 - 1], "site": "b"}
CURVED = 'ill ~ ns(age, 3) + log(dose) + age:dose + relevel(site, ref="c")'


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return so.BestSubsetClassifier(4, formula=CURVED).fit(TABLE)


def rows_at(name, values):
    return pd.DataFrame(TYPICAL | {name: values})


def test_curves_and_levels_are_odds_ratios_with_the_rest_typical(model):
    age, site = plots.plot_effects(model, TABLE, ["age", "site"])
    ages, ratios = age.lines[0].get_data()
    odds = np.exp(model.decision_function(rows_at("age", [TYPICAL["age"], *ages])))
    assert ratios == pytest.approx(odds[1:] / odds[0]) and age.get_yscale() == "log"
    odds = np.exp(model.decision_function(rows_at("site", list("abc"))))
    assert site.lines[0].get_ydata() == pytest.approx(odds / odds[2]) and site.get_xlabel() == "site\nagainst c"
    assert age.get_ylabel() == "odds ratio" and age.figure.get_suptitle().startswith("Effects on ill")


def test_squares_and_products_move_with_their_columns():
    terms = so.QuadraticTerms().fit(X)
    fitted = so.BestSubset(3).fit(terms.transform(X), TABLE["amount"])
    ages, changes = plots.plot_effects(fitted, X, "age", terms=terms)[0].lines[0].get_data()
    predicted = fitted.predict(terms.transform(rows_at("age", [TYPICAL["age"], *ages])))
    assert "age^2" in fitted.selected_ and changes == pytest.approx(predicted[1:] - predicted[0])
    with pytest.raises(so.InputError, match="QuadraticTerms"):
        plots.plot_effects(fitted, terms.transform(X))


def test_an_array_and_three_classes():
    array = X[["age", "dose"]].to_numpy()
    fitted = so.BestSubsetClassifier(1).fit(array, np.digitize(TABLE["amount"], [-1, 0.5]))
    ax = plt.subplots()[1]
    assert plots.plot_effects(fitted, array, ax=ax) == [ax]
    for line, slope in zip(ax.lines[:2], (fitted.coef_[1:] - fitted.coef_[0]).sum(axis=1), strict=True):
        assert np.polyfit(line.get_xdata(), np.log(line.get_ydata()), 1)[0] == pytest.approx(slope)


def test_what_cannot_be_drawn_is_explained(model):
    for arguments, word in [
        ((model, TABLE, "weight"), "'weight'"),
        ((model, TABLE.drop(columns="dose")), "'dose'"),
        ((model, TABLE, None, plt.subplots()[1]), "3 variables"),
        ((so.BestSubset(0).fit(X, SIGNAL), X), "no feature"),
        ((model, sparse.eye(3)), "sparse"),
    ]:
        with pytest.raises(so.InputError, match=word):
            plots.plot_effects(*arguments)


def test_a_basis_column_has_no_ratio(model):
    frame = model.to_frame().set_index("term")
    assert list(frame) == ["feature", "coefficient", "ratio"]
    assert frame["coefficient"].tolist() == [model.intercept_, *model.coef_]
    assert frame.index[frame["ratio"].isna()].tolist() == ["(intercept)", *(f"ns(age, 3)[{j}]" for j in (1, 2, 3))]
    assert frame["ratio"].dropna().to_numpy() == pytest.approx(np.exp(model.coef_[3:]))
    assert [len(line.split()) for line in model.summary().splitlines() if line.startswith("ns(")] == [3, 3, 3]
    held = so.intervals(model, TABLE)
    assert held.to_frame()["odds ratio"].isna().sum() == 4
    assert not any("ns(" in name.get_text() for name in held.plot().get_yticklabels())


def test_to_frame_has_a_row_for_each_class():
    tuned = so.Tuned(so.BestSubsetClassifier(), by="bic").fit(X, np.digitize(TABLE["amount"], [-1, 0.5]))
    dose = tuned.to_frame().query("feature == 'dose'")
    assert dose["output"].tolist() == [0, 1, 2]
    assert dose["ratio"].to_numpy() == pytest.approx(np.exp(tuned.coef_[:, 1] - tuned.coef_[0, 1]))
    assert {"coef_", "selected_", "best_", "fit"} <= set(dir(tuned)) and "coef_" not in dir(so.Tuned(so.Lasso()))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_rivals_have_the_likelihoods_of_statsmodels(loss):
    y = np.random.default_rng(0).poisson(np.exp(SIGNAL / 5))
    tuned = so.Tuned(so.BestSubset(loss=loss), by="bic", within=100).fit(X, y)
    for rival in tuned.rivals_.itertuples():
        design = pd.get_dummies(X.assign(one=1)[["one", *rival.features]], drop_first=True, dtype=float)
        fit = (sm.OLS(y, design) if loss == "squared" else sm.GLM(y, design, sm.families.Poisson())).fit()
        assert (rival.df, rival.log_likelihood) == pytest.approx((design.shape[1] + (loss == "squared"), fit.llf))
    assert len(tuned.rivals_) == 8 and "share of list" in tuned.summary()
    assert "df" not in so.BestSubset(1, ridge=0.1, within=1).fit(X, y).rivals_


def test_large_scores_keep_two_decimals_and_plots_name_the_outcome():
    price = 1e9 * TABLE["amount"].rename("price in $")
    tuned = so.Tuned(so.BestSubset(), by="aic").fit(X, price)
    assert tuned.best_score_ > 1e4 and all(f"{aic:.2f}" in tuned.summary() for aic in tuned.table_["aic"])
    for ax in (tuned.plot(), plots.plot_coefficients(tuned.path_)):
        assert ax.get_title("left").endswith(r"price in \$")


def test_write_report_is_the_page_of_the_command_line(tmp_path):
    table = TABLE.assign(ill=np.where(TABLE["ill"], "<b>yes", "<a>no"))
    table.to_csv(tmp_path / "table.csv", index=False)
    options = ["--formula", CURVED, "--loss", "logistic", "--by", "aic", "--validate", "2"]
    assert main(["tune", str(tmp_path / "table.csv"), *options, "--report", str(tmp_path / "theirs.html")]) == 0
    checked = so.validate(so.Tuned(so.BestSubsetClassifier(formula=CURVED), by="aic"), table, resamples=2)
    so.write_report(checked.model, tmp_path / "ours.html", table, validation=checked)
    ours, theirs = (
        BeautifulSoup((tmp_path / f"{name}.html").read_bytes(), "html.parser") for name in ("ours", "theirs")
    )
    assert [image["alt"] for image in ours("img")] == [image["alt"] for image in theirs("img")]
    assert ours.table("tr")[1:] == theirs.table("tr")[1:] and ours("table")[1:] == theirs("table")[1:]
    facts = dict([cell.text for cell in row] for row in ours.table)
    assert facts["events"] == f"{TABLE['ill'].sum()} of 300, in the class '<b>yes'"


def test_write_report_refuses_what_is_not_a_model_and_a_file(model, tmp_path):
    with pytest.raises(so.InputError, match="file's name"):
        so.write_report(model, TABLE, tmp_path / "page.html")
    with pytest.raises(so.InputError, match="estimator"):
        so.write_report(TABLE, tmp_path / "page.html", TABLE)


def test_kaplan_meier_with_late_entry_is_that_of_statsmodels():
    random = np.random.default_rng(4)
    start = random.integers(0, 4, 80) * 1.0
    y = np.column_stack([start, start + random.integers(1, 6, 80), random.random(80) < 0.6])
    expected = sm.SurvfuncRight(y[:, 1], y[:, 2], entry=start + 0.5)
    times, curve = diagnostics._kaplan_meier(y, np.ones(80))
    assert curve[np.isin(times, expected.surv_times)] == pytest.approx(expected.surv_prob)


def test_a_separated_level_does_not_flatten_the_other_panels():
    table = TABLE.assign(count=np.where(X["site"] == "a", 0, 1 + (SIGNAL > 0)))
    fitted = so.BestSubset(3, loss="poisson", ridge=1e-8, formula="count ~ site + age + dose").fit(table)
    site, *others = plots.plot_effects(fitted, table)
    assert site.get_ylim()[1] > 1000 and all(panel.get_ylim()[1] < 10 for panel in others)


def test_a_combination_that_no_row_has_is_not_drawn():
    table = TABLE.assign(arm=np.where((X["site"] == "a") | (X["age"] > 65), "new", "old"))
    fitted = so.BestSubset(1, formula="amount ~ interaction(site, arm)").fit(table)
    assert [name.get_text() for name in plots.plot_effects(fitted, table, "site")[0].get_xticklabels()] == ["b", "c"]


def test_the_page_says_why_a_picture_is_left_out(tmp_path):
    table = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [2, 3, 1, 5, 4], "y": [1, 2, 4, 3, 7]})
    so.write_report(so.BestSubset(1, formula="y ~ I(1 / (a - b))").fit(table), tmp_path / "page.html", table)
    page = BeautifulSoup((tmp_path / "page.html").read_bytes(), "html.parser")
    assert "typical value" in page.text and len(page("img")) == 2
