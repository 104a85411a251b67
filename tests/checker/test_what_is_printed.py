"""Whatever `verify` prints or returns is what it checked, and a true proof survives its table's way through a file."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from oracle import ROOT

import subsetopt as so
from subsetopt.cli.main import main
from subsetopt.constraints import AtMost

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(60, 4)).round(3), columns=list("abcd"))
TABLE["dose"] = RANDOM.choice([0.5, 1, 2, 10], 60)
TABLE["f"] = list("wwwvvvuuuxwwwvvvuuuy" * 3)
TABLE["flag"] = RANDOM.random(60) < 0.5
TABLE["w"] = 1 + np.arange(60) % 4 / 2
TABLE["y"] = (TABLE["a"] + TABLE["b"] * TABLE["flag"] + (TABLE["dose"] == 2) + RANDOM.normal(size=60)).round(3)
WITH_FACTORS = TABLE.astype({"dose": "category", "f": pd.CategoricalDtype(list("wxvyu"))})


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command beside t.csv, which has 1 for 1.0. Returns its status, and its output or else its error."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False, float_format="%g")

    def call(command, *more):
        status = main([*command.split(), *more])
        printed = capsys.readouterr()
        return status, printed.err if status else printed.out

    return call


def edit(changes, member="claim.json"):
    with zipfile.ZipFile("p") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = json.dumps(json.loads(members[member]) | changes)
    with zipfile.ZipFile("p", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


PLAIN = "fit t.csv --target y --k 2 --weights w --offset d --include a --group b,c --proof p"
TERMS = "fit t.csv --formula y~a*f+b+c-1 --k 2 --proof p"


@pytest.mark.parametrize(
    ("command", "member", "changes", "reason"),
    [
        (PLAIN, "claim.json", {"target": "c"}, "as the target"),
        (PLAIN, "claim.json", {"weights": "dose"}, "as the weights"),
        (PLAIN, "claim.json", {"weights": None}, "as the weights"),
        (PLAIN, "claim.json", {"offset": "c"}, "as the offset"),
        (PLAIN, "claim.json", {"offset": None}, "as the offset"),
        (PLAIN, "claim.json", {"features": ["b", "a", "c", "dose", "f", "flag"]}, "not verified"),
        (PLAIN, "claim.json", {"rows": 600}, "600 rows"),
        (PLAIN, "claim.json", {"intercept": False}, "other data"),
        (PLAIN, "claim.json", {"ridge": 0.1}, "does not have the score"),
        (PLAIN, "claim.json", {"criterion": "bic"}, "does not have the score"),
        (PLAIN, "claim.json", {"min_level_rows": 4}, "other data"),
        (PLAIN, "table.json", {"target": ["c"]}, "as the target"),
        (PLAIN, "table.json", {"include": ["a", "dose"]}, "--include 'dose'"),
        (PLAIN, "table.json", {"group": ["b,dose"]}, "--group 'b', 'dose'"),
        (PLAIN, "table.json", {"min_level_rows": 9}, "--min-level-rows"),
        (PLAIN, "table.json", {"factor": ["dose"]}, "other data"),
        (PLAIN, "table.json", {"degree": 3}, "malformed"),
        (PLAIN, "table.json", {"missing": "none"}, "malformed"),
        (PLAIN, "table.json", {"random_slopes": ["a"]}, "--random-slopes"),
        (TERMS, "claim.json", {"formula": "y ~ a * f + b + c + d - 1"}, "Its formula is"),
        (TERMS, "claim.json", {"formula": None, "levels": {}}, "Its formula is"),
        (TERMS, "claim.json", {"intercept": True}, "its formula has none"),
        (TERMS, "claim.json", {"min_level_rows": 9}, "min_level_rows"),
        (TERMS, "claim.json", {"weights": "w"}, "made with weights"),
        (TERMS, "table.json", {"exclude": ["a:f"]}, "--exclude 'a:f'"),
    ],
)
def test_an_edit_to_a_proof_from_the_command_line_is_refused(command, member, changes, reason, run):
    run(command)
    assert run("verify p t.csv")[0] == 0
    edit(changes, member)
    status, error = run("verify p t.csv")
    assert status == 2 and reason in error


def test_names_are_those_of_the_columns_that_were_read(run):
    run(PLAIN)
    TABLE.rename(columns={"y": "price", "w": "size"}).to_csv("other.csv", index=False)
    settings = json.loads(run("verify p other.csv --target price --weights size --json")[1])["settings"]
    assert settings[0].startswith("target 'price'") and settings[-3:-1] == ["offset 'd'", "weights 'size'"]

    run(TERMS)
    edit({"target": "c"})
    assert "target 'y'" in run("verify p t.csv")[1]


def test_in_python_a_name_is_shown_only_if_the_data_bear_it_out(run):
    X = TABLE[["a", "b"]]
    y, weights, offset = (TABLE[name].to_numpy() for name in "ywd")
    so.BestSubset(1, proof="p").fit(X, TABLE["y"], TABLE["w"], offset=TABLE["d"])
    wider = TABLE[list("abcdwy")]
    true = ("target 'y', 2 features, 60 rows", "columns that are not offered: 'c'", "offset 'd'", "weights 'w'")
    assert so.verify("p", wider, y, weights, offset=offset).settings == true

    edit({"target": "c", "weights": "c", "offset": None})
    assert so.verify("p", wider, TABLE["y"], TABLE["w"], offset=TABLE["d"]).settings == true
    checked = so.verify("p", X.to_numpy(), y, weights, offset=offset)
    assert checked.settings == ("target as given, 2 features, 60 rows", "offset as given", "weights as given")
    assert checked.features == ("x0",)


@pytest.mark.parametrize(("kind", "n"), [("counts", 80), ("relative", 40)])
def test_the_kind_of_weights_and_n_are_shown_and_checked(kind, n, run):
    X, weights = TABLE[["a", "b"]], np.tile([0, 1, 3], 20)
    so.Tuned(so.BestSubset(weight_kind=kind, proof="p"), by="bic").fit(X, TABLE["y"], weights)
    line = f"weights as given, taken as {kind}, so n is {n}; 20 rows have no weight and are left out"
    assert line in so.verify("p", X, TABLE["y"], weights).settings
    edit({"weights_are_counts": kind != "counts"})
    with pytest.raises(so.ProofError, match="does not have the score"):
        so.verify("p", X, TABLE["y"], weights)


def test_weights_of_0_and_1_are_shown(run):
    X, weights = TABLE[["a", "b"]], TABLE["flag"] * 1
    so.BestSubset(1, proof="p").fit(X, TABLE["y"], weights)
    assert f"{(weights == 0).sum()} rows have no weight" in str(so.verify("p", X, TABLE["y"], weights))


def test_no_setting_is_rounded(run):
    X = TABLE[["a", "b", "c"]]
    so.BestSubset(2, 0.10000001, constraints=[AtMost(1, ["a", "b"])], proof="p").fit(X, TABLE["y"])
    edit({"rules": [[[0, 1], [1, 1], 1.9999999]]})
    assert so.verify("p", X, TABLE["y"]).settings[1:] == ("ridge 0.10000001", "rules: +1 'a' +1 'b' <= 1.9999999")


@pytest.mark.parametrize("formula", [None, "y ~ a + dose + f"])
def test_numbers_that_are_taken_as_a_factor_are_named(formula, run):
    X = WITH_FACTORS if formula else WITH_FACTORS[["a", "dose", "f"]]
    so.BestSubset(2, 0.1, formula=formula, proof="p").fit(X, TABLE["y"])
    lines = run("verify p t.csv")[1].splitlines()
    assert "numbers that are taken as factors: 'dose' (4 levels, reference '0.5')" in lines
    assert "factors: 'f' (5 levels, reference 'w')" in lines
    with pytest.raises(so.ProofError, match="other data"):
        so.verify("p", TABLE, TABLE["y"])


@pytest.mark.parametrize(
    "options",
    [
        {"min_level_rows": 4},
        {"exclude": ["dose", "f"]},
        {"fit_intercept": False},
        {"formula": "y ~ . - c"},
        {"formula": "y ~ b * flag + relevel(f, 'u') + factor(dose)", "min_level_rows": 4},
        {"formula": "y ~ a + b + dose + flag", "exclude": ["dose"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("file", ["t.csv", "labelled.csv", "t.parquet"])
def test_a_true_proof_from_python_is_verified_from_a_file(options, file, run):
    TABLE.to_csv("labelled.csv")
    TABLE.to_parquet("t.parquet")
    X = WITH_FACTORS if "formula" in options else WITH_FACTORS.drop(columns="y")
    model = so.BestSubset(3, 0.1, proof="p", **options).fit(X, TABLE["y"])
    status, out = run(f"verify p {file} --json")
    assert status == 0, out
    assert json.loads(out)["optimal"] and json.loads(out)["features"] == model.selected_


def test_a_table_without_names_may_have_a_factor(run):
    X = WITH_FACTORS.drop(columns="y")
    model = so.BestSubset(3, proof="p").fit(X.set_axis(range(X.shape[1]), axis=1), TABLE["y"])
    assert json.loads(run("verify p t.csv --json")[1])["features"] == list(X.columns[model.support_])


def test_a_claim_may_spell_a_level_another_way_but_cannot_merge_two(run):
    X = pd.DataFrame({"code": pd.Categorical(["8", "8", "9"] * 20)})
    so.BestSubset(1, proof="p").fit(X, TABLE["y"])
    assert so.verify("p", pd.DataFrame({"code": pd.Categorical([8.0, 8.0, 9.0] * 20)}), TABLE["y"]).optimal
    with pytest.raises(so.ProofError, match="other data"):
        so.verify("p", pd.DataFrame({"code": pd.Categorical(["008", "8", "9"] * 20)}), TABLE["y"])


@pytest.mark.parametrize("option", ["--factor a", "--include b", "--exclude a", "--missing impute", "--formula y~a"])
def test_an_option_that_would_be_ignored_is_refused(option, run):
    so.BestSubset(1, proof="p").fit(TABLE[["a", "b"]], TABLE["y"])
    status, error = run(f"verify p t.csv {option}")
    assert status == 2 and option.split()[0] in error


def test_a_stored_proof_of_a_formula_is_verified(run):
    stored = ROOT / "tests" / "stored"
    pd.DataFrame(json.loads((stored / "model_matrix.json").read_text())["table"]).to_csv("r.csv", index=False)
    status, out = run("verify", str(stored / "proof-1-formula.zip"), "r.csv")
    assert status == 0 and out.startswith("verified optimal") and "weights 'arm'" in out
