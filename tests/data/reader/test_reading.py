"""`read_table` gives the right values, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import tempfile
import tracemalloc
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata

from subsetopt import InputError, read_table
from subsetopt.data.reader import delimited, limits

TABLE = pd.DataFrame({"x": [1.125, 2.375, 3.625, 4.875, 5.125, 7.375, 8.625, 9.875], "z": [3, 1, 4, 1, 5, 9, 2, 6]})
TABLE["y"] = 2 * TABLE["x"]
CSV, VALUES = TABLE.to_csv(index=False), TABLE.to_dict("list")


@pytest.fixture
def read(tmp_path):
    """Read this content from a file whose name says nothing."""

    def call(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", **options)

    return call


def written(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def through_a_file(write):
    """Return what a writer that needs a path writes of TABLE."""
    with tempfile.TemporaryDirectory() as folder:
        write(TABLE, path := f"{folder}/table")
        return Path(path).read_bytes()


def ods(rows):
    def cell(value):
        kind = f'"string"><text:p>{value}</text:p' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}></table:table-cell>"

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    sheet = f'<office:spreadsheet><table:table table:name="a">{body}</table:table></office:spreadsheet>'
    content = f"<office:document-content {spaces}><office:body>{sheet}</office:body></office:document-content>"
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


ARFF = "% a comment\n@RELATION t\n" + "".join(f"@attribute {name} numeric\n" for name in TABLE) + "@data\n"
FORMS = {
    "csv": CSV.encode(),
    "write.table": TABLE.set_axis(range(1, 9)).to_csv(sep=" ", index_label=False, quoting=2).encode(),
    "aligned": TABLE.to_string(index=False).encode(),
    "aligned with labels": TABLE.to_string().encode(),
    "spaces and a tab": CSV.replace(",", "  ").replace("5  ", "5\t", 1).encode(),
    "savetxt": written(np.savetxt, X=TABLE, header="x z y"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip": zipped({"t.csv": CSV, "__MACOSX/._t.csv": "junk"}),
    "workbook": written(TABLE.to_excel, index=False),
    "zipped workbook": zipped({"t.xlsx": written(TABLE.to_excel, index=False)}),
    "parquet": written(TABLE.to_parquet),
    "parquet with a named index": written(TABLE.set_index("x").to_parquet),
    "parquet with two": written(TABLE.set_index(["x", "z"]).to_parquet),
    "parquet of decimals": written(TABLE.assign(x=TABLE["x"].map(Decimal)).to_parquet),
    "feather": written(TABLE.to_feather),
    "stata 114": written(TABLE.to_stata, write_index=False),
    "stata 118": written(TABLE.to_stata, write_index=False, version=118),
    "spss": through_a_file(pyreadstat.write_sav),
    "transport 8": through_a_file(pyreadstat.write_xport),
    "ods": ods([list(TABLE), *TABLE.to_numpy().tolist()]),
    "rds": through_a_file(lambda frame, path: rdata.write_rds(path, frame.set_axis(range(1, 9)))),
    "arff": (ARFF + CSV.partition("\n")[2]).encode(),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_the_same_values(form, target, read):
    assert read(FORMS[form], target=target).to_dict("list") == VALUES


def test_sas_transport_file():
    """The sample was written by pyreadstat."""
    table = read_table(Path(__file__).parent / "files" / "small.xpt")
    assert np.array_equal(table["x"], [0, 1.125, np.nan, -3.5], equal_nan=True)
    assert table["kind"].fillna("none").tolist() == ["a", "café", "none", "a"]


def test_stata_labels_are_levels_in_their_order(read):
    frame = pd.DataFrame({"size": pd.Categorical(["small", "big"], ["small", "big"]), "age": [30, 99]})
    with pytest.warns(UserWarning, match="99, labelled 'refused'.* --na='refused'"):
        table = read(written(frame.to_stata, write_index=False, value_labels={"age": {99: "refused"}}))
    assert list(table["size"].cat.categories) == ["small", "big"] and table["age"].tolist() == [30, 99]


def test_libsvm_is_sparse_and_numbered_as_in_the_file(read):
    table = read("# a comment\n-1\n+1 2:0.5 4:3\n-1 qid:1 2:1e2\n")
    assert table.to_dict("list") == {
        "y": [-1, 1, -1],
        "x1": [0] * 3,
        "x2": [0, 0.5, 100],
        "x3": [0] * 3,
        "x4": [0, 3, 0],
    }
    assert table["x4"].array.npoints == 1


@pytest.mark.parametrize("name", ["CO₂", "ΔT", "€", "größe"])
@pytest.mark.parametrize("text", [CSV, CSV.replace(",", "\t")])
def test_valid_utf8_is_utf8(name, text, read):
    assert list(read(text.replace("y", name))) == ["x", "z", name]


def test_a_name_that_starts_like_a_format_is_text(read):
    assert list(read("PAR1,PAR2\n1,2\n")) == ["PAR1", "PAR2"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x;y\n12.500;1\n950;2\n", {"decimal": ","}, [12500, 950]),
        ("x;y\n12.500;1\n950;2\n", {"decimal": "."}, [12.5, 950]),
        ("x;y\n12.500;1,5\n950;2\n", {}, [12500, 950]),
        ("x;y\n12.500;1.5\n950;2\n", {}, [12.5, 950]),
        ("x;y\n1,125;1\n950;2\n", {}, [1.125, 950]),
        ('x,y\n"1,125",1\n950,2\n', {}, [1125, 950]),
        ('x,y\n1.125,"1,5"\n2.375,"2,5"\n', {"exclude": "y"}, [1.125, 2.375]),
        ('x,y\n1.125,"1,5"\n2.375,"2,5"\n', {"factors": "y"}, [1.125, 2.375]),
        ('x,y\n1.125,"1,5"\n2.375,left\n', {}, [1.125, 2.375]),
        ('x,y\n"₹1,23,456",1\n(12%),2\n', {}, [123456, -0.12]),
        ("x\n1,5\n2,5\n", {}, [1.5, 2.5]),
        ("x\n1,5\n2,5\n", {"target": "x"}, [1.5, 2.5]),
        ("x\nNew York\nSan Jose\n", {}, ["New York", "San Jose"]),
        ("x,y\n10²,1\n10³,2\n", {}, ["10²", "10³"]),
        ('x,y\n"one, 1\ntwo, 2",1\nthree,2\n', {}, ["one, 1\ntwo, 2", "three"]),
        ('x,y\n12" pipe,1\n14" pipe,2\n', {}, ['12" pipe', '14" pipe']),
    ],
)
def test_cells_are_read_by_their_context(text, options, expected, read):
    assert read(text, **options)["x"].tolist() == expected


def test_typed_cells_stay_typed_beside_text(read):
    frame = pd.DataFrame({"x": [1.125, "2,5", 3.625], "note": "1,5"})
    assert read(written(frame.to_excel, index=False))["x"].tolist() == [1.125, 2.5, 3.625]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1.000;2\n12.500;3\n950;4\n", "'x' could have a decimal mark or a thousands mark: row 2 has '1.000'"),
        ("x\ty\n12.500\t3\n950\t4\n", "--decimal"),
        ('x,y,note\n1,2,ok\n2,4,"big\n3,6,ok\n', "Row 3 .*quote"),
        ('x,y,note\n1,2,"big\n2,4,ok\n3,6,12"\n4,8,ok\n', "Row 2 .*quote"),
        ('x,note,y\n1,"big,2\n2,ok,4\n3,"a, b",6\n', "Row 2 .*quote"),
        ('a,b,c\nu,v,"big\nu,v,w\nu,v,w"\nu,v,w\n', "Row 2 .*quote"),
        ("1,2,3.1\n2,1,4.9\n3,5,7.2\n", "no header: row 1"),
        ("a,2,3.1\nb,1,4.9\n", "no header: row 1"),
        (written(TABLE.assign(tags=[["a"]] * 8).to_parquet), "'tags' holds lists"),
        (zipped({"a.data": CSV, "a.names": "text"}), "'a.data', 'a.names'.*--sheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00", "workbook is damaged"),
        ("1 3000000:1\n", "past the limit of 2,000,000 features"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_ways_out(read):
    assert read(zipped({"a.data": CSV, "a.names": "text"}), sheet="a.data").to_dict("list") == VALUES
    assert read(written(TABLE.assign(tags=[["a"]] * 8).to_parquet), exclude="tags").to_dict("list") == VALUES
    assert read("850,852\n1,2\n", header=True).to_dict("list") == {"850": [1], "852": [2]}


@pytest.mark.parametrize("delimiter", [",", " ", ";"])
def test_no_header(delimiter, read):
    text = "1,2,3.1\n2,1,4.9\n3,5,7.2\n".replace(",", delimiter)
    assert read(text, header=False).to_dict("list") == {"V1": [1, 2, 3], "V2": [2, 1, 5], "V3": [3.1, 4.9, 7.2]}
    for target in ("1", "3", "5"):
        with pytest.raises(InputError, match="no header"):
            read(text, target=target)


def test_a_class_label_is_not_taken_for_a_name(read):
    with pytest.raises(InputError, match="no header"):
        read("1,no\n2,yes\n3,yes\n", target="yes")


@pytest.mark.parametrize(("header", "target"), [("0,1,2", "2"), ("2019,2020,2021", "2021"), ("850,852,fat", "fat")])
def test_numbers_that_are_names(header, target, read):
    assert list(read(CSV.replace("x,z,y", header), target=target)) == header.split(",")


def test_row_labels_become_the_index(read):
    assert read("rownames,x,y\nAda,1,2\nBo,3,5\n").to_dict() == {"x": {"Ada": 1, "Bo": 3}, "y": {"Ada": 2, "Bo": 5}}


def test_tokens_for_missing(read):
    text = "land,x\nNA,-999\nDE,NA\nNA,-999.0\n,4\n"
    assert read(text).isna().sum().tolist() == [3, 1]
    with pytest.warns(UserWarning, match="'NA' is read as a level of 'land'.* add --na='NA'"):
        table = read(text, na=-999)
    assert table.fillna({"land": "", "x": 0}).to_dict("list") == {"land": ["NA", "DE", "NA", ""], "x": [0, 0, 0, 4]}
    for content in (CSV, FORMS["workbook"], FORMS["parquet"]):
        assert read(content, na=[1, 9])["z"].isna().sum() == 3


def with_ending(*rows):
    return TABLE.assign(site=list("aabbccdd"))[["site", "x", "z", "y"]].to_csv(index=False) + "\n".join(rows)


@pytest.mark.parametrize(
    "text",
    [
        with_ending("All,43,31,86"),
        with_ending("Total (n=8),43.0,31,86.0"),
        with_ending("Gesamt,,,86"),
        with_ending("Mittel,5.375,3.875,10.75"),
        with_ending("Suma,43,3.9,86", "Media,5.375,3.875,10.75", "Source: a survey"),
        with_ending("Gesamt,43,31,86").replace(",", ";").replace(".", ","),
        CSV + "43,31,86\n",
        CSV + "All,31,86\n",
        with_ending("Min,1.125,1,2.25", "Max,9.875,9,19.75"),
        with_ending("Median,5,3.5,10", "Mean,5.375,3.875,10.75", "SD,3.05,2.75,6.11"),
        CSV + "5.375,3.875,10.75\n",
    ],
)
def test_a_closing_total_is_known_by_its_values(text, read):
    with pytest.warns(UserWarning, match="left out") as caught:
        assert read(text)[["x", "z", "y"]].to_dict("list") == VALUES
    assert any("Row 10 is a total" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("ending", [["Total,1.5,2,3"], ["All,43,31,86", "d,1,2,3"], ["d,43,2,3"]])
def test_a_row_that_may_be_a_total_is_asked_about(ending, read):
    with pytest.raises(InputError, match="Row 10 looks like a total"):
        read(with_ending(*ending))


@pytest.mark.parametrize("sizes", [(4, 5, 6), (1, 5, 6)])
@pytest.mark.parametrize("grand", [False, True])
def test_subtotals_are_named(sizes, grand, read):
    random, rows, places = np.random.default_rng(0), [], []
    groups = [random.integers(10, 99, (size, 3)) for size in sizes]
    for site, group in zip("abc", groups, strict=True):
        rows += [[site, *row] for row in (*group, group.sum(axis=0))]
        places += [str(len(rows) + 1)] if len(group) > 2 else []
    if grand:
        rows.append(["Grand Total", *np.vstack(groups).sum(axis=0)])
    with pytest.raises(InputError, match=f"Rows {', '.join(places)}.* look like totals"):
        read(pd.DataFrame(rows, columns=["site", "x", "z", "y"]).to_csv(index=False))


@pytest.mark.parametrize("row", ["All,43,31,86", "Total,,,86"])
def test_a_total_under_the_header_is_named(row, read):
    with pytest.raises(InputError, match="Row 2 looks like a total"):
        read(with_ending().replace("\n", f"\n{row}\n", 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row", ["Max,9.875,2,3", "a,5.375,3.875,10.75"])
def test_a_pupil_called_max_and_a_row_filled_with_means_are_data(row, read):
    assert len(read(with_ending(row))) == 9


@pytest.mark.filterwarnings("error")
def test_one_count_may_be_the_sum_of_those_above_by_chance(read):
    assert read("region,n\n" + "a,1\n" * 8 + "b,8\n" + "b,0\n" * 7)["n"].tolist() == [1] * 8 + [8] + [0] * 7


@pytest.mark.filterwarnings("error")
def test_a_gap_beside_levels_is_no_label(read):
    assert len(read(TABLE.assign(a="no", b="no").to_csv(index=False) + "5.375,3.875,10.75,no,\n")) == 9


def test_a_question_mark_in_text_gets_a_notice(read):
    with pytest.warns(UserWarning, match=r"'\?' is read as a level of 'sex'.* give --na='\?'"):
        assert read("sex,y\nm,1\n?,2\n")["sex"].tolist() == ["m", "?"]


def test_quotes_as_r_escapes_them(read):
    lines = ['"x" "y" "z"', r'"1" "12\" pipe" 1 "a"', r'"2" "a \"b c\"" 2 "a"', r'"3" "C:\d\" 4 "a"']
    assert read("\n".join(lines))["x"].tolist() == ['12" pipe', 'a "b c"', "C:\\d\\"]


@pytest.mark.filterwarnings("error")
def test_ordinary_last_rows_are_kept(read):
    doubling = pd.DataFrame({"dose": 0.1 * 2.0 ** np.arange(12), "cells": 2 ** np.arange(12)}).round(1)
    centre_point = pd.DataFrame({"a": [-1, 1, -1, 1, 0], "b": [10, 10, 20, 20, 15], "y": [1, 3, 5, 7, 4]})
    random = np.random.default_rng(0)
    draws = [pd.DataFrame(random.poisson(1.0, (8, 3))) for _ in range(100)]
    draws += [pd.DataFrame(random.normal(size=(12, 2)).round(1)) for _ in range(100)]
    for frame in (doubling, centre_point, *draws):
        assert len(read(frame.assign(name=[f"run {row}" for row in frame.index]).add_prefix("c").to_csv())) == len(
            frame
        )


@pytest.mark.parametrize("seed", range(20))
def test_numbers_that_the_parser_converts_equal_those_converted_from_text(seed, read, monkeypatch):
    random = np.random.default_rng(seed)
    spellings = ["1.125", "-0.1", "7", "1e-3", "2E5", "0.1234567890123456789", ".5", "5.", "NA", "", "?", "nan"]
    rows = [f"{row},{','.join(random.choice(spellings, 3))}" for row in range(40)]
    text = ("\n", "\r\n")[seed % 2].join(['"a",b,c,d', *rows, *[""] * (seed % 3 == 0)])
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    quick = read(text)
    pd.testing.assert_frame_equal(quick, read(text.replace(",", ", ")), check_exact=True)
    pd.testing.assert_frame_equal(quick, read(text, factors="a").astype(float), check_exact=True)
    monkeypatch.setattr(delimited, "WIDE", 2)
    pd.testing.assert_frame_equal(quick, read(text), check_exact=True)
    assert quick["b"].fillna(-9).tolist() == [
        -9 if cell in spellings[8:] else float(cell) for cell in (row.split(",")[1] for row in rows)
    ]


@pytest.mark.parametrize("wide", [2, 2000])
def test_rows_whose_lengths_cancel_are_refused(wide, read, monkeypatch):
    monkeypatch.setattr(delimited, "WIDE", wide)
    with pytest.raises(InputError, match="Row 3 has 3 cells"):
        read("a,b\n1,2\n3,4,5\n6\n7,8\n")


def test_formatted_empty_cells_cost_no_memory(read, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    for row in range(2, 502):
        book.active.cell(row, 1, row), book.active.cell(row, 2, row % 7)
        book.active.cell(row, 16_384).number_format = "0.00"
    content = written(book.save)
    monkeypatch.setattr(limits, "MAX_CELLS", 1100)
    tracemalloc.start()
    table, peak = read(content), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["x"].tolist() == list(range(2, 502)) and peak < 10e6  # the full rows would take 65 MB


@pytest.mark.parametrize("form", FORMS)
def test_the_limit_on_cells_holds_for_each_format(form, read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 20)
    with pytest.raises(InputError, match="past the limit of 20 cells"):
        read(FORMS[form])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: zipped({"t.csv": data})])
def test_the_limit_on_bytes_holds_for_what_is_unpacked(pack, read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacked file is past the limit"):
        read(pack(b"a,b\n" + b"1,2\n" * 10_000))


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_file_gives_a_table_or_a_message(form, read):
    content, random, refused = FORMS[form], np.random.default_rng(0), 0
    for place in random.integers(1, len(content), 15):
        for damaged in (content[:place], content[:place] + random.bytes(4) + content[place + 4 :]):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    read(damaged)
                except InputError:
                    refused += 1
    assert refused


def test_data_that_equals_a_header_of_numbers_is_kept(read):
    assert read("0,1\n5,5\n0,1\n", target="1").to_dict("list") == {"0": [5, 0], "1": [5, 1]}


def test_a_long_identifier_keeps_its_digits(read):
    frame = pd.DataFrame({"id": [2**60 + 1, 2**60 + 2], "y": [1, 2]})
    for content in (frame.to_csv(index=False), written(frame.to_parquet)):
        assert read(content, factors="id")["id"].tolist() == [str(2**60 + 1), str(2**60 + 2)]


def test_aligned_numbers_before_a_tab(read):
    table = read('18.0   8   ?\t"town car"\n15.0   6  95\t"van"\n', header=False).fillna(0)
    assert table.to_dict("list") == {"V1": [18, 15], "V2": [8, 6], "V3": [0, 95], "V4": ["town car", "van"]}


def test_a_sheet_without_a_header_may_have_a_margin(read):
    content = written(TABLE.to_excel, header=False, index=False, startcol=2, startrow=1)
    assert read(content, header=False).to_dict("list") == dict(zip(["V1", "V2", "V3"], VALUES.values(), strict=True))


def test_a_closing_row_that_holds_only_a_level_is_data(read):
    assert read("g,z,y\na,2,3\nb,5,6\nb,,\n")["g"].tolist() == ["a", "b", "b"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"index_label": False}, {"lineterminator": ",\n"}])
@pytest.mark.parametrize("columns", [["fraud"], ["x", "fraud"], ["x", "z", "fraud"]])
def test_a_cell_that_spells_the_target_is_data(columns, options, read):
    frame = TABLE.assign(fraud=["Ok"] * 3 + ["Fraud"] + ["Ok"] * 4)[columns]
    assert read(frame.to_csv(**options), target="fraud").to_dict("list") == frame.to_dict("list")


def test_text_stays_as_it_is_written(read):
    codes = ["008", "8", "250.1", "250.10", "1e3", "V45", "$5", "12%"]
    assert read(TABLE.assign(code=codes).to_csv(index=False))["code"].tolist() == codes


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("late", [False, True])
def test_a_list_of_choices_is_no_decimal_beside_points(delimiter, late, read):
    picked = [""] * 300 * late + ["1", "1,2", "2,3", "3"]
    text = pd.DataFrame({"x": np.arange(len(picked)) % 5 + 0.5, "picked": picked}).to_csv(index=False, sep=delimiter)
    with pytest.raises(InputError, match=r"'picked'.*'1,2'.*'x'.*--factor"):
        read(text)
    assert read(text, factors="picked")["picked"].tolist()[-4:] == picked[-4:]


def test_words_with_no_header_lose_no_row(read):
    text = "low,big\nlow,small\nhigh,big\nlow,big\n"
    with pytest.raises(InputError, match="no header"):
        read(text)
    assert read(text, header=False)["V1"].tolist() == ["low", "low", "high", "low"]
    assert read(text, header=True)["low"].tolist() == ["low", "high", "low"]


def test_years_are_names_unless_years_are_below_them(read):
    assert list(read("sector,1870,1900,1950\nfarm,0.5,0.4,0.2\nmill,0.1,0.3,0.4\n"))[1:] == ["1870", "1900", "1950"]
    with pytest.raises(InputError, match="no header"):
        read("Ada,1950,1955\nBo,1931,1999\nCy,1960,1964\n")


@pytest.mark.parametrize("options", [{"index": False}, {}, {"index_label": False, "sep": " "}])
def test_repeats_of_the_header_get_one_notice(options, read):
    text = "".join(TABLE.set_axis(TABLE.index * 4 + page).to_csv(**options) for page in range(4))
    with pytest.warns(UserWarning, match="Row 10 repeats the header.* 2 more: 19, 28") as caught:
        assert read(text)["x"].tolist() == VALUES["x"] * 4
    assert len(caught) == 1


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_excel])
def test_the_extra_header_rows_of_a_survey_can_be_skipped(write, read):
    extra = pd.DataFrame([["How long,\nin hours?", "How often?", "How sure?"], ["Q1", "Q2", "Q3"]], columns=list(TABLE))
    content = written(lambda file: write(pd.concat([extra, TABLE]), file, index=False))
    with pytest.raises(InputError, match=r"'x' holds numbers, but row 2 .* --skip-rows 2,3"):
        read(content)
    with pytest.warns(UserWarning, match="Row 2 is named by --skip-rows"):
        assert read(content, skip_rows=[2, 3]).to_dict("list") == VALUES


@pytest.mark.filterwarnings("ignore:Row")
def test_skipped_rows_may_be_ragged_or_above_the_header_or_typed(read):
    assert read("a,b,c\n" * 300 + CSV + "1,2,3,4,5\n", skip_rows=[*range(1, 301), 310]).to_dict("list") == VALUES
    assert read(FORMS["parquet"], skip_rows=1)["x"].tolist() == VALUES["x"][1:]
    with pytest.raises(InputError, match="skip_rows"):
        read(CSV, skip_rows=0)


def test_rows_keep_their_numbers_across_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    text = "Title\n\nx,note\n" + "".join(f'{row % 7},"a\nb"\n\n' for row in range(200))
    with pytest.raises(InputError, match="Row 404 has 3 cells"):
        read(text + "1,a,b\n2,c\n")
    with pytest.raises(InputError, match="Row 404 has a quote"):
        read(text + '1,"a\n' + "2,c\n" * 100)


def test_a_quoted_cell_may_follow_a_space(read):
    assert read('y, x\n1, "a, b"\n2, "say, ""c"""\n')["x"].tolist() == ["a, b", 'say, "c"']


def test_duplicate_names_matter_only_if_they_are_read(read):
    text = TABLE.assign(a="u", b="v").to_csv(index=False, header=["x", "z", "y", "note", "note"])
    assert read(text, exclude="note").to_dict("list") == VALUES
    with pytest.raises(InputError, match="'note', in columns 4 and 5"):
        read(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
@pytest.mark.parametrize("na", [99, "Refused"])
def test_codes_and_labels_are_kept_apart(write, na, read, tmp_path):
    frame = pd.DataFrame({"count": [3, 99, 0, 7, 1], "area": [2, 1, 3, 4, 99]})
    labels = {"count": {99: "Refused"}, "area": {1: "South", 2: "North", 3: "Other", 4: "Other", 99: "Refused"}}
    write(frame, tmp_path / "labelled", variable_value_labels=labels)
    table = read_table(tmp_path / "labelled", na=na)
    assert table["count"].fillna(-1).tolist() == [3, -1, 0, 7, 1]
    assert list(table["area"].cat.categories) == ["South", "North", "Other"]
    assert table["area"].cat.codes.tolist() == [1, 0, 2, 2, -1]


@pytest.mark.parametrize(("options", "advice"), [({"skip_rows": "2,3"}, r"\[2, 3\]"), ({"target": ["a"]}, "one name")])
def test_an_argument_of_the_wrong_type_is_explained(options, advice, read):
    with pytest.raises(InputError, match=advice):
        read("a,b\n1,2\n", **options)


def test_a_transport_file_may_be_in_a_windows_encoding(read):
    content = (Path(__file__).parent / "files" / "small.xpt").read_bytes()
    assert read(content.replace("café".encode(), "café ".encode("cp1252")))["kind"][1] == "café"


@pytest.mark.filterwarnings("error")
def test_an_r_data_frame_keeps_its_types():
    """The sample was written by saveRDS in R, from the values that are asserted."""
    table = read_table(Path(__file__).parent / "files" / "small.rds")
    assert list(table.index) == ["u", "v", "w"]
    assert table["count"].fillna(-1).tolist() == [1, -1, 3]
    assert list(table["size"].cat.categories) == ["é", "b"] and table["size"].cat.codes.tolist() == [1, -1, 0]
    assert table["land"].fillna("").tolist() == ["NB", "", "é"]
    assert table["day"].dt.day.tolist() == [1, 2, 3]


def test_an_r_file_must_hold_a_data_frame(read):
    with pytest.raises(InputError, match="no data frame"):
        read(through_a_file(lambda frame, path: rdata.write_rds(path, frame["x"].to_numpy())))


def test_arff_levels_keep_their_order(read):
    table = read("@relation t\r\n@attribute 'a b' real\r\n@attribute k {z,a}\r\n@data\r\n1,a\r\n?,z\r\n2,?\r\n")
    assert table["a b"].fillna(-1).tolist() == [1, -1, 2]
    assert list(table["k"].cat.categories) == ["z", "a"] and table["k"].cat.codes.tolist() == [1, 0, -1]


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_a_hidden_sheet_yields_to_a_visible_one(read):
    book = workbook(["x", "y"], [1, 2], [3, 5])
    copy = book.copy_worksheet(book.active)
    copy["A2"] = 7
    with pytest.raises(InputError, match="--sheet"):
        read(written(book.save), target="y")
    copy.sheet_state = "hidden"
    assert read(written(book.save), target="y")["x"].tolist() == [1, 3]
    assert read(written(book.save), sheet=copy.title)["x"].tolist() == [7, 3]


def test_formulas_with_no_stored_value_get_a_notice(read):
    book = workbook(["x", "y"], [1, "=2*A2"], [3, 5], [4, "=IF(A4<5,1,2)"])
    book.create_sheet("notes", 0)["C9"] = "=1+1"
    with pytest.warns(UserWarning, match="no stored value is read as missing, in 'B2', 'B4'\\."):
        assert read(written(book.save), target="y")["y"].isna().tolist() == [True, False, True]


def test_an_error_in_a_workbook_is_no_gap(read):
    content = written(workbook(["x", "y"], [1, 2], [2, "#DIV/0!"], [4, "#N/A"]).save)
    assert read(content)["y"].fillna("").tolist() == ["2", "#DIV/0!", ""]


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_xport])
def test_a_time_is_a_number_of_seconds(write, tmp_path):
    formats = {"wait": "TIME8" if write is pyreadstat.write_sav else "TIME8."}
    write(pd.DataFrame({"wait": [90.0, 100_000.0], "y": [1.0, 2.0]}), tmp_path / "times", variable_format=formats)
    assert read_table(tmp_path / "times")["wait"].tolist() == [90, 100_000]


def test_a_date_in_a_transport_file_counts_days(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"day": [0.0, 366.0]}), tmp_path / "days", variable_format={"day": "DATE"})
    assert read_table(tmp_path / "days")["day"].tolist() == [0, 366]


@pytest.mark.parametrize("token", ["-", ".", "?", "N/A", "Null"])
def test_signs_for_missing_among_numbers(token, read):
    assert read(f"x,kind,y\n-1.5,a,1\n{token},b,2\n").fillna(0).to_dict("list") == {
        "x": [-1.5, 0],
        "kind": ["a", "b"],
        "y": [1, 2],
    }


def test_a_line_longer_than_the_parsers_block(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 3000))
    names = [f"{'a long name ' * 40}{column}" for column in range(3000)]
    pd.DataFrame(values, columns=names).to_csv(tmp_path / "wide.csv", index=False)
    np.testing.assert_allclose(read_table(tmp_path / "wide.csv"), values)
