"""Writing a model that a solver at its default settings gets right."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

from subsetopt.data.files import replacing
from subsetopt.errors import InputError
from subsetopt.mio.formulations import Formulation, Regression
from subsetopt.mio.trust import well_conditioned
from subsetopt.numerics.tolerances import MIP_LEAST_VALUE

COMMENTS = {".lp": "\\", ".mps": "*"}
SAFE = (1.0, 1e4)  # objectives that solvers' absolute tolerances suit


def check_writable(built: Formulation, path: Path) -> None:
    if path.suffix.lower() not in COMMENTS:
        raise InputError(f"Cannot write {path}: the name must end in .lp or .mps.")
    if not isinstance(built, Regression) or built.squares:
        raise InputError(
            "That model gains cuts as it is solved, so no file holds it. Use big_m or perspective on 'scip'."
        )
    if built.link == "sos1":
        raise InputError(
            "The sos1 model is not written, since SCIP at its default settings proves wrong optima of it. "
            "Use solver='big_m', with a ridge if the columns are collinear or outnumber the rows."
        )
    if any(True for _ in built.model.component_data_objects(pyo.SOSConstraint, active=True)):
        raise InputError(
            "A model with an SOSConstraint is not written, since SCIP at its default settings proves wrong optima "
            "of such models. State it in linear constraints on binary variables."
        )
    if not np.isfinite(built.limits).all() or not well_conditioned(built.problem, built.reduction.k, built.constraints):
        raise InputError(
            "Some subsets are too collinear, or some cells too far out, for a solver's tolerances, so no file is "
            "written. Use solver='big_m' with a ridge, such as 0.001."
        )


def write(built: Formulation, attained: float, path: Path) -> float:
    """Write the model, which is used up. Returns the factor by which its objective exceeds the user's.

    `attained` is the value of a good feasible model.
    """
    check_writable(built, path)
    if attained < MIP_LEAST_VALUE:
        raise InputError(
            "The fit is so nearly exact that a solver's tolerances would hide the differences between subsets, so "
            "no file is written. Use solver='big_m' with a ridge, such as 0.001, or `fit`, which needs no file."
        )
    usual = built.reduction.typical * built.problem.unit
    factor = 1.0 if SAFE[0] <= usual <= SAFE[1] else 10.0 ** (2 - round(math.log10(usual)))
    built.model.objective.expr *= factor * built.problem.unit / built.scale
    heading = f"{COMMENTS[path.suffix.lower()]} The objective is {factor:g} times that of the fit.\n"
    with replacing(path) as scratch:
        built.model.write(str(scratch), io_options={"symbolic_solver_labels": True})
        scratch.write_text(heading + scratch.read_text().replace(" ^ 2", "^2"))  # SCIP cannot read Pyomo's spelling
    return factor
