"""Each smooth loss by itself: its derivatives, its bound, its fits beside R's, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from oracle import dataset, reference, simulate, subsets
from sklearn.linear_model import MultiTaskLasso
from smooth_oracle import DISPERSION, LOSSES, ROWS, table

import subsetopt as so
from subsetopt.core.newton.losses import Evaluation
from subsetopt.losses.registry import make_loss
from subsetopt.numerics.concordance import concordance
from subsetopt.report import plots

KNOWN = reference("outcomes")


def response_of(name, random):
    loss, y, weights = (
        make_loss(name, {"dispersion": DISPERSION}),
        table(name, "plain", 0)[1],
        random.uniform(1, 5, ROWS),
    )
    y = loss.encode(y, y.max() + 1) if loss.classifies else y * 1.0
    return loss, loss.response(y, weights / weights.sum(), np.arange(ROWS) % 2)


@pytest.mark.parametrize("name", LOSSES)
def test_the_gradient_and_the_hessian_are_those_of_the_value(name):
    random = np.random.default_rng(0)
    loss, response = response_of(name, random)
    fitted, change = random.standard_normal((2, len(response.y)))
    now, above, below = (Evaluation(loss, response, fitted + step * change) for step in (0, 1e-5, -1e-5))
    assert -now.dual @ change == pytest.approx((above.value - below.value) / 2e-5, rel=1e-6)
    assert now.curve(change[None])[0] == pytest.approx((below.dual - above.dual) / 2e-5, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("least", [0.0, 0.05])
@pytest.mark.parametrize("name", LOSSES)
def test_every_dual_point_gives_a_plane_below_the_loss(name, least):
    """The plane comes nearest to the loss at about the change itself, so it is tried around there."""
    random = np.random.default_rng(1)
    loss, response = response_of(name, random)
    for _ in range(40):
        fitted, change = random.standard_normal((2, len(response.y))) * [[random.choice([0.3, 4])], [1]]
        now = Evaluation(loss, response, fitted, least)
        change *= random.choice([0.05, 0.99]) / -now.divergence(change)[1]
        dual, spent = now.dual - now.curve(change[None])[0], now.divergence(change)[0]
        moves = [step * change for step in (0, 0.5, 1, 1.3, 2)]
        gaps = [Evaluation(loss, response, fitted + move).value - (now.value - dual @ move - spent) for move in moves]
        assert min(gaps) >= -1e-13 and (least > 0 or min(gaps) < spent / 2)


def test_cox_with_ties_weights_and_strata_matches_r(tmp_path):
    (X, y), known = dataset("veteran", "time", "survival"), KNOWN["veteran"]
    strata, weights = X["celltype"], 1 + np.arange(1, len(X) + 1) % 3 / 2
    X, y = X[["karno", "age", "trt"]], pd.concat([y, X["status"] + 1], axis=1)
    model = so.BestSubset(3, loss="cox", weight_kind="counts").fit(X, y, weights, strata=strata)
    assert model.coef_ == pytest.approx(known["coefficients"], rel=1e-7)
    assert (
        model.log_likelihood_ == pytest.approx(known["log_likelihood"], rel=1e-10) and "hazard ratio" in model.summary()
    )
    model.save(tmp_path / "cox.json")
    for own in (model, so.load(tmp_path / "cox.json")):
        curves = own.predict_survival(X.iloc[[0, 19, 59]], [10, 50, 100], strata=strata.iloc[[0, 19, 59]])
        assert curves.to_numpy() == pytest.approx(np.array(known["survival"]), rel=1e-6)
    structured = np.array(list(zip(y["status"] == 2, y["time"], strict=True)), [("event", bool), ("days", float)])
    assert so.BestSubset(3, loss="cox").fit(X, structured).score(X, structured) == pytest.approx(known["concordance"])


def test_concordance_counts_the_pairs():
    random = np.random.default_rng(0)
    times, events, risks, strata = random.integers(0, [[8], [2], [5], [2]], (4, 60))
    weights = random.random(60)
    known = (times[:, None] < times) | ((times[:, None] == times) & (events == 0))
    pairs = known * events[:, None] * (strata[:, None] == strata) * np.outer(weights, weights)
    expected = (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()
    assert concordance(np.c_[times, events] * 1.0, risks * 1.0, weights, strata) == pytest.approx(expected)


def test_counts_and_amounts_match_r():
    X, y = dataset("quine", "Days", "MASS")
    full = so.Tuned(so.BestSubset(loss="negative_binomial"), by="aic", grid={"k": [4]}).fit(X, y)
    assert (1 / full.dispersion_, full.best_score_) == pytest.approx(
        (KNOWN["quine"]["theta"], KNOWN["quine"]["aic"]), rel=1e-6
    )
    assert "estimated for this model" in full.summary()
    tuned = {"quine": so.Tuned(so.BestSubset(loss="negative_binomial", dispersion=0.5), by="bic").fit(X, y)}
    X, y = dataset("Insurance", "Claims", "MASS")
    X, offset = X.astype({"District": str}).drop(columns="Holders"), np.log(X["Holders"])
    tuned["insurance"] = so.Tuned(so.BestSubset(loss="poisson"), by="bic").fit(X, y, offset=offset)
    assert tuned["insurance"].predict(X, offset).sum() == pytest.approx(y.sum())
    tuned["trees"] = so.Tuned(so.BestSubset(loss="gamma"), by="aic").fit(*dataset("trees", "Volume", "datasets"))
    for name, own in tuned.items():
        assert (own.selected_, own.best_score_) == (KNOWN[name]["features"], pytest.approx(KNOWN[name]["score"]))
        assert own.criterion_certificate_.bound == pytest.approx(own.best_score_) and own.proved_


def several_targets():
    X, y = simulate(40, 7, 3, 0.6, 1)
    noise = np.random.default_rng(1).standard_normal((40, 2))
    return X, pd.DataFrame(np.c_[y, X[:, 1:3] + noise + 5], columns=["u", "v", "w"])


def test_several_targets_share_their_subset(tmp_path):
    X, y = several_targets()
    rss = {s: np.linalg.lstsq(np.c_[np.ones(40), X[:, s]], y)[1].sum() for s in subsets(7, 7)}
    for model in so.BestSubset().path(X, y):
        least = min(value for subset, value in rss.items() if len(subset) <= model.k)
        assert model.certificate_.proved and model.rss_ == pytest.approx(least)
        assert ((y - model.predict(X)) ** 2).to_numpy().sum() == pytest.approx(least)
    bic = min(120 * np.log(2 * np.pi * value / 120) + 120 + np.log(40) * (3 * len(s) + 4) for s, value in rss.items())
    tuned = so.Tuned(so.BestSubset(), by="bic").fit(X, y)
    tuned.save(tmp_path / "model.json")
    assert (
        tuned.best_score_ == pytest.approx(bic) and so.load(tmp_path / "model.json").summary() == tuned.best_.summary()
    )
    peer = MultiTaskLasso(0.3, tol=1e-13, max_iter=10**5).fit(X / X.std(axis=0), y)
    assert so.Lasso(0.3).fit(X, y).coef_ * X.std(axis=0) == pytest.approx(peer.coef_, abs=1e-6)


def method(name, loss, **options):
    classifies = loss in ("logistic", "multinomial")
    return getattr(so, f"{name}Classifier")(**options) if classifies else getattr(so, name)(loss=loss, **options)


SLOPES = {
    "Lasso": lambda t, alpha: alpha + 0 * t,
    "ElasticNet": lambda t, alpha: alpha * (1 + t) / 2,
    "MCP": lambda t, alpha: np.maximum(alpha - t / 3, 0),
    "SCAD": lambda t, alpha: np.clip((3.7 * alpha - t) / 2.7, 0, alpha),
}


@pytest.mark.parametrize("name", SLOPES)
@pytest.mark.parametrize("loss", LOSSES)
def test_penalised_fits_are_stationary(loss, name):
    X, y, _ = table(loss, "plain", 0)
    X = np.c_[X, np.random.default_rng(0).standard_normal((ROWS, 110))]
    for model in method(
        name, loss, **({"dispersion": 0.5} if loss == "negative_binomial" else {}), n_alphas=4, min_ratio=0.6
    ).path(X, y)[1:]:
        own = model.predictor().loss
        response = own.response(own.encode(y, y.max() + 1) if own.classifies else y * 1.0, np.full(ROWS, 1 / ROWS))
        dual = Evaluation(own, response, model.predictor().linear(X).T.ravel()).dual.reshape(-1, ROWS)
        pull, t = dual @ X / X.std(axis=0), np.atleast_2d(model.coef_) * X.std(axis=0)
        sizes, used = np.linalg.norm(t, axis=0), model.support_
        assert pull[:, used] == pytest.approx(
            t[:, used] / sizes[used] * SLOPES[name](sizes[used], model.alpha), abs=1e-6
        )
        assert np.linalg.norm(pull[:, ~used], axis=0).max() <= SLOPES[name](0.0, model.alpha) + 1e-6
        assert used.any() and np.abs(dual.sum(axis=1)).max() < 1e-7


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", [*LOSSES, "squared"])
def test_tuning_comparing_and_drawing_work_with_each(loss):
    X, y = several_targets() if loss == "squared" else table(loss, "plain", 0)[:2]
    methods = [method(name, loss, n_alphas=6, min_ratio=0.05) for name in ("RelaxedLasso", "AdaptiveLasso")]
    frame = so.compare(
        X, y, [method("BestSubset", loss, k=3), method("Stepwise", loss, direction="both"), *methods], cv=2, inner_cv=2
    )
    assert frame["status"][0] == "optimal" and np.isfinite(frame["error"]).all() and (frame["gap"] < 0.2).all()
    for scoring in make_loss(loss).scores:
        tuned = so.Tuned(methods[0], cv=3, scoring=scoring).fit(X, y)
        assert tuned.support_[0] and tuned.best_score_ > (0.55 if scoring in ("auc", "concordance") else 0)
    assert plots.plot_model(tuned).patches and plots.plot_coefficients(tuned.path_).lines


@pytest.mark.parametrize(
    ("loss", "y", "per_row", "message"),
    [
        ("poisson", [1, -2, 3, 0], {}, "negative value -2"),
        ("negative_binomial", [0, 0, 0, 0], {}, "Every count"),
        ("gamma", [1, 2, 0, 3], {}, "row 2 has 0"),
        ("gamma", np.ones((4, 2)), {}, "takes one target"),
        ("cox", [1, 2, 3, 4], {}, "two columns"),
        ("cox", [[1, 0], [2, 0], [3, 0], [4, 0]], {}, "no event"),
        ("cox", [[1, 0], [2, 1], [3, 2], [4, 0]], {}, "two values, but has 0.0, 1.0, 2.0"),
        ("cox", [[1, 0], [-2, 1], [3, 1], [4, 0]], {}, "row 1 is negative"),
        ("cox", [[1, 1], [2, 1], [3, 1], [4, 0]], {}, "'x0' can put all events in order"),
        ("cox", [[1, 1], [2, 1], [3, 1], [4, 0]], {"strata": ["a", None, "b", "b"]}, "missing value in row 1"),
        ("poisson", [1, 2, 3, 0], {"strata": [0, 0, 1, 1]}, "Strata are for the cox loss"),
        ("poisson", [1, 2, 3, 0], {"offset": [0, -np.inf, 0, 0]}, "offset has infinity in row 1"),
    ],
)
def test_bad_targets_name_their_cause(loss, y, per_row, message):
    with pytest.raises(so.InputError, match=message):
        so.BestSubset(1, loss=loss).fit([[0, 1, 0], [1, 0, 0], [2, 1, 1], [3, 0, 0]], y, **per_row)


def test_a_class_too_rare_for_the_folds_is_named():
    X, y, _ = table("multinomial", "plain", 0)
    with pytest.raises(so.InputError, match="the class 7 has 1 sample"):
        so.Tuned(so.BestSubsetClassifier(2)).fit(X, np.append(y[1:], 7))


@pytest.mark.parametrize("loss", ["poisson", "cox", "multinomial"])
def test_a_coefficient_that_runs_off_is_warned_of(loss):
    X, y, _ = table(loss, "split off", 0)
    with pytest.warns(UserWarning, match="Partial separation: 'x3' can split off"):
        assert method("BestSubset", loss, k=2, include=[3]).fit(X, y).certificate_.proved


def test_an_exposure_given_for_its_logarithm_is_refused():
    with pytest.raises(so.InputError, match="give its logarithm"):
        so.BestSubset(1, loss="poisson").fit([[0], [1], [2], [3]], [1, 2, 3, 0], offset=[10, 500, 20, 40])


def test_scores_take_an_offset_and_strata():
    X, y = dataset("veteran", "time", "survival")
    strata, target, X = X["celltype"], np.c_[y, X["status"]], X[["karno", "age"]]
    model = so.Tuned(so.BestSubset(loss="cox"), by="aic").fit(X, target, strata=strata)
    codes, risks = pd.factorize(strata)[0], model.predict(X)
    assert model.score(X, target, strata=strata) == pytest.approx(concordance(target * 1.0, risks, np.ones(137), codes))
    offset = np.log(y.to_numpy()) + 3
    assert so.BestSubset(1, loss="poisson").fit(X, y, offset=offset).score(X, y, offset=offset) == pytest.approx(1)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_loss_follows_its_gradient_however_far_out(name, sign):
    loss, response = response_of(name, np.random.default_rng(0))[:2]
    for cell in range(len(response.y)):
        near, far = (
            Evaluation(loss, response, sign * size * (np.arange(len(response.y)) == cell)) for size in (250.0, 2000.0)
        )
        if near.value < 1e6:  # else it grows exponentially
            assert far.value == pytest.approx(near.value - sign * 1750 * near.dual[cell], rel=1e-9)


def test_a_code_for_a_missing_value_is_charged_in_full():
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    y, X = random.poisson(np.exp(1 + x)), np.c_[x, x + 0.25 * random.normal(size=6000)]
    X[0, 0], y[0] = -999, 1
    model = so.BestSubset(1, loss="poisson").fit(X, y)
    assert model.selected_ == ["x1"] and model.certificate_.proved
    assert model.certificate_.objective == pytest.approx(0.672339, rel=1e-6)  # by statsmodels


def test_large_counts_with_a_small_dispersion_match_r():
    model = so.Tuned(so.BestSubset(loss="negative_binomial"), by="bic").fit(*dataset("Seatbelts", "kms", "datasets"))
    assert model.selected_ == ["front", "rear", "VanKilled", "law"] and model.proved_
    assert (model.dispersion_, model.best_score_) == pytest.approx((0.0136171, 3438.0159), rel=1e-5)  # glm.nb
