"""The MIP solvers' options at the command line."""

import pytest
from oracle import ROOT

FIT = ("fit", ROOT / "examples" / "diabetes.csv", "--target", "progression", "--k", 3)


def test_a_raw_run_reports_its_sources(run):
    options = ("--raw", "--solver-seed", 3, "--solver-option", "separating/maxrounds=2")
    result = run(*FIT, "--solver", "big_m", *options, "--json")
    assert result["sources"]["solver"] == pytest.approx(run(*FIT, "--json")["objective"])
    assert result["sources"]["relaxation"] is None and result["start"]["accepted"] is True


def test_the_node_limit_and_a_wrong_option(run):
    assert run(*FIT, "--solver", "sos1", "--raw", "--node-limit", 1, "--json")["status"] == "node_limit"
    assert "no option 'speed'" in run(*FIT, "--solver", "sos1", "--solver-option", "speed=11", fails=True)
