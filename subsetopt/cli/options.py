"""The options that commands share. This loads nothing slow, so that help and usage errors come at once."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from subsetopt.cli.table_options import Names
from subsetopt.losses.unstated import UNSTATED

Save = Annotated[Path | None, Parameter(group="Output", help="Write the model as JSON, for subsetopt predict.")]
SaveAveraged = Annotated[
    Path | None, Parameter(group="Output", help="Write the average of the rivals of --within, for subsetopt predict.")
]


@Parameter(name="*", group="Objective")
@dataclass(kw_only=True)
class Objective:
    loss: str = UNSTATED
    """squared, binomial, poisson, negative_binomial, gamma, cox, absolute, quantile or sqrt; for classes, logistic,
    ordinal or hinge."""
    ties: Literal["efron", "breslow"] | None = None
    """For --loss cox; efron by default."""
    quantile: float | None = None
    """For --loss quantile; 0.5 by default."""
    dispersion: float | None = None
    """For --loss negative_binomial, 1 / theta; by default it is estimated from the model of all features."""
    no_intercept: bool = False
    """Fit no intercept."""
    no_standardize: bool = False
    """Penalise the coefficients in original units."""
    weight_kind: Literal["auto", "counts", "relative"] = "auto"
    """Whether --weights repeat rows, or are relative as in R's lm. auto takes zeros and ones for counts, and fractions
    for relative if the loss has a free scale; otherwise a result that depends on the kind asks for it."""
    time_limit: float | None = None
    """Seconds for the exact solves: 60 by default, 120 for compare, 300 for all resamples. inf is no limit."""
    jobs: Annotated[int | None, Parameter(name=["--jobs", "--n-jobs"])] = None
    """Threads for the search, or processes for folds and resamples; -1 is every core."""

    def __post_init__(self) -> None:
        self.loss = self.loss.replace("-", "_") if "-" in self.loss else self.loss


@Parameter(name="*", group="Method")
@dataclass(kw_only=True)
class MethodOptions:
    method: str = "best_subset"
    """Such as lasso, relaxed_lasso, elastic_net, mcp, scad, forward or penalized_subset."""
    k: Annotated[int | None, Parameter(name=["--k", "-k"])] = None
    """The number of features; for path and tune, the largest."""
    alpha: float | None = None
    """The penalty's level, which is glmnet's lambda."""
    ridge: float | None = None
    """Added to the diagonal of the correlation matrix."""
    n_best: int | None = None
    """Also list the next best subsets: of the same size, or of any size under a criterion."""
    within: float | None = None
    """List every rival model: for tune, within this much of the best criterion; for fit, within this share of the
    objective, such as 0.01."""
    solver: str | None = None
    """native, big_m, sos1, perspective or cutting_plane."""
    backend: str | None = None
    """highs or scip."""
    start: str | None = None
    """auto, none, or a method such as lasso, relaxed_lasso, forward or first_order."""
    raw: bool = False
    """Give the MIP solver its formulation alone, with no presolve and no help from the relaxation."""
    solver_option: Names = field(default_factory=list)
    """A parameter of the MIP solver itself, as NAME=VALUE; repeatable."""
    solver_seed: int | None = None
    """The MIP solver's random seed."""
    node_limit: int | None = None
    """The most nodes of the MIP solver for one size."""
    gap_tol: float | None = None
    """The relative gap that counts as optimal."""
    checkpoint: Path | None = None
    """Save the search to this file, and resume from it."""
    proof: Path | None = None
    """Write a file from which subsetopt verify confirms the result without the solver."""
    scheduler: str | None = None
    """Spread the search over the Dask cluster at this address."""
    hierarchy: bool = False
    """A square or interaction requires its parts."""
    max_correlation: float | None = None
    """No two selected features are more correlated than this."""
    positive: Names = field(default_factory=list)
    """Features whose coefficients may not be negative."""
    negative: Names = field(default_factory=list)
    """Features whose coefficients may not be positive."""
    constraints: Path | None = None
    """A TOML file of side constraints."""
    set: Names = field(default_factory=list)
    """Any other parameter of the method, as NAME=VALUE."""
    verbose: bool = False
    """Show progress even when not on a terminal."""


@Parameter(name="*", group="Output")
@dataclass(kw_only=True)
class OutputOptions:
    json: bool = False
    """Print one JSON object in place of the table."""
    output: Path | None = None
    """Write the table to a .csv or .xlsx file."""
    plot: Path | None = None
    """Write a picture: .png, .svg or .pdf."""
    report: Path | None = None
    """Write one self-contained HTML page."""


@Parameter(name="*")
@dataclass(kw_only=True)
class FoldOptions:
    scoring: str | None = None
    """mse, mae, pinball, deviance, auc, error_rate or concordance."""
    seed: int = 0
    """Of the folds, and of any resamples or held-out rows."""


@Parameter(name="*")
@dataclass(kw_only=True)
class ChoiceOptions(FoldOptions):
    folds: Annotated[int, Parameter(name=["--folds", "--cv"])] = 10
    """For cross-validation."""
    one_se: bool = False
    """Take the simplest model within one standard error of the best."""
    grid: Names | None = None
    """Values of another parameter to tune as well, such as ridge=0,0.1,1."""
    validation: Path | None = None
    """Choose by the error on this second table."""
    penalty: float | None = None
    """For --by gic, the price of one parameter."""
    overdispersion: float | None = None
    """For --by qaic and qaicc; by default it is estimated from the model of all features."""


@Parameter(name="*")
@dataclass(kw_only=True)
class TuneOptions(ChoiceOptions):
    by: str = "cv"
    """cv, aic, aicc, bic, ebic, gic, cp, fpe, adjusted_r2, press, qaic or qaicc."""


@Parameter(name="*")
@dataclass(kw_only=True)
class StabilityOptions(ChoiceOptions):
    by: str | None = None
    """Tune in each resample, as tune does. Without it, a given --k or --alpha is kept, and else it is cv."""
    resamples: int = 200
    """How often the method is rerun."""
    subsample: float | None = None
    """Draw this share of the rows, such as 0.5, without replacement, in place of the bootstrap."""


@Parameter(name="*", group="Intervals and stability")
@dataclass(kw_only=True)
class PublishOptions:
    holdout: float | None = None
    """Keep this share of the rows, such as 0.5, out of the choice, and give confidence intervals from them."""
    level: float | None = None
    """Of the intervals; 0.95 by default."""
    errors: Literal["robust", "classical"] | None = None
    """Robust errors, the default, hold if the model is not the true one. Classical ones are those of R's lm and glm."""
    resamples: int | None = None
    """Rerun on this many bootstrap samples, and say how often each feature and model is chosen."""
    subsample: float | None = None
    """Draw this share of the rows without replacement, in place of the bootstrap."""
    validate: int | None = None
    """Repeat the whole selection on this many bootstrap samples, and correct its scores for optimism."""


@Parameter(name="*")
@dataclass(kw_only=True)
class CompareOptions(FoldOptions):
    method: Annotated[Names | None, Parameter(name=["--method", "--methods"])] = None
    """The methods; repeat it, or list them with commas. Eight common ones by default."""
    folds: Annotated[int, Parameter(name=["--folds", "--cv"])] = 5
    """Outer folds. Each method is tuned inside each."""
    against: Annotated[Literal["subset", "own"], Parameter(name="--objective")] = "subset"
    """With own, also show how far each fit is from the global minimum of its own objective."""


@Parameter(name="*")
@dataclass(kw_only=True)
class StudyOptions:
    out: Path
    """The folder for results.csv, the figures and report.html."""
    snr: list[float] | None = None
    """Only this signal-to-noise ratio; repeatable."""
    rho: list[float] | None = None
    """Only this correlation; repeatable."""
    beta_type: list[str] | None = None
    """Only this type of coefficients; repeatable."""
    repetitions: int | None = None
    """Of each setting."""
    jobs: Annotated[int, Parameter(name=["--jobs", "--n-jobs"])] = -1
    """Local processes; -1 is every core."""
    scheduler: str | None = None
    """The address of a Dask scheduler to run on."""
