"""The offset's column, the strata's labels, the event's codes and the order of the classes belong to the model."""

import io

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from sklearn.model_selection import KFold, cross_val_score

import subsetopt as so
from subsetopt.cli.main import main

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(150, 2)), columns=["a", "b"]).assign(years=RANDOM.uniform(0.5, 3, 150))
TABLE["log_years"] = np.log(TABLE.years)
TABLE["y"] = RANDOM.poisson(TABLE.years * np.exp(0.5 * TABLE.a))
X = TABLE[["a", "b"]]
MEANS = sm.GLM(TABLE.y, sm.add_constant(TABLE.a), sm.families.Poisson(), offset=TABLE.log_years).fit().mu


def rates(offset, X=X, **options):
    return so.BestSubset(1, loss="poisson", **options).fit(X, TABLE.y, offset=offset)


def reloaded(model, folder):
    for _ in range(2):
        model.save(folder / "model.json")
        model = so.load(folder / "model.json")
    return model


def test_the_offset_is_read_from_its_column(tmp_path):
    confirmed = TABLE.rename(columns={"log_years": "o"})[["a", "b", "o"]]
    for model, table in [(rates(TABLE.log_years), TABLE), (rates(confirmed.o, confirmed, exclude="o"), confirmed)]:
        assert np.allclose(model.predict(table), MEANS) and np.allclose(reloaded(model, tmp_path).predict(table), MEANS)
        assert np.allclose(model.predict(table, offset=0), MEANS / TABLE.years)
    path = so.BestSubset(1, loss="poisson").path(X, TABLE.y, offset=TABLE.log_years)
    assert np.allclose(path.predict(TABLE)[:, 1], np.log(MEANS))


@pytest.mark.parametrize(
    ("offset", "table"),
    [(TABLE.log_years, X), (TABLE.log_years.to_numpy(), TABLE), (np.log(TABLE.years), TABLE)],
    ids=["column absent", "no name", "the name of another column"],
)
def test_an_offset_that_is_not_there_is_asked_for(offset, table, tmp_path):
    for model in (rates(offset), reloaded(rates(offset), tmp_path)):
        for call in (model.predict, lambda rows, model=model: model.score(rows, TABLE.y)):
            with pytest.raises(so.InputError, match="offset=0"):
                call(table)
        assert np.allclose(model.predict(table, offset=TABLE.log_years), MEANS)


def test_one_number_replaces_a_formulas_offset():
    method = so.BestSubset(1, loss="poisson", formula="y ~ a + b + offset(log(years))")
    assert np.allclose(method.fit(TABLE).predict(X, offset=0), MEANS / TABLE.years)
    chosen = so.intervals(method, TABLE, None).model
    assert np.allclose(chosen.predict(TABLE), chosen.predict(X, offset=0) * TABLE.years)


def test_a_formulas_offset_is_not_counted_twice(tmp_path):
    fitted = so.BestSubset(1, loss="poisson", formula="y ~ a + b + offset(log(years))").fit(TABLE)
    for model in (fitted, reloaded(fitted, tmp_path)):
        for call in (model.predict, model.score):
            with pytest.raises(so.InputError, match="on top"):
                call(TABLE, offset=TABLE.log_years)
        with pytest.raises(so.InputError, match=r"'years'.*offset=0"):
            model.predict(X)


def test_two_offsets_are_added_and_both_are_named(tmp_path, capsys):
    table, formula = TABLE.assign(log_rest=TABLE.log_years - TABLE.b), "y ~ a + offset(b)"
    model = so.BestSubset(1, loss="poisson", formula=formula).fit(table, offset=table.log_rest)
    assert np.allclose(model.predict(table, offset=table.log_rest.to_numpy()), MEANS)
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    main(["fit", str(file), "--formula", formula, "--offset", "log_rest", "--loss", "poisson", "--k", "1"])
    for summary in (str(model.summary()), capsys.readouterr().out):
        assert "offset b " in summary and "offset log_rest " in summary


def test_the_command_line_asks_for_the_offset(tmp_path, capsys):
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    rates(TABLE.log_years.to_numpy()).save(tmp_path / "model.json")
    command = ["predict", str(tmp_path / "model.json"), str(tmp_path / "rows.csv")]
    assert main(command) == 2 and "--offset" in capsys.readouterr().err
    for column, expected in [("log_years", MEANS), ("0", MEANS / TABLE.years)]:
        assert main([*command, "--offset", column]) == 0
        assert np.allclose(pd.read_csv(io.StringIO(capsys.readouterr().out)).prediction, expected)


@pytest.mark.parametrize(
    "method", [so.Tuned(so.BestSubset(loss="poisson"), by="aic"), so.BestSubsetClassifier(1), so.Ridge(0.1)]
)
def test_an_offset_is_routed_to_score(method):
    y, offset = TABLE.y > 1 if hasattr(method, "predict_proba") else TABLE.y, TABLE.log_years.to_numpy()
    with sklearn.config_context(enable_metadata_routing=True):
        routed = sklearn.clone(method).set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(routed, X, y, cv=KFold(2), params={"offset": offset}, error_score="raise")
    by_hand = method.fit(X[75:], y[75:], offset=offset[75:]).score(X[:75], y[:75], offset=offset[:75])
    assert scores[0] == pytest.approx(by_hand)


TIMES = RANDOM.exponential(np.exp(-TABLE.a))
EVENTS = RANDOM.random(150) < 0.6


def test_event_codes_are_those_of_the_fit(tmp_path):
    y = np.c_[TIMES, 1 + EVENTS]
    fitted = so.BestSubset(1, loss="cox").fit(X, y)
    plain = so.BestSubset(1, loss="cox").fit(X, np.c_[TIMES, EVENTS])
    for model in (fitted, reloaded(fitted, tmp_path)):
        assert np.isnan(model.score(X[~EVENTS], y[~EVENTS]))
        assert model.score(X[EVENTS], y[EVENTS]) == plain.score(X[EVENTS], y[EVENTS] - [0, 1])
        with pytest.raises(so.InputError, match="code 0"):
            model.score(X, np.c_[TIMES, EVENTS])


def test_strata_are_spelled_alike_in_every_batch_and_end_with_their_follow_up(tmp_path):
    strata = np.where(TIMES < 1, RANDOM.choice([1, 2.5], 150), 2.5)
    fitted = so.BestSubset(1, loss="cox").fit(X, np.c_[TIMES, EVENTS], strata=strata)
    last = TIMES[strata == 1].max()
    for model in (fitted, reloaded(fitted, tmp_path)):
        whole = model.predict_survival(X, [last, 1.01 * last], strata=strata)
        for labels in (strata[strata == 1], np.ones((strata == 1).sum(), dtype=int)):
            assert model.predict_survival(X[strata == 1], whole.columns, strata=labels).equals(whole[strata == 1])
        assert whole.iloc[:, 0].notna().all() and (whole.iloc[:, 1].isna() == (strata == 1)).all()


def test_times_that_differ_by_rounding_are_tied():
    entry = RANDOM.uniform(40, 80, 150).round(1)
    exact = np.floor(TIMES * 3) / 10
    rounded = np.abs((entry + exact).round(1) - entry + 0.1 - 0.1)
    oracle = sm.PHReg(exact, X[["a"]], EVENTS, ties="efron").fit().params[0]
    for unit in (1.0, 1e-12, 1e9 / 7):
        assert so.BestSubset(1, loss="cox").fit(X, np.c_[unit * rounded, EVENTS]).coef_[0] == pytest.approx(oracle)


@pytest.mark.parametrize("step", [1.0, 0.25])
def test_close_timestamps_are_not_tied(step):
    ranks = TIMES.argsort().argsort()
    fits = [so.BestSubset(1, loss="cox").fit(X, np.c_[t, EVENTS]).coef_[0] for t in (ranks, 1.7e9 + step * ranks)]
    assert fits[1] == pytest.approx(fits[0])


@pytest.mark.parametrize(
    "side",
    ['relevel(factor(status), ref="good")', 'factor(status, levels=c("good", "bad"))', 'C(status, Treatment("good"))'],
)
def test_the_outcomes_reference_is_obeyed(side, tmp_path, capsys):
    table = TABLE.assign(status=np.where(TABLE.y > 1, "good", "bad"))
    oracle = sm.Logit(table.status == "bad", sm.add_constant(table.a)).fit(disp=0)
    method = so.BestSubsetClassifier(1, formula=f"{side} ~ a + b")
    for model in (method.fit(table), reloaded(method, tmp_path)):
        assert model.classes_.tolist() == ["good", "bad"] and model.coef_[0] == pytest.approx(oracle.params.a)
        assert np.allclose(model.predict_proba(table)[:, 1], oracle.predict())
        assert (model.predict(table) == np.where(oracle.predict() > 0.5, "bad", "good")).all()
    plain = so.BestSubsetClassifier(1, formula="status ~ a + b")
    assert np.allclose(so.intervals(method, table).table.estimate, -so.intervals(plain, table).table.estimate)
    assert so.Tuned(method, cv=3).fit(table).best_score_ == pytest.approx(so.Tuned(plain, cv=3).fit(table).best_score_)
    table.to_csv(tmp_path / "rows.csv", index=False)
    main(["fit", str(tmp_path / "rows.csv"), "--formula", method.formula, "--loss", "logistic", "--k", "1"])
    assert f"{oracle.params.a:.4f}"[:-1] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("method", "word"),
    [
        (so.BestSubsetClassifier(1, formula='relevel(status, ref="fair") ~ a'), "fair"),
        (so.BestSubsetClassifier(1, formula='factor(status, levels=c("good", "fair")) ~ a'), "bad"),
        (so.BestSubset(1, formula="relevel(factor(y), ref=1) ~ a"), "classifier"),
    ],
)
def test_an_order_that_cannot_be_obeyed_is_refused(method, word):
    with pytest.raises(so.InputError, match=word):
        method.fit(TABLE.assign(status=np.where(TABLE.y > 1, "good", "bad")))
