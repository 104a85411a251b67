"""Best-subset regression with a proof of how far from optimal the answer can be."""

import importlib
from typing import Any

__version__ = "0.2.0"

# The public names by module. Each is loaded on first use, so that the command line starts at once.
_PUBLIC = {
    "checker.verification": "Verification",
    "checker.verify": "verify",
    "compilation": "precompile",
    "core.certificate": "Certificate CriterionCertificate RivalsCertificate Sources",
    "core.problem": "Problem",
    "data.cross_products": "CrossProducts",
    "data.design": "Design",
    "data.reader.opening": "read_table",
    "data.terms": "QuadraticTerms",
    "errors": "GapWarning InfeasibleError InputError ProofError SeparationError",
    "estimators.best_subset": "BestSubset BestSubsetClassifier PenalizedSubset",
    "estimators.convex": "AdaptiveLasso AdaptiveLassoClassifier ElasticNet ElasticNetClassifier Lasso LassoClassifier "
    "NonNegativeGarrote RelaxedLasso RelaxedLassoClassifier Ridge SqrtLasso",
    "estimators.greedy": "FirstOrder LocalSwaps OrthogonalGreedy Stepwise StepwiseClassifier",
    "estimators.grouped": "GroupLasso GroupLassoClassifier",
    "estimators.nonconvex": "MCP SCAD SICA Bridge BridgeClassifier CappedL1 HardRidge MCPClassifier SCADClassifier "
    "SpikeSlabLasso",
    "estimators.path": "Path",
    "estimators.relaxation": "BooleanRelaxation BooleanRelaxationClassifier",
    "estimators.screening": "MarginalBridge RetentionLasso SureScreening TScreening",
    "estimators.stagewise": "Stagewise",
    "estimators.storage": "load",
    "estimators.structured": "DantzigSelector FusedLasso Lars",
    "estimators.sup_norm": "SupNormClassifier",
    "report.analysis": "write_report",
    "report.intervals": "Intervals",
    "report.stability": "Stability",
    "report.validation": "Validation",
    "selection.certify": "certify",
    "selection.compare": "compare",
    "selection.intervals": "intervals",
    "selection.relaxations": "relaxations",
    "selection.stability": "stability",
    "selection.tuned": "Tuned",
    "selection.validation": "validate",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted([*_HOMES, "constraints"])


def __getattr__(name: str) -> Any:
    if name in ("constraints", "report", "studies"):
        return importlib.import_module(f"subsetopt.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'subsetopt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"subsetopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
