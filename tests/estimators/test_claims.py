"""A result says what was proved, by whom, and what is wrong with it. A parameter is obeyed or refused."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import simulate
from priced_oracle import criterion, tuned
from sklearn.base import BaseEstimator

import subsetopt as so
from subsetopt.cli.main import main
from subsetopt.constraints import AtMost, Hierarchy
from subsetopt.numerics.jit import waiting

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(120, 8)), columns=list("abcdefgh"))
Y = X.d + X.f + X.g + RANDOM.normal(size=120)


@pytest.mark.parametrize("by", ["bic", "aicc", "cp"])
@pytest.mark.parametrize("kind", ["plain", "nested", "mixed"])
@pytest.mark.parametrize("seed", range(2))
def test_with_factors_each_size_has_its_best_by_the_criterion(by, kind, seed):
    scores, table = criterion(by, kind, seed), tuned(by, kind, seed, start="auto").table_
    best = pd.Series(scores.values()).groupby([len(subset) for subset in scores]).min()
    assert table.k.tolist() == best.index.tolist() and (table.status == "optimal").all()
    assert table.score.to_numpy() == pytest.approx(best.to_numpy())


def test_the_sizes_best_obey_constraints():
    table = X.assign(level=pd.Categorical(np.arange(120) % 20))
    method = so.BestSubset(constraints=[AtMost(1, ["d", "f"])])
    tuned = so.Tuned(method, by="bic", within=1e4).fit(table, Y + np.sin(np.arange(120) % 20))
    assert tuned.table_.score.to_numpy() == pytest.approx(tuned.rivals_.groupby("size").score.min().to_numpy())


def test_a_row_that_is_not_proved_is_marked():
    wide = RANDOM.normal(size=(150, 45)) + RANDOM.normal(size=(150, 1))
    tuned = so.Tuned(so.BestSubsetClassifier(k=20), by="gic", penalty=30).fit(wide, wide[:, 0] + wide[::-1, 0] > 0)
    unproved = (tuned.table_.status != "optimal").sum()
    assert tuned.proved_ and 0 < unproved == str(tuned.summary()).count("not proved\n")
    (marks,) = [line for line in tuned.plot().lines if line.get_label() == "not proved"]
    assert len(marks.get_xdata()) == unproved


@pytest.mark.parametrize("gap_tol", [1e-9, 1e-4, 0.01])
def test_no_row_is_optimal_beyond_the_tolerance(gap_tol):
    wide = RANDOM.normal(size=(100, 30))
    tuned = so.Tuned(so.BestSubsetClassifier(gap_tol=gap_tol, k=12), by="aic").fit(
        wide, wide[:, :6].sum(1) + Y[:100] > 0
    )
    assert ((tuned.table_.gap <= gap_tol) == (tuned.table_.status == "optimal")).all()


def test_a_certificate_names_who_proved_it():
    table = X.assign(level=pd.Categorical(np.arange(120) % 3))
    for features in (X, table):
        tuned = so.Tuned(so.BestSubset(k=4, solver="big_m", backend="highs"), by="bic").fit(features, Y)
        assert tuned.proved_ and tuned.criterion_certificate_.solver == "native"
        for model in tuned.path_:
            assert (model.certificate_.solver == "native") == (model.certificate_.sources is None)


def test_certify_says_that_it_is_about_the_refitted_subset():
    proof = so.certify(X, Y, so.MCP(0.3))
    assert proof.proved and proof.refitted and "refitted" in str(proof).splitlines()[0]
    assert "refitted" not in str(so.BestSubset(3).fit(X, Y).certificate_)


@pytest.mark.parametrize("kind", [int, float])
def test_zeros_and_ones_are_a_mask(kind):
    best = so.BestSubset(3).fit(X, Y)
    mask = best.support_.astype(kind)
    assert so.certify(X, Y, mask).features == ("d", "f", "g")
    assert so.BestSubset(3, include=mask).fit(X, X.a).selected_ == ["d", "f", "g"]
    assert so.certify(X, Y, [1, 0]).features == ("a", "b")
    with pytest.raises(so.InputError, match="mask of 7"):
        so.certify(X, Y, mask[1:])


class SlowStart(BaseEstimator):
    def fit(self, X, y):
        waiting.WAITING.total -= 5.0  # the working time jumps ahead
        self.coef_ = np.arange(8.0)
        return self


@pytest.mark.parametrize("options", [{}, {"within": 0.1}, {"solver": "perspective", "raw": True}])
def test_a_start_takes_its_time_in_the_history(options):
    proof = so.BestSubset(3, ridge=0.1, start=SlowStart(), **options).fit(X, Y).certificate_
    seconds = [event.seconds for event in proof.history]
    assert seconds[0] >= 5.0 and seconds == sorted(seconds) and seconds[-1] == proof.seconds


@pytest.mark.parametrize(
    ("method", "word"),
    [
        (so.BestSubset(loss="poisson", dispersion=2.0), "dispersion"),
        (so.Lasso(dispersion=2.0), "dispersion"),
        (so.BestSubset(loss="absolute", quantile=0.9), "quantile"),
        (so.BestSubset(solver="native", backend="scip"), "backend"),
        (so.Lasso(loss="absolute", tol=1e-3), "tol"),
        (so.MCP(loss="quantile", max_sweeps=5), "max_sweeps"),
        (so.Tuned(so.BestSubset(), by="bic", penalty=3), "penalty"),
        (so.Tuned(so.BestSubset(), by="bic", scoring="mae"), "scoring"),
        (so.Tuned(so.BestSubset(), by="bic", cv=5), "Folds"),
        (so.Tuned(so.Lasso(alpha=0.1)), "alpha"),
    ],
)
def test_a_parameter_that_does_not_apply_is_refused(method, word):
    with pytest.raises(so.InputError, match=word):
        method.fit(X, np.abs(Y))


def test_lars_obeys_a_grid():
    alphas = so.Lars(n_alphas=7, min_ratio=0.1).path(X, Y).values
    assert len(alphas) == 7 and alphas[-1] / alphas[0] == pytest.approx(0.1)


@pytest.mark.parametrize("constraints", [None, [Hierarchy()]])
def test_the_transformed_design_refits_to_the_same_model(constraints):
    table = X.assign(level=RANDOM.choice(["u", "v", "w"], 120))
    table["y"] = Y + 2 * table.d * (table.level == "v") + (table.level == "w")
    model = so.BestSubset(3, formula="y ~ d * level", include=[0, 1, 2], constraints=constraints).fit(table)
    refit = sm.OLS(table.y, sm.add_constant(model.transform(table))).fit()
    assert refit.df_model == 5 == len(model.get_feature_names_out())
    coefficients = pd.Series(model.coef_, model.column_names_)
    assert np.allclose(refit.params[1:], coefficients[refit.params.index[1:]])
    found = so.intervals(model, table)
    oracle = sm.OLS.from_formula("y ~ d * level", table[found.held_out > 0]).fit()
    assert sorted(found.table.estimate) == pytest.approx(sorted(oracle.params))


@pytest.mark.parametrize("formula", [None, "~ unit + a"])
def test_intervals_keep_the_levels_that_only_the_held_out_rows_have(formula):
    unit = np.arange(120) // 4
    effects = 3 * np.sin(unit)
    table = pd.DataFrame({"unit": [f"u{u}" for u in unit], "a": X.a + effects})
    method = so.BestSubset(2, formula=formula, include=["unit", "a"])
    found = so.intervals(method, table, X.b + effects, row_groups=unit, errors="classical")
    oracle = sm.OLS.from_formula("y ~ unit + a", table.assign(y=X.b + effects)[found.held_out > 0]).fit()
    row = found.table.set_index("term").loc["a"]
    assert (row.estimate, row.standard_error) == pytest.approx((oracle.params.a, oracle.bse.a))
    robust = so.intervals(method, table, X.b + effects, row_groups=unit).table.set_index("term").loc["a"]
    assert 0.5 < robust.standard_error / oracle.bse.a < 2


@pytest.mark.parametrize(
    "command", [["fit", "--k", "2"], ["tune", "--by", "aic"], ["fit", "--k", "2", "--method", "forward"]]
)
def test_separation_is_in_the_summary_the_json_the_report_and_the_file(command, tmp_path, capsys):
    table = X[["a", "d"]].assign(y=(Y > 0) * 1, rare=(Y > 2) * 1)
    table.to_csv(tmp_path / "table.csv", index=False)
    options = [command[0], str(tmp_path / "table.csv"), "--target", "y", "--loss", "logistic", *command[1:]]
    main([*options, "--report", str(tmp_path / "page.html"), "--save", str(tmp_path / "model.json")])
    summary = capsys.readouterr().out
    main([*options, "--json"])
    note = json.loads(capsys.readouterr().out)["separation"]
    assert "'rare'" in note and note in summary and note in str(so.load(tmp_path / "model.json").summary())
    assert "Partial separation" in (tmp_path / "page.html").read_text()
    with warnings.catch_warnings(action="error"):
        assert not hasattr(so.BestSubsetClassifier(2, 0.01).fit(table.drop(columns="y"), table.y), "separation_")


@pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")
def test_the_history_follows_a_solvers_bound_under_an_optimal_start():
    method = so.BestSubset(5, ridge=0.1, solver="big_m", backend="highs", raw=True, node_limit=60)
    history = method.fit(*simulate(100, 25, 5, 0.9, 0.5)).certificate_.history
    assert len({event.bound for event in history}) > 3
