"""Simulated data with known coefficients."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from subsetopt.errors import InputError, check_choice, check_count, check_number
from subsetopt.numerics.arrays import Bools, Floats

BETA_TYPES = (1, 2, 3, 5, "random")
MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class Setting:
    """One kind of simulated data, or a table with its real response.

    Parameters
    ----------
    n, p, s : rows, columns and true features
    snr : the variance of the signal over that of the noise
    rho : with design="ar", columns i and j have correlation rho^|i - j|
    beta_type : 1, 2, 3, 5 or "random"; see docs/studies.md
    design : "ar", "incoherent", or "real" for rows drawn from `X`
    task : "regression", or "classification" for the sign of the response
    X : array, for design="real"
    y : array
        The real response of `X`, which makes the design "observed". Each repetition trains on n random rows, s is the
        size for methods whose size is "known", and there is no snr.

    Examples
    --------
    >>> Setting(n=100, p=10, s=5, snr=2, rho=0.35).describe()["design"]
    'ar'
    """

    n: int
    p: int
    s: int
    snr: float | None = None
    rho: float = 0.0
    beta_type: int | str = 2
    design: str = "ar"
    task: str = "regression"
    X: Any = field(default=None, repr=False, compare=False)
    y: Any = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("n", "p", "s"):
            object.__setattr__(self, name, check_count(name, getattr(self, name), 2 if name == "n" else 1))
        if self.y is not None or self.design == "observed":
            self._check_observed()
            object.__setattr__(self, "design", "observed")
        else:
            object.__setattr__(self, "snr", check_number("snr", self.snr, strict=True))
        object.__setattr__(self, "rho", check_number("rho", self.rho, -0.9999, 0.9999))
        check_choice("design", self.design, ("ar", "incoherent", "real", "observed"))
        check_choice("task", self.task, ("regression", "classification"))
        if self.beta_type not in BETA_TYPES:
            raise InputError(f"beta_type must be one of {BETA_TYPES}; got {self.beta_type!r}.")
        if self.s > self.p or (self.design == "incoherent" and not 1 < self.s < self.p):
            raise InputError(f"s={self.s} true features do not suit p={self.p} columns in the {self.design} design.")
        if self.n * self.p > MAX_CELLS:
            raise InputError(f"n={self.n} by p={self.p} is past the limit of {MAX_CELLS:,} cells.")
        if self.design == "real" and (self.X is None or self.X.shape[1] != self.p or len(self.X) < 3 * self.n):
            raise InputError(
                f"design='real' needs a table of {self.p} columns and 3 n = {3 * self.n} rows: to train, validate "
                "and test."
            )

    def _check_observed(self) -> None:
        if self.snr is not None or self.rho != 0 or self.beta_type != 2 or self.design == "incoherent":
            raise InputError(
                "With a real response nothing is simulated, so snr, rho, beta_type and design do not apply."
            )
        if np.ndim(self.y) != 1 or np.shape(self.X) != (len(self.y), self.p) or len(self.y) < self.n:
            raise InputError(
                f"A real response needs a table X of p={self.p} columns and at least n={self.n} rows, and a y for each."
            )
        classifies = self.task == "classification"
        try:
            finite = all(
                np.isfinite(np.asarray(a, dtype=float)).all() for a in ([self.X] if classifies else [self.X, self.y])
            )
        except (TypeError, ValueError):
            finite = False
        if not finite or pd.isna(np.asarray(self.y)).any():
            raise InputError("X, and y unless task='classification', must hold numbers, and none may be missing.")
        if classifies and len(np.unique(self.y)) != 2:
            raise InputError(f"task='classification' needs a response of two classes; got {len(np.unique(self.y))}.")

    def describe(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("design", "task", "n", "p", "s", "rho", "beta_type", "snr")}

    def digest(self, *more: Any) -> str:
        return hashlib.sha256(repr((self.describe(), *more)).encode()).hexdigest()[:20]


class Simulation:
    """The truth of one repetition, and samples from it. Its seed depends on nothing else in the study."""

    def __init__(self, setting: Setting, repetition: int, seed: int) -> None:
        self.setting = setting
        self.random = np.random.default_rng(int(setting.digest(repetition, seed), 16))
        if setting.design == "real":
            table = np.asarray(setting.X, dtype=float)
            self.table = (table - table.mean(axis=0)) / np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), np.inf)
            self.unused = self.random.permutation(len(table))
        self.coefficients, self.support = self._truth()
        self.signal = self.variance(self.coefficients)
        assert setting.snr is not None  # only a real response has none
        self.noise = self.signal / setting.snr

    @property
    def _link(self) -> float:
        """The correlation of column s with each true one. Their sum is above 1, which misleads the lasso."""
        return float(0.5 / self.setting.s + 0.5 / np.sqrt(self.setting.s))

    def _truth(self) -> tuple[Floats, Bools]:
        p, s = self.setting.p, self.setting.s
        kind = 2 if self.setting.design == "incoherent" else self.setting.beta_type
        coefficients = np.zeros(p)
        if kind == "random":
            coefficients[self.random.choice(p, s, replace=False)] = self.random.choice([-1.0, 1.0], s)
        elif kind == 1:
            coefficients[np.linspace(0, p - 1, s).round().astype(int)] = 1.0
        else:
            coefficients[:s] = np.linspace(10, 0.5, s) if kind == 3 else 1.0
        support = coefficients != 0
        if kind == 5:
            coefficients[s:] = 0.5 ** np.arange(1, p - s + 1)
        return coefficients, support

    def variance(self, coefficients: Floats) -> float:
        """Return the variance of x'coefficients over the population of rows."""
        setting = self.setting
        if setting.design == "real":
            return float(np.mean((self.table @ coefficients) ** 2))
        if setting.design == "incoherent":
            return float(
                coefficients @ coefficients + 2 * self._link * coefficients[setting.s] * coefficients[: setting.s].sum()
            )
        return float(coefficients @ (2 * lfilter([1.0], [1.0, -setting.rho], coefficients) - coefficients))

    def _rows(self) -> Floats:
        setting = self.setting
        if setting.design == "real":
            rows = self.unused[: setting.n]
            self.unused = self.unused[setting.n :]
            return np.asarray(self.table[rows])
        columns = self.random.standard_normal((setting.p, setting.n))
        if setting.design == "incoherent":
            columns[setting.s] *= np.sqrt(1 - setting.s * self._link**2)
            columns[setting.s] += self._link * columns[: setting.s].sum(axis=0)
        else:
            for j in range(1, setting.p):
                columns[j] = setting.rho * columns[j - 1] + np.sqrt(1 - setting.rho**2) * columns[j]
        return columns.T

    def sample(self) -> tuple[Floats, Floats]:
        """Draw n fresh rows and their response."""
        X = self._rows()
        y = X @ self.coefficients + np.sqrt(self.noise) * self.random.standard_normal(len(X))
        return X, y if self.setting.task == "regression" else np.where(y > 0, 1.0, -1.0)
