"""The checker accepts the search's proofs, and nothing that is false."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import oracle
import pandas as pd
import pytest
from oracle import awkward, exact_objectives, simulate
from priced_oracle import CRITERIA, KINDS, enumerated, stopped_after, tuned

import subsetopt as so
from subsetopt import constraints
from subsetopt.checker.format import CLAIM, RECORDS, Step, packed, read_records
from subsetopt.search import choice, launcher, proof_log
from subsetopt.search.node_solvers import compiled
from subsetopt.search.semidefinite.limits import Counts

pytestmark = pytest.mark.filterwarnings("ignore::subsetopt.GapWarning")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.proof"


def check(model, file, *data, **rest):
    """The file must prove just what the certificate says."""
    checked, proof = so.verify(file, *data, **rest), getattr(model, "criterion_certificate_", model.certificate_)
    assert checked.optimal or not proof.proved
    assert checked.bound == pytest.approx(getattr(proof, "bound", None) or proof.lower_bound) or np.isinf(checked.bound)
    return checked


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_awkward_tables(kind, file, monkeypatch):
    for seed, ridge in enumerate([0.0, 0.0, 0.05, 0.0]):
        (X, y), options = awkward(kind, seed, p=10), {"fit_intercept": seed != 3, "standardize": seed != 2}
        weights = np.arange(len(y)) % 4 / 2 if seed == 1 and kind != "wide" else None
        model = so.BestSubset(2 + seed, ridge, proof=file, start="none", include=[0] * (seed == 2), **options)
        assert check(model.fit(X, y, weights), file, X, y, weights).features == tuple(model.selected_)
        monkeypatch.setattr(launcher, "BUDGET", [1.0, 3e8][seed % 2])


@pytest.mark.parametrize("kind", KINDS)
def test_criteria_with_factors_and_dependent_columns(kind, file, monkeypatch):
    for seed, by in enumerate(("ebic", "gic") if kind == "wide" else CRITERIA):
        monkeypatch.setattr(launcher, "BUDGET", [1.0, 3e8][seed % 2])
        X, y, _, weights, _ = enumerated(kind, seed % 3)
        checked = check(tuned(by, kind, seed % 3, proof=file), file, X, y, weights)
        assert checked.optimal and checked.measure == by and not checked.rounded


@pytest.mark.parametrize(
    "rules",
    [
        [constraints.AtMost(1, [0, 1, 3]), constraints.Requires(2, [4, 5])],
        [constraints.Exactly(3, [0, 1, 2, 7]), constraints.MaxCorrelation(0.9)],
        [constraints.Budget({0: 0.1, 1: 0.2, 2: 0.25, 5: 0.3}, 0.3), constraints.Requires(6, [7, 8, 9])],
    ],
)
@pytest.mark.parametrize("kind", ["exact", "mixed"])
def test_constraints_on_the_selection(kind, rules, file):
    X, y, options, weights, _ = enumerated(kind, 0)
    assert check(tuned("aic", kind, 0, proof=file, constraints=rules), file, X, y, weights).optimal
    assert check(so.BestSubset(5, proof=file, constraints=rules, **options).fit(X, y), file, X, y).optimal


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_tables_too_wide_for_a_gram_matrix(ridge, file, monkeypatch):
    monkeypatch.setattr(compiled, "fits_dense", lambda space, free, strict: len(free) < 22)
    monkeypatch.setattr("subsetopt.checker.columns.MOST_IN_FULL", 10)
    X, y = simulate(20, 30, 4, 0.5, 2)
    assert check(so.BestSubset(3, ridge, proof=file, start="none").fit(X, y), file, X, y).optimal
    stopped = so.BestSubset(6, ridge, proof=file, time_limit=0).fit(X, y)
    assert (check(stopped, file, X, y).bound > 0) == (ridge > 0)


def test_a_stopped_search_proves_its_gap_and_a_checkpoint_goes_on_with_the_proof(file, monkeypatch):
    X, y = simulate(60, 22, 8, 0.7, 0.3)
    search, bounds = so.BestSubset(7, proof=file, checkpoint=file.with_name("state")), []
    while not bounds or not search.certificate_.proved:
        bounds.append(check(stopped_after(2, monkeypatch, lambda: search.fit(X, y)), file, X, y).bound)
    assert len(set(bounds)) > 3 and bounds == sorted(bounds)
    file.with_name("state.steps").unlink()
    with pytest.raises(so.InputError, match="missing or cut short"):
        search.fit(X, y)


def test_past_the_size_limit_the_file_proves_the_bound_so_far(file, monkeypatch):
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    monkeypatch.setattr(proof_log, "MOST_BYTES", proof_log.ROOM_FOR_THE_ROOT + 2000)
    X, y = simulate(60, 18, 8, 0.7, 1)
    with pytest.warns(UserWarning, match="reached its limit"):
        model = so.BestSubset(7, proof=file).fit(X, y)
    assert model.certificate_.proved and 0 < so.verify(file, X, y).bound < 0.999 * model.certificate_.objective
    monkeypatch.setattr("subsetopt.checker.claim.MOST_BYTES", 100)
    with pytest.raises(so.ProofError, match="past the limit"):
        so.verify(file, X, y)


def test_a_dependency_that_is_only_rounding_is_named(file):
    X, y = simulate(40, 6, 6, 0.3, 5)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(total=X[:, 0] + X[:, 1], twice=2 * X[:, 2])
    so.BestSubset(6, proof=file).fit(frame, pd.Series(y, name="yield"))
    checked = so.verify(file, frame.iloc[:, ::-1], pd.Series(y, name="yield"))
    assert {"a", "b", "total"} in map(set, checked.rounded) and "only up to rounding" in str(checked)
    assert not any("twice" in names for names in checked.rounded) and "target 'yield'" in str(checked)


def rewrite(file, claim=(), records=lambda records: records):
    with zipfile.ZipFile(file) as archive:
        old, kept = json.loads(archive.read(CLAIM)), list(read_records(archive))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(CLAIM, json.dumps(old | dict(claim)))
        archive.writestr(RECORDS, b"".join(map(packed, records(kept))))


@pytest.fixture
def proved(file, monkeypatch):
    monkeypatch.setattr(launcher, "BUDGET", 1.0)
    X, y = simulate(50, 16, 8, 0.7, 0.2)
    return X, y, so.BestSubset(6, proof=file).fit(X, y)


def without_the_first_leaf(records):
    codes = records[1].codes
    place = np.flatnonzero((codes[1:] == Step.CLOSE) & (codes[:-1] > 0))[-1] + 1
    return [records[0], records[1]._replace(codes=np.delete(codes, place)), *records[2:]]


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        (without_the_first_leaf, "not verified"),
        (lambda records: records[:2], "do not cover every subset"),
        (lambda records: [records[0], *records[2:]], "no record before it has left"),
        (lambda records: [records[0]._replace(codes=np.array([Step.CLOSE]))], "closes a node without cause"),
        (lambda records: [records[0]._replace(codes=np.array([Step.BRANCH, 0, Step.DEFER]))], "neither closed nor"),
        (lambda records: [records[0]._replace(codes=np.array([Step.BRANCH, -1]))], "that there is not"),
    ],
)
def test_a_tree_with_a_part_removed_is_rejected(records, reason, proved, file):
    rewrite(file, records=records)
    with pytest.raises(so.ProofError, match=reason):
        so.verify(file, *proved[:2])


def test_a_raised_bound_or_a_changed_claim_is_rejected(proved, file):
    X, y, model = proved
    best, original = model.certificate_.objective, file.read_bytes()
    second = so.BestSubset(6, n_best=2).fit(X, y).runners_up_[0]
    passed_off = dict.fromkeys(["score", "bound"], second.certificate_.objective)
    for claim, reason in [
        ({"bound": best * (1 + 1e-8)}, "better than its own model"),
        ({"bound": best * 1.00001, "score": best * 1.00001}, "does not have the score"),
        ({"bound": best * 0.99, "score": best * 0.99}, "does not have the score"),
        (passed_off | {"model": second.get_support(True).tolist()}, "bound is false|without cause"),
        ({"largest": 7}, "not verified"),
        ({"largest": 5}, "not among the subsets"),
        ({"version": 3}, "format version 3"),
        ({"ridge": -1}, "malformed"),
        ({"groups": None}, "malformed"),
        ({"blank": [-2]}, "malformed"),
        ({"intercept": 4}, "malformed"),
        ({"rules": [[[0, 1], [1e308, -1e308], 0]]}, "malformed"),
        ({"formula": "~ log("}, "other data"),
    ]:
        file.write_bytes(original)
        rewrite(file, claim)
        with pytest.raises(so.ProofError, match=reason):
            so.verify(file, X, y)


def test_other_data_and_a_damaged_file_are_rejected(proved, file):
    X, y, model = proved
    changed, unused = X.copy(), np.flatnonzero(~model.support_)[0]
    changed[7, unused] += 1e-8
    for data, reason in [((changed, y), f"column 'x{unused}'"), ((X, y[::-1]), "target"), ((X[1:], y[1:]), "50 rows")]:
        with pytest.raises(so.ProofError, match=reason):
            so.verify(file, *data)
    whole = file.read_bytes()
    for content in (whole[:-100], b"", whole[:-300] + bytes([whole[-300] ^ 1]) + whole[-299:]):
        file.write_bytes(content)
        with pytest.raises(so.ProofError, match="not verified"):
            so.verify(file, X, y)


@pytest.mark.parametrize("ridge", [0.0, 0.2])
def test_a_solver_with_an_unsound_prune_is_caught(ridge, file, monkeypatch):
    """It takes every subset's value for 5% higher than it is."""
    prices, wrong = launcher.Launcher._prices, 0

    def greedy(self, *arguments):
        by_size, by_rank = prices(self, *arguments)
        by_size["factor"] *= 1.05
        return by_size, by_rank

    monkeypatch.setattr(launcher.Launcher, "_prices", greedy)
    for seed in range(8):
        X, y = simulate(25, 9, 6, 0.7, 0.3, seed)
        model = so.BestSubset(4, ridge, proof=file, start=[0, 1, 2, 3]).fit(X, y)
        if model.certificate_.lower_bound > min(exact_objectives(X, y, 4, ridge=ridge).values()) * (1 + 2e-6):
            wrong += 1
            with pytest.raises(so.ProofError):
                so.verify(file, X, y)
    assert wrong >= 2


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, file: so.BestSubsetClassifier(2, proof=file).fit(X, y > 0),
        lambda X, y, file: so.BestSubset(2, solver="big_m", proof=file).fit(X, y),
        lambda X, y, file: so.BestSubset(2, constraints=[constraints.Sign([0])], proof=file).fit(X, y),
        lambda X, y, file: so.BestSubset(2, proof=file).fit(X, np.c_[y, -y]),
        lambda X, y, file: so.BestSubset(2, proof=file).path(X, y),
        lambda X, y, file: so.Tuned(so.BestSubset(proof=file)).fit(X, y),
    ],
)
def test_other_routes_refuse_the_option(call, file):
    with pytest.raises(so.InputError, match="proof"):
        call(*simulate(30, 4, 2, 0.5, 1), file)
    assert not list(file.parent.iterdir())


def test_the_checker_loads_no_solver_and_no_numba(proved, file):
    np.save(file.with_name("data.npy"), np.column_stack(proved[:2]))
    program = (
        "import sys, numpy, subsetopt; data = numpy.load(sys.argv[2]);"
        "assert subsetopt.verify(sys.argv[1], data[:, :-1], data[:, -1]).optimal; print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, file, file.with_name("data.npy")], capture_output=True, check=True
    )
    loaded = done.stdout.decode().split()
    assert "numba" not in loaded
    parts = {name.split(".")[1] for name in loaded if name.startswith("subsetopt.")}
    assert parts <= {"checker", "data", "errors", "losses", "numerics"}


def test_a_formula_with_hierarchy_pooled_levels_an_offset_and_weights(file):
    X, y = simulate(60, 4, 3, 0.3, 2)
    table = pd.DataFrame(X, columns=list("abcd")).assign(f=list("uuuuvvvvwx" * 6), price=np.exp(y))
    formula, weights = "log(price) ~ a * f + ns(b, 3) + c + offset(d)", 0.5 + np.arange(60) % 3
    search = so.BestSubset(formula=formula, constraints=[constraints.Hierarchy()], min_level_rows=7, proof=file)
    model = so.Tuned(search, by="aicc").fit(table, sample_weight=weights)
    assert "target 'log(price)'" in str(check(model, file, table, None, weights))
    with pytest.raises(so.ProofError, match="made with weights"):
        so.verify(file, table)


def test_a_stored_proof_of_format_1_is_verified():
    table = pd.read_csv(oracle.ROOT / "examples" / "diabetes.csv")
    X = so.QuadraticTerms().fit_transform(table.drop(columns="progression"))
    checked = so.verify(oracle.ROOT / "tests" / "stored" / "proof-1.zip", X, table["progression"])
    assert checked.optimal and checked.score == pytest.approx(
        oracle.objective(X[list(checked.features)], table["progression"], range(6), 0.01)
    )


def test_a_model_with_a_rounded_dependency_is_no_exact_fit(file):
    X, y = simulate(40, 5, 5, 0.3, 5)
    X[:, 2] = X[:, 0] + X[:, 1]
    so.BestSubset(3, proof=file).fit(X, y)
    rewrite(file, {"model": [0, 1, 2], "score": oracle.objective(X, y, [0, 1]), "bound": 0})
    checked = so.verify(file, X, y)
    assert not checked.optimal and not checked.exact_fit
    rewrite(file, {"score": 0})
    with pytest.raises(so.ProofError, match="does not have the score"):
        so.verify(file, X, y)


def test_what_is_printed_comes_from_the_table_and_shows_every_setting(file):
    X, y = simulate(40, 4, 2, 0.3, 5)
    table = pd.DataFrame(X, columns=list("abcd"))
    rules = [constraints.AtMost(1, ["a", "b"])]
    model = so.BestSubset(2, 0.5, constraints=rules, fit_intercept=False, proof=file).fit(table[list("abc")], y)
    assert so.verify(file, table, y).settings[1:] == (
        "columns that are not offered: 'd'",
        "ridge 0.5",
        "no intercept",
        "rules: +1 'a' +1 'b' <= 1",
    )
    rewrite(file, {"named": False, "features": list("xyz")})
    assert so.verify(file, table[list("abc")], y).features == tuple(model.selected_)


def test_an_exact_fit_is_not_the_best_by_a_criterion_for_that_alone(file):
    X = simulate(20, 4, 2, 0.3, 5)[0]
    so.Tuned(so.BestSubset(proof=file), by="bic").fit(X, X[:, 0])
    rewrite(file, {"model": [0, 1, 2, 3], "score": -1e6})
    checked = so.verify(file, X, X[:, 0])
    assert checked.exact_fit and not checked.optimal
    assert np.isnan(checked.score) and "bic undefined" in str(checked)


def test_an_exact_fit_has_no_negative_objective(file):
    X = simulate(20, 4, 2, 0.3, 5)[0]
    so.BestSubset(1, proof=file).fit(X, X[:, 0])
    assert so.verify(file, X, X[:, 0]).optimal
    rewrite(file, {"score": -5, "bound": -5})
    with pytest.raises(so.ProofError, match="malformed"):
        so.verify(file, X, X[:, 0])


def test_a_stored_proof_of_format_2_is_verified():
    table = pd.read_csv(oracle.ROOT / "examples" / "diabetes.csv")
    X, y = table.drop(columns="progression"), table["progression"]
    checked = so.verify(oracle.ROOT / "tests" / "stored" / "proof-2.zip", X, y)
    assert checked.optimal and checked.score == pytest.approx(so.Tuned(so.BestSubset(), by="bic").fit(X, y).best_score_)


@pytest.mark.parametrize("by", ["aic", "bic"])
def test_an_unsound_semidefinite_bound_is_caught(by, file, monkeypatch):
    """It takes every limit for 5% lower than it is."""
    limits, wrong = Counts.limits, 0
    for seed in range(8):
        X, y = simulate(50, 14, 6, 0.8, 0.5, seed=seed)
        best = so.Tuned(so.BestSubset(), by=by).fit(X, y).best_score_
        with monkeypatch.context() as patch:
            patch.setattr(choice, "ALWAYS", True)
            patch.setattr(Counts, "limits", lambda *arguments: 0.95 * limits(*arguments))
            patch.setattr("subsetopt.exact.by_criterion.ROW_EFFORT", 0.0)
            model = so.Tuned(so.BestSubset(proof=file, start="none", solver_heuristics=False), by=by).fit(X, y)
        if model.best_score_ > best + 1e-3:
            wrong += 1
            with pytest.raises(so.ProofError):
                so.verify(file, X, y)
    assert wrong


@pytest.mark.parametrize("factor", [0.0, -1.0, 3.0, 1e60])
def test_other_numbers_in_a_semidefinite_step_prove_nothing(factor, file, monkeypatch):
    monkeypatch.setattr(choice, "ALWAYS", True)
    X, y = simulate(50, 18, 6, 0.8, 0.5)
    assert check(so.Tuned(so.BestSubset(proof=file), by="aic").fit(X, y), file, X, y).optimal
    rewrite(file, records=lambda records: [record._replace(numbers=factor * record.numbers) for record in records])
    with pytest.raises(so.ProofError, match=r"without cause|do not cover"):
        so.verify(file, X, y)


@pytest.mark.parametrize("tau", [1.0, 1e-99, 5e-324])
def test_a_tiny_tau_rules_out_no_rank(tau, file):
    """The best model has a copy of its included column, which adds no rank. The false claim leaves that out."""
    x, z, y = np.random.default_rng(0).standard_normal((3, 60))
    X, options = np.c_[x, 2 * x, z], {"include": [0], "constraints": [constraints.AtLeast(1, [1, 2])]}
    worse = so.Tuned(so.BestSubset(exclude=[1], **options), by="bic").fit(X, y).best_score_
    assert so.Tuned(so.BestSubset(proof=file, **options), by="bic").fit(X, y).best_score_ < worse - 1
    codes = np.array([Step.SEMIDEFINITE, 1, 0, 0, Step.BRANCH, 1, Step.CLOSE, Step.CLOSE])
    claim = {"model": [0, 2], "score": worse, "bound": worse}
    rewrite(file, claim, lambda records: [records[0]._replace(codes=codes, numbers=np.array([tau]))])
    with pytest.raises(so.ProofError, match="bound is false"):
        so.verify(file, X, y)
