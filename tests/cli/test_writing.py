"""A destination that fails, or is no ordinary file, loses nothing."""

import errno
import json
import os
import stat
from pathlib import Path

import pandas as pd
import pytest
from oracle import ROOT, optimum

import subsetopt
from subsetopt.cli.main import main

FILE = ROOT / "examples" / "diabetes.csv"
FIT, TABLE = ("fit", str(FILE), "--target", "progression", "--k", "2"), pd.read_csv(FILE)
X, y = TABLE.iloc[:, :10].to_numpy(), TABLE["progression"].to_numpy()
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and named pipes")


def fill_the_disk(monkeypatch, writes):
    """The next so many files cannot be written."""
    sync, left = os.fsync, iter(range(writes))

    def failing(descriptor):
        if next(left, None) is not None:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)


def test_a_failed_save_keeps_the_result_the_old_file_and_the_other_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.json").write_text("old")
    fill_the_disk(monkeypatch, 1)
    assert main([*FIT, "--json", "--save", "model.json", "--output", "table.csv"]) == 2
    printed = capsys.readouterr()
    assert json.loads(printed.out)["selected"] == ["bmi", "s5"]
    assert "Cannot write model.json: No space left" in printed.err
    assert Path("model.json").read_text() == "old" and sorted(os.listdir()) == ["model.json", "table.csv"]


def test_the_search_outlives_its_checkpoint(tmp_path, monkeypatch):
    fill_the_disk(monkeypatch, 1000)
    with pytest.warns(UserWarning, match=r"search\.gz: No space left") as caught:
        proof = subsetopt.BestSubset(6, start="none", checkpoint=tmp_path / "search.gz").fit(X, y).certificate_
    assert len(caught) == 1 and proof.status == "optimal" and proof.objective == pytest.approx(optimum(X, y, 6))


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_the_mode_and_a_link(mode, run):
    Path("real.json").touch()
    Path("real.json").chmod(mode)
    Path("link.json").symlink_to("real.json")
    run(*FIT, "--save", "link.json")
    assert Path("link.json").is_symlink() and stat.S_IMODE(os.stat("real.json").st_mode) == mode
    assert subsetopt.load("real.json").selected_ == ["bmi", "s5"]


@posix
def test_a_pipe_is_written_to_and_stays_a_pipe(run):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        run(*FIT, "--save", "pipe")
        assert json.load(reader)["support"] == [2, 8]
    assert Path("pipe").is_fifo()
