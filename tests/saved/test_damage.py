"""A damaged model file is refused when it is read. One that loads must work."""

import copy
import json
import warnings

import numpy as np
import pandas as pd
import pytest

import subsetopt as so
from subsetopt.cli.main import main

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(90, 2)), columns=["a", "b"]).assign(f=list("uvw") * 30)
Y = TABLE.a + (TABLE.f == "v") + RANDOM.normal(size=90)
GROUPS = np.arange(90) // 15
FITS = {
    "squared": lambda: so.BestSubset(2).fit(TABLE, Y),
    "targets": lambda: so.Lasso(0.1).fit(TABLE, np.c_[Y, Y + TABLE.b]),
    "classes": lambda: so.BestSubsetClassifier(2).fit(TABLE, np.array(list("pqr"))[np.digitize(Y, [-0.5, 0.5])]),
    "two classes": lambda: so.LassoClassifier(0.01).fit(TABLE, Y > 0),
    "counts": lambda: so.Stepwise(2, loss="negative_binomial").fit(TABLE, np.round(np.exp(Y))),
    "cox": lambda: so.BestSubset(2, loss="cox").fit(TABLE, np.c_[np.exp(-Y), TABLE.b < 1], strata=GROUPS % 2),
    "clusters": lambda: so.BestSubset(2).fit(TABLE, Y + GROUPS, clusters=GROUPS),
    "formula": lambda: so.BestSubset(3, formula="~ ns(a, df=2) + b * f").fit(TABLE, Y),
}
GONE = object()


def damages(value):
    yield from (GONE, None, "text", -1, [], {"1": 2})
    if isinstance(value, list) and value:
        yield from (value[1:], value + value[:1], value[::-1])


def places(value, path=()):
    """The fields of the file, and the first entry of each list. Of the parameters, only the loss bears on a model."""
    keys = list(value) if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    for key in keys:
        if path != ("parameters",) or key == "loss":
            yield (*path, key), value[key]
            yield from places(value[key], (*path, key))


def damaged(content, path, value):
    parent = content = copy.deepcopy(content)
    for key in path[:-1]:
        parent = parent[key]
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return content


def use(model, file):
    str(model.summary())
    model.save(file)
    try:
        predicted = model.predict(TABLE)
        if hasattr(model, "predict_survival"):
            model.predict_survival(TABLE, [0.1], strata=GROUPS % 2)
    except so.InputError:  # another name, level or stratum makes it a model of another table
        return
    assert len(predicted) == len(TABLE) and not pd.isna(predicted).any()


def failures_after_loading(file):
    content, failures = json.loads(file.read_text()), []
    for path, value in places(content):
        for wrong in damages(value):
            file.write_text(json.dumps(damaged(content, path, wrong)))
            try:
                model = so.load(file)
            except so.InputError:
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    use(model, file)
            except Exception as error:
                failures.append((path, wrong, repr(error)))
    return failures


@pytest.mark.parametrize("kind", FITS)
def test_a_file_that_loads_works(kind, tmp_path):
    FITS[kind]().save(tmp_path / "model.json")
    assert failures_after_loading(tmp_path / "model.json") == []


def test_a_damaged_expansion_is_refused(tmp_path):
    TABLE.assign(y=Y + TABLE.a**2).to_csv(tmp_path / "table.csv", index=False)
    file = tmp_path / "model.json"
    main(["fit", str(tmp_path / "table.csv"), "--target", "y", "--k", "2", "--degree", "2", "--save", str(file)])
    content = json.loads(file.read_text())
    for path, wrong in [(("centres", "a"), None), (("centres", "a"), GONE), (("terms", "a^2"), ["a", "c"])]:
        file.write_text(json.dumps(damaged(content, ("expansion", *path), wrong)))
        with pytest.raises(so.InputError, match="damaged"):
            so.load(file)
