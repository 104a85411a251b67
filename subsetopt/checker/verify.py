"""Checking a proof file against the data."""

from __future__ import annotations

import math
import os
import struct
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from flint import ctx
from threadpoolctl import threadpool_limits

from subsetopt.checker.claim import read_claim
from subsetopt.checker.columns import Columns, U
from subsetopt.checker.format import Record, read_records
from subsetopt.checker.limits import TOLERANCE, Scores
from subsetopt.checker.nodes import Arguments, Node
from subsetopt.checker.reading import Numbers, numbers_of
from subsetopt.checker.rules import Rules
from subsetopt.checker.spans import BITS, Spans
from subsetopt.checker.tree import Walk
from subsetopt.checker.verification import Verification
from subsetopt.checker.wording import names_of, settings_in_words, subsets_in_words
from subsetopt.errors import InputError, ProofError, listing
from subsetopt.numerics.arrays import Bools, Table

DAMAGE = (zipfile.BadZipFile, struct.error, EOFError, OSError, NotImplementedError, RuntimeError)
MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError, ZeroDivisionError)
AGREEMENT = 1e-8  # between the bound and the score of a model that is called optimal


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name and the verdict before the reason of any `ProofError` in the block."""
    try:
        yield
    except ProofError as error:
        raise ProofError(f"{path} is not verified. {error}") from error


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    """Open a proof file. Whatever is wrong with it, inside the block too, becomes a `ProofError` that names it."""
    with open(path, "rb") as file, naming(path):
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except MemoryError as error:
            raise ProofError("Checking it takes more memory than there is.") from error
        except (*DAMAGE, *MALFORMED) as error:
            cause = f"{type(error).__name__}: {error}"
            raise ProofError(f"It is damaged, cut short or no proof of subsetopt ({cause}).") from error


class _Model(NamedTuple):
    """What was confirmed of the claim's model."""

    score: float
    optimal: bool
    exact_fit: bool


class _Check:
    """One check of a claim against its records. No number in either is taken on trust."""

    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.claim = numbers.claim
        claim = self.claim
        owner = np.array(self.claim["groups"])[numbers.encoding.feature_of]
        self.count = max(claim["groups"]) + 1
        self.sign = -1.0 if claim["criterion"] == "adjusted_r2" else 1.0
        self.data = data = Columns(
            numbers.raw, numbers.weights, claim["ridge"], claim["intercept"], claim["standardize"]
        )
        self.spans, self.rules = Spans(data), Rules(claim["rules"], self.count)
        self.largest = self.count if claim["largest"] is None else claim["largest"]
        held = self._mask("include")
        allowed = ~self._mask("exclude")
        varies = np.bincount(owner, ~data.constant[:-1], self.count) > 0
        lower_bounds = np.where(np.arange(self.count + 1) <= self.largest, 0.0, np.inf)
        self.root = Node(held, allowed & ~held & (varies | self.rules.needed), lower_bounds, self.rules.needed)
        usable = np.flatnonzero(allowed[owner] & ~data.constant[:-1])
        self.scores = Scores(claim, self.spans, usable, int(held.sum()), int((allowed & varies & ~held).sum()))
        self.bound = -math.inf if claim["bound"] is None else self.sign * claim["bound"]
        self.arguments = Arguments(self.spans, owner, self.rules, self.scores, self.bound, self.root)

    def _mask(self, field: str) -> Bools:
        return np.isin(np.arange(self.count), self.claim[field])

    def _check_model(self) -> _Model:
        model = self._mask("model")
        score = self.sign * self.claim["score"]
        size = int(model.sum())
        barred = (model & self._mask("exclude")) | (self.root.held & ~model)
        basis = self.arguments.basis(model).columns
        digit = 32 * U * abs(score)
        if (
            size > self.largest
            or barred.any()
            or not (self.rules.allow(model) and self.scores.is_defined(size, len(basis)))
        ):
            raise ProofError("Its model is not among the subsets that it covers.")
        value, rounding_error = self.spans.attained(basis)
        low, high = (self.scores.limit(end, size, len(basis)) for end in (score - digit, score + digit))
        exact = value <= rounding_error**2
        attained = value <= high * (1 + TOLERANCE)
        if not (exact or attained):  # the solver may have told apart columns that are taken for dependent here
            attained = self.spans.attained(self.arguments.columns_of(model))[0] <= high * (1 + TOLERANCE)
        if low > max(value, rounding_error**2) * (1 + TOLERANCE) or not (attained or exact):
            raise ProofError(f"Its model does not have the score that it claims, {self.claim['score']:.10g}.")
        if self.bound > score + digit:
            raise ProofError("Its bound is better than its own model.")
        if not attained and self.claim["criterion"]:  # the score of an exact fit is a convention
            return _Model(score=math.nan, optimal=False, exact_fit=True)
        at_bound = self.scores.limit(self.bound, size, len(basis))
        optimal = self.bound >= score - digit or at_bound >= high * (1 - AGREEMENT)
        return _Model(score=self.claim["score"], optimal=bool(optimal), exact_fit=bool(exact))

    def _rounded(self) -> tuple[tuple[str, ...], ...]:
        data = self.data
        names = self.claim["columns"]
        sets = [[column] for column in np.flatnonzero(data.constant[:-1]).tolist() if np.ptp(data.raw[column]) > 0]
        for spare, members, exact in self.spans.known:
            if not exact:
                sets.append([spare, *members[members != spare]])
        return tuple(tuple(str(names[column]) for column in columns) for columns in sets)

    def run(self, records: Iterator[Record], began: float) -> Verification:
        model = self._check_model()
        try:
            leaves = Walk(self.arguments).follow(records)
        except ProofError as error:
            if self.arguments.refutation is None:
                raise
            better = (
                listing(names_of(self.claim, np.flatnonzero(self.arguments.refutation).tolist()), 50) or "no feature"
            )
            raise ProofError(f"Its bound is false: the subset of {better} scores better.") from error
        return Verification(
            measure=self.claim["criterion"] or "objective",
            score=model.score,
            bound=self.sign * self.bound,
            optimal=model.optimal,
            features=names_of(self.claim, self.claim["model"]),
            covers=subsets_in_words(self.claim, self.scores.most_rank),
            settings=settings_in_words(self.numbers),
            tolerance=TOLERANCE,
            rounded=self._rounded(),
            exact_fit=model.exact_fit,
            leaves=leaves,
            seconds=time.perf_counter() - began,
        )


def verify(
    path: str | os.PathLike[str], X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
) -> Verification:
    """Confirm from the data that a proof's model attains its score, and that no subset is below its bound.

    None of the solvers takes part. A proof that is wrong, damaged or for other data raises `ProofError`.

    Parameters
    ----------
    path : a file written by `BestSubset(proof=...)` or `--proof`
    X, y, sample_weight, offset : as they were given to `fit`

    Returns
    -------
    Verification

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = BestSubset(k=3, proof=f"{folder}/model.proof").fit(X, y)
    ...     checked = verify(f"{folder}/model.proof", X, y)
    >>> checked.optimal, checked.features
    (True, ('bmi', 'bp', 's5'))
    """
    began = time.perf_counter()
    with opened(path) as archive, ctx.workprec(BITS), threadpool_limits(1), np.errstate(all="ignore"):
        numbers = numbers_of(read_claim(archive), X, y, sample_weight, offset)
        return _Check(numbers).run(read_records(archive), began)
