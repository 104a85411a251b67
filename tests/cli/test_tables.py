"""A table as people save it gives the result of the clean file, or a message that names the cause."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import objective, simulate

from subsetopt.cli.main import main
from subsetopt.data.reader import limits

X, y = simulate(40, 3, 2, 0.3, 8)
TABLE = pd.DataFrame(
    {
        "größe": X[:, 0].round(3),
        "b": X[:, 1].round(2),
        "income": (5000 + 900 * X[:, 2]).round(),
        "kind": np.resize(["None", "é", "w"], 40),
    }
)
TABLE["Price"] = (y + 4 * (TABLE["kind"] == "None")).round(4)
CLEAN, FIT = TABLE.to_csv(index=False), ("--target", "price", "--k", 3, "--json")


def binary(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def with_income(spell, **options):
    return TABLE.assign(income=TABLE["income"].map(spell)).to_csv(index=False, **options)


SAVED = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "semicolons": TABLE.to_csv(index=False, sep=";", decimal=","),
    "german thousands": with_income(lambda v: f"{v:,.0f}".replace(",", "."), sep=";", decimal=","),
    "currency": with_income(lambda v: f"${v:,.0f}"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "title": "Price, by size\nexported today,,,,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n", 3) + "\n\n",
    "padded": CLEAN.replace(",", " ,  "),
    "footer": CLEAN + "Total,1,2,,4\nSource: a survey\n",
    "pandas index": TABLE.to_csv(),
    "r labels": TABLE.set_axis([f"row {i}" for i in range(40)]).to_csv(index_label=False, quoting=2),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "workbook": binary(lambda file: TABLE.to_excel(file, startrow=2, startcol=1, index=False)),
    "parquet": binary(TABLE.to_parquet),
}


@pytest.mark.parametrize("form", [*SAVED, "standard input"])
def test_same_result_as_the_clean_file(form, run, monkeypatch):
    content = SAVED.get(form, CLEAN)
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    result = run("fit", "table" if form in SAVED else "-", *FIT)
    dummies = pd.get_dummies(TABLE[["größe", "income", "kind"]], dtype=float).to_numpy()
    assert result["selected"] == ["größe", "income", "kind"] and result["rows_used"] == 40
    assert result["objective"] == pytest.approx(objective(dummies, TABLE["Price"], range(5)))
    assert result["coefficients"]["income"] == pytest.approx(np.linalg.lstsq(dummies, TABLE["Price"])[0][1])


def with_cell(column, row, value):
    table = TABLE.astype({column: object})
    table.loc[row - 2, column] = value
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_cell("b", 7, "unknown"), ["'b'", "row 7", "'unknown'", "--exclude"]),
        (with_cell("Price", 9, "sold"), ["'Price'", "row 9", "'sold'"]),
        (with_cell("b", 5, "inf"), ["'b'", "infinity in row 5"]),
        (with_cell("b", 5, "1,5"), ["'b'", "row 5", "--decimal"]),
        (with_cell("kind", 4, "W"), ["'kind'", "differ only in case"]),
        (CLEAN.replace(",b,", ",income,"), ["duplicate name 'income'", "columns 2 and 3"]),
        (
            TABLE.assign(who=[f"P{i}" for i in range(40)]).to_csv(index=False),
            ["'who'", "identifier", "row 2", "--exclude"],
        ),
        (TABLE.assign(day=pd.date_range("2020", periods=40)).to_csv(index=False), ["'day'", "dates", "row 2"]),
        (TABLE.assign(empty="").to_csv(index=False), ["0 complete rows", "'empty' 40"]),
        (CLEAN + "1,2,3\n", ["Row 42 has 3 cells"]),
        (CLEAN.replace("None", '"None', 1), ["Row 2", "quote"]),
        (CLEAN.replace("Price", "Prize"), ["'price'", "'Prize'"]),
        ("a\tprice\n1,234\t1\n2,345\t2\n", ["'a'", "thousands", "--decimal"]),
        ("", ["empty"]),
        ("a,price\n", ["no rows"]),
    ],
)
def test_a_doubtful_file_gets_a_message(content, words, run):
    Path("table.csv").write_text(content, encoding="utf-8")
    message = run("fit", "table.csv", *FIT, fails=True)
    assert all(word in message for word in words), message


def test_missing_values_are_counted_unless_their_column_is_excluded(run):
    Path("table.csv").write_text(with_cell("b", 7, "NA"), encoding="utf-8")
    assert run("fit", "table.csv", *FIT)["rows_dropped"] == 1
    assert "1 left out for missing values" in run("fit", "table.csv", *FIT[:-1])
    assert run("fit", "table.csv", *FIT, "--exclude", "B")["rows_used"] == 40


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
@pytest.mark.parametrize("form", ["clean", "workbook", "parquet"])
def test_a_table_past_the_limit_is_refused(limit, form, run, monkeypatch):
    monkeypatch.setattr(limits, limit, 100)
    Path("table").write_bytes(SAVED[form].encode() if form == "clean" else SAVED[form])
    assert "past the limit" in run("fit", "table", *FIT, "--loss", "absolute", fails=True)


@pytest.mark.parametrize(
    ("name", "values", "noticed"),
    [
        ("case", [*range(1, 20), *range(25, 46)], True),
        ("PatientID", np.arange(40) ** 2 + 1000, True),
        ("subject_id", np.arange(40) // 4, True),
        ("lipid", np.arange(40) ** 2, False),
        ("rooms", np.arange(40) % 7, False),
    ],
)
def test_a_counter_gets_a_notice(name, values, noticed, tmp_path, capsys):
    TABLE.assign(**{name: values}).to_csv(tmp_path / "table.csv", index=False)
    assert main(["fit", str(tmp_path / "table.csv"), *map(str, FIT)]) == 0
    assert (f"{name!r} looks like a counter" in capsys.readouterr().err) == noticed


@pytest.mark.parametrize("name", ["rownames", "row.names"])
def test_row_labels_can_be_named(name, run):
    TABLE.to_csv("table.csv", index_label=name)
    every = ("fit", "table.csv", "--target", "price", "--k", 5, "--json")
    assert run(*every)["selected"] == run(*every, "--exclude", name)["selected"] == ["größe", "b", "income", "kind"]
    assert run(*every, "--include", name)["selected"][0] == name


def test_no_header(run):
    TABLE.to_csv("table.data", index=False, header=False, sep=" ")
    assert "--no-header" in run("fit", "table.data", "--target", "V5", "--k", 3, fails=True)
    fit = run("fit", "table.data", "--no-header", "--target", "V5", "--k", 3, "--save", "model.json", "--json")
    assert fit["selected"] == ["V1", "V3", "V4"] and fit["rows_used"] == 40
    predicted = run("predict", "model.json", "table.data", "--no-header", "--json")["prediction"]
    assert ((TABLE["Price"] - predicted) ** 2).sum() == pytest.approx(fit["rss"])


def test_skipped_rows_from_fit_to_proof_and_prediction(run):
    Path("survey.csv").write_text(
        CLEAN.replace("\n", "\nHow big?,b?,Income?,Kind?,Price?\nQ1,Q2,Q3,Q4,Q5\n", 1), "utf-8"
    )
    assert "--skip-rows 2,3" in run("fit", "survey.csv", *FIT, fails=True)
    fit = run("fit", "survey.csv", *FIT, "--skip-rows", "2-3", "--save", "model.json", "--proof", "proof.zip")
    assert run("verify", "proof.zip", "survey.csv", "--json")["verified"]
    predicted = run("predict", "model.json", "survey.csv", "--skip-rows", "2,3", "--json")["prediction"]
    assert predicted[:2] == [None, None]
    assert ((TABLE["Price"] - predicted[2:]) ** 2).sum() == pytest.approx(fit["rss"])
    for rows in ("0", "3-2", "two", "1.5", "1-999999999"):
        assert "--skip-rows takes" in run("fit", "survey.csv", *FIT, "--skip-rows", rows, fails=True)


@pytest.mark.parametrize("outcome", [("--target", "time,died"), ("--formula", "Surv(time, died) ~ b")])
def test_a_labelled_event_is_an_event(outcome, run):
    frame = pd.DataFrame({"b": TABLE["b"], "time": TABLE["income"], "died": np.resize([1, 1, 0], 40)})
    frame.to_csv("table.csv", index=False)
    frame.to_stata("table.dta", write_index=False, value_labels={"died": {0: "Survived", 1: "Died"}})
    fits = [run("fit", file, *outcome, "--loss", "cox", "--k", 1, "--json") for file in ("table.csv", "table.dta")]
    assert fits[1]["coefficients"] == pytest.approx(fits[0]["coefficients"])


def test_new_rows_are_codes_or_labels_as_the_model_had_them(run):
    """The ends of a scale have labels, and the new rows hold nothing else."""
    labels = {"x": {1: "never", 5: "always"}}
    frame = pd.DataFrame({"x": [1, 2, 3, 5, 1, 2, 3, 5], "y": [2, 4, 6, 10, 2, 4, 6, 10]})
    frame.to_stata("train.dta", write_index=False, value_labels=labels)
    frame.iloc[[0, 3]].to_stata("new.dta", write_index=False, value_labels=labels)
    for options in ((), ("--factor", "x")):
        run("fit", "train.dta", "--target", "y", "--k", 1, *options, "--save", "model.json")
        assert run("predict", "model.json", "new.dta", "--json")["prediction"] == pytest.approx([2, 10])
    tuned = run("tune", "train.dta", "--target", "y", "--validation", "new.dta", "--json")
    assert tuned["table"][1]["score"] == pytest.approx(0)


def test_a_model_with_respelled_codes_still_knows_them(run):
    """Release 0.2.0 saved the codes 008 and 250.10 as 8 and 250.1."""
    pd.DataFrame({"code": ["8", "250.1", "V45"] * 2, "y": [1, 5, 3] * 2}).to_csv("train.csv", index=False)
    run("fit", "train.csv", "--target", "y", "--k", 1, "--factor", "code", "--save", "model.json")
    Path("new.csv").write_text("code\n008\n250.10\nV45\n")
    assert run("predict", "model.json", "new.csv", "--json")["prediction"] == pytest.approx([1, 5, 3])
