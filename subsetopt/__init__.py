"""Best-subset regression with a proof of how far from optimal the answer can be."""

import gc

# Importing SciPy, scikit-learn and Numba makes no garbage, yet the collector's passes add a fifth to its time.
_collecting = gc.isenabled()
gc.disable()
try:
    from subsetopt import constraints
    from subsetopt.core.certificate import Certificate
    from subsetopt.core.problem import Problem
    from subsetopt.data.design import Design
    from subsetopt.data.reader import read_table
    from subsetopt.data.terms import QuadraticTerms
    from subsetopt.errors import GapWarning, InfeasibleError, InputError, SeparationError
    from subsetopt.estimators.best_subset import BestSubset, BestSubsetClassifier, PenalizedSubset
    from subsetopt.estimators.convex import (
        AdaptiveLasso,
        AdaptiveLassoClassifier,
        ElasticNet,
        ElasticNetClassifier,
        Lasso,
        LassoClassifier,
        NonNegativeGarrote,
        RelaxedLasso,
        Ridge,
        SqrtLasso,
    )
    from subsetopt.estimators.greedy import FirstOrder, LocalSwaps, OrthogonalGreedy, Stepwise
    from subsetopt.estimators.nonconvex import (
        MCP,
        SCAD,
        SICA,
        Bridge,
        CappedL1,
        HardRidge,
        MCPClassifier,
        SCADClassifier,
        SpikeSlabLasso,
    )
    from subsetopt.estimators.path import Path
    from subsetopt.estimators.relaxation import BooleanRelaxation, BooleanRelaxationClassifier
    from subsetopt.estimators.screening import RetentionLasso, SureScreening, TScreening
    from subsetopt.estimators.storage import load
    from subsetopt.estimators.structured import DantzigSelector, FusedLasso, GroupLasso, Lars
    from subsetopt.selection.certify import certify
    from subsetopt.selection.compare import compare
    from subsetopt.selection.tuned import Tuned
finally:
    if _collecting:
        gc.enable()

__version__ = "0.1.0"
__all__ = [
    "MCP",
    "SCAD",
    "SICA",
    "AdaptiveLasso",
    "AdaptiveLassoClassifier",
    "BestSubset",
    "BestSubsetClassifier",
    "BooleanRelaxation",
    "BooleanRelaxationClassifier",
    "Bridge",
    "CappedL1",
    "Certificate",
    "DantzigSelector",
    "Design",
    "ElasticNet",
    "ElasticNetClassifier",
    "FirstOrder",
    "FusedLasso",
    "GapWarning",
    "GroupLasso",
    "HardRidge",
    "InfeasibleError",
    "InputError",
    "Lars",
    "Lasso",
    "LassoClassifier",
    "LocalSwaps",
    "MCPClassifier",
    "NonNegativeGarrote",
    "OrthogonalGreedy",
    "Path",
    "PenalizedSubset",
    "Problem",
    "QuadraticTerms",
    "RelaxedLasso",
    "RetentionLasso",
    "Ridge",
    "SCADClassifier",
    "SeparationError",
    "SpikeSlabLasso",
    "SqrtLasso",
    "Stepwise",
    "SureScreening",
    "TScreening",
    "Tuned",
    "certify",
    "compare",
    "constraints",
    "load",
    "read_table",
]
