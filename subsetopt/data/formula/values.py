"""The values of a formula's expressions in the rows of a frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.factors import respelled
from subsetopt.data.formula import bases
from subsetopt.data.formula.expressions import Expression
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats

Learnt = dict[str, tuple[float, ...]]  # knots, centres and such, by the text of the call that they belong to

MOST_DIGITS = 15  # of rounding; a double has no more
LOGICAL_LEVELS = ("0", "1")  # FALSE and TRUE
FACTORS = ("C", "factor", "relevel", "cut", "interaction")
BASES = ("bs", "ns", "poly")
KEEP_VALUES = ("I", "C", "factor", "relevel")  # they change at most how their argument is coded, or labelled
_OF_ONE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos")},
    **{"floor": np.floor, "negative": np.negative, "positive": np.positive},
    "!": lambda x: np.where(np.isnan(x), x, x == 0),
}
_OF_MANY: dict[str, Any] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod},
    **{"%/%": np.floor_divide, "pmin": np.minimum, "pmax": np.maximum},
}
_COMPARISONS: dict[str, Any] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def _learn_scale(x: Floats, options: bases.Options) -> list[float]:
    centre, scale = options.get("center", True), options.get("scale", True)
    centre = x.mean() if centre is True else float(centre)
    if isinstance(scale, bool):
        scale = np.sqrt(np.sum((x - centre) ** 2) / (len(x) - 1)) if scale else 1.0
    return [centre, float(scale) or 1.0]


def _statistic(function: Callable[[Floats], Any]) -> tuple[Any, Any]:
    return lambda x, _: [function(x)], lambda x, _, learnt: np.full(len(x), learnt[0])


# What learns from the training rows, and what applies that to any rows.
LEARNERS: dict[str, tuple[Any, Any]] = {
    "bs": (bases.learn_bs, bases.bs),
    "ns": (bases.learn_ns, bases.ns),
    "poly": (bases.learn_poly, bases.poly),
    "scale": (_learn_scale, lambda x, _, learnt: (x - learnt[0]) / learnt[1]),
    "center": (lambda x, _: [x.mean()], lambda x, _, learnt: x - learnt[0]),
    "mean": _statistic(np.mean),
    "median": _statistic(np.median),
    "min": _statistic(np.min),
    "max": _statistic(np.max),
    "sd": _statistic(lambda x: x.std(ddof=1)),
}


def label(value: Any) -> str:
    """A value as a level's name, which is the same for 4 and 4.0."""
    whole = isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()
    return str(int(value)) if whole else str(value)


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "biuf"


def labels_of(values: pd.Series) -> pd.Series:
    """Return the values as level names, with NaN where one is missing. Booleans become 0 and 1."""
    codes, distinct = pd.factorize(values.astype(float) if values.dtype.kind == "b" else values)
    return pd.Series(np.array([*map(label, distinct), np.nan], dtype=object)[codes], values.index, dtype=object)


def own_order(values: pd.Series) -> list[str]:
    """Return a column's levels in order: as declared if it is categorical, and otherwise sorted."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return list(dict.fromkeys(map(label, values.cat.categories)))
    if is_numeric(values):
        return labels_of(values.dropna().drop_duplicates().sort_values()).tolist()
    return sorted(labels_of(values).dropna().unique())


def listed(constant: Any) -> tuple[Any, ...]:
    return constant if isinstance(constant, tuple) else (constant,)


def makes_factor(node: Expression) -> bool:
    """Decide whether this is a call that returns a factor, whatever its argument holds."""
    if node.head == "I":
        return makes_factor(node.parts[0])
    return node.head in FACTORS and node.options.get("labels") is not False


def is_labelled(node: Expression) -> bool:
    return node.head == "factor" and "labels" in node.options


@dataclass(frozen=True)
class Scope:
    """A frame in which expressions are evaluated, with the parameters that only training rows may add to."""

    frame: pd.DataFrame
    learnt: Learnt
    training: bool = False

    def values(self, node: Expression) -> pd.Series:
        """Evaluate an expression as numbers or text. Values are NaN or infinite where it is undefined."""
        if node.head == "column":
            return self._column(node.value)
        if node.head in KEEP_VALUES and not is_labelled(node):
            return self.values(node.parts[0])
        if node.head in BASES:
            raise InputError(f"{node.text} has several columns, so it cannot be part of another expression.")
        return pd.Series(self._checked(node), self.frame.index)

    def numbers(self, node: Expression) -> Floats:
        values = self.values(node)
        if is_numeric(values):
            return values.to_numpy(np.float64, na_value=np.nan)
        text = values.astype(str).str.lower().replace({"true": "1", "false": "0"})
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if (words := np.isnan(numbers)).any():
            raise InputError(
                f"The formula needs numbers in {node.name!r}, but row {values.index[words][0]} has "
                f"{str(values[words].iloc[0])!r}."
            )
        return numbers

    def is_logical(self, node: Expression) -> bool:
        """Decide whether the expression has R's type logical. Here its values may be the numbers 0 and 1."""
        if node.head == "column":
            return bool(self._column(node.value).dtype.kind == "b")
        if node.head == "constant":
            return isinstance(node.value, bool)
        unscaled = node.head == "scale" and node.options.get("center") is node.options.get("scale") is False
        if node.head == "I" or unscaled:
            return self.is_logical(node.parts[0])
        if node.head == "ifelse":
            return self.is_logical(node.parts[1]) and self.is_logical(node.parts[2])
        return node.head in (*_COMPARISONS, "%in%", "&", "|", "!")

    def block(self, node: Expression) -> Floats:
        """Evaluate a numeric variable as a matrix: one column, or several for a spline or a polynomial."""
        return self._checked(node) if node.head in BASES else self.numbers(node)[:, None]

    def finite(self, node: Expression, values: Floats) -> Floats:
        """Return these values of the expression, or raise an error if one is not finite."""
        if (undefined := ~np.isfinite(values).all(axis=tuple(range(1, values.ndim)))).any():
            raise self.undefined(node, int(undefined.argmax()))
        return values

    def undefined(self, node: Expression, row: int) -> InputError:
        cells = " and ".join(f"{name!r} is {label(self.frame[name].iloc[row])}" for name in node.columns)
        return InputError(
            f"{node.text} is undefined or infinite in row {self.frame.index[row]}, where {cells or 'it is constant'}. "
            "Change the formula, or leave out such rows."
        )

    def remembered(self, node: Expression, learn: Callable[[], Any]) -> Floats:
        if self.training and node.text not in self.learnt:
            self.learnt[node.text] = tuple(map(float, learn()))
        return np.array(self.learnt[node.text])

    def _column(self, name: str) -> pd.Series:
        if name not in self.frame.columns:
            raise InputError(f"X lacks the column {name!r}, which the formula needs.")
        values = self.frame[name]
        if values.hasnans:
            raise InputError(
                f"X has NaN (a missing value) in column {name!r}, row {values.isna().idxmax()}. "
                "Drop or fill in such rows first."
            )
        return values

    def _checked(self, node: Expression) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._computed(node)
        except InputError:
            raise
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"{node.text} cannot be computed: {error}.") from error

    def _computed(self, node: Expression) -> Any:
        head, parts = node.head, node.parts
        if head == "constant":
            return np.full(len(self.frame), node.value, dtype=object if isinstance(node.value, str) else float)
        if head == "log":
            return np.log(self.numbers(parts[0])) / np.log(float(node.options.get("base", np.e)))
        if head in _OF_ONE:
            return _OF_ONE[head](self.numbers(parts[0]))
        if head in _OF_MANY:
            return reduce(_OF_MANY[head], map(self.numbers, parts))
        if head in ("&", "|"):
            return _connected(head, np.array([self.numbers(part) for part in parts]))
        if head in _COMPARISONS or head == "%in%":
            return self._test(node)
        if head in LEARNERS:
            (learn, apply) = LEARNERS[head]
            x = self.numbers(parts[0])
            return apply(x, node.options, self.remembered(node, lambda: learn(self.finite(parts[0], x), node.options)))
        if head == "ifelse":
            test, yes, no = self.numbers(parts[0]), self.values(parts[1]), self.values(parts[2])
            return np.where(np.isnan(test), np.nan, np.where(test != 0, yes.to_numpy(), no.to_numpy()))
        if head == "cut":
            return _intervals(self.numbers(parts[0]), node.options)
        if head == "round":
            return _rounded(self.numbers(parts[0]), node.options.get("digits", 0))
        if head == "as.numeric":
            return self._as_numeric(node)
        if head == "factor":
            return self._labelled(node)
        if head == "interaction":
            return self._interaction(node)
        place = "a term of its own" if head in ("offset", "strata") else "the whole left side"
        raise InputError(f"{node.text} must be {place} in the formula.")

    def _positions(self, node: Expression, levels: Callable[[], list[str]]) -> tuple[pd.Series, Floats]:
        """Return the argument's values as level names, and their positions, from 0, among the training rows' `levels`.

        `learnt` holds the number of levels under the call's text, and each level's position under "text=level".
        """
        prefix = f"{node.text}="
        if self.training and node.text not in self.learnt:
            order = levels()
            self.learnt[node.text] = (float(len(order)),)
            self.learnt.update({prefix + level: (float(place),) for place, level in enumerate(order)})
        known = {key.removeprefix(prefix): place[0] for key, place in self.learnt.items() if key.startswith(prefix)}
        names = labels_of(self.values(node.parts[0]))
        return names, respelled(names, list(known)).map(known).to_numpy(np.float64)

    def _as_numeric(self, node: Expression) -> Floats:
        """Return numbers as they are, text as the numbers that it spells, and a factor as its codes from 1."""
        (part,) = node.parts
        if self.training and (makes_factor(part) or isinstance(self.values(part).dtype, pd.CategoricalDtype)):
            return self._positions(node, lambda: _coded_levels(self, part))[1] + 1
        if self.remembered(node, tuple).size:
            return self._positions(node, list)[1] + 1
        return self.numbers(part)

    def _labelled(self, node: Expression) -> Any:
        """Return factor(x, levels, labels). A new value gets a level that no label can be mistaken for."""
        unlabelled = replace(node, options={name: value for name, value in node.options.items() if name == "levels"})
        values, positions = self._positions(node, lambda: _coded_levels(self, unlabelled))
        count = int(self.learnt[node.text][0])
        names = list(map(label, listed(node.options["labels"])))
        if len(names) == 1 and count > 1:
            names = [f"{names[0]}{number + 1}" for number in range(count)]
        if len(names) != count:
            raise ValueError(
                f"it has {count} levels but {len(names)} labels, for {listing(values.dropna().unique().tolist())}"
            )
        unlisted = np.isnan(positions) & values.notna()
        if self.training and unlisted.any():
            raise InputError(
                f"{node.text} does not list {values[unlisted].iloc[0]!r}, which row {unlisted.idxmax()} has."
            )
        labelled = pd.Series(positions, values.index).map(dict(enumerate(names))).astype(object)
        labelled = labelled.mask(unlisted, values + " (unlabelled)")
        return pd.Categorical(labelled, list(dict.fromkeys([*names, *labelled[unlisted]])))

    def _interaction(self, node: Expression) -> Any:
        """Return one factor of the combinations that occur. As in R, the first argument's levels vary fastest."""
        separator = node.options.get("sep", ".")
        if not isinstance(separator, str):
            raise ValueError("sep must be a text in quotes")
        names = [labels_of(self.values(part)) for part in node.parts]
        joined = reduce(lambda left, right: left + separator + right, names)
        if not self.training:
            return joined
        codes = [
            pd.Index(level_order(self, part)[0]).get_indexer(values)
            for part, values in zip(node.parts, names, strict=True)
        ]
        return pd.Categorical(joined, joined.iloc[np.lexsort(codes)].dropna().unique())

    def _among(self, test: Expression, node: Expression, constants: tuple[Any, ...]) -> Any:
        """Whether each row of `node` has one of these values, for the `test` that asks.

        Another spelling of a value counts, as 1.0 for 1, unless the training rows have both as levels of their own.
        """
        labels = labels_of(self.values(node))
        wanted = [label(value) for value in constants]
        alike = respelled(labels, wanted)
        if self.training:
            present = {level.casefold(): level for level in labels.dropna().unique()}
            for value in set(wanted) - set(alike):
                if value.casefold() in present:
                    raise InputError(
                        f"The formula asks for {value!r}, but {node.name!r} has {present[value.casefold()]!r}."
                    )
            if labels.nunique() > alike.nunique():
                self.learnt[test.text] = ()
        spelling_matters = test.text in self.learnt
        return (labels if spelling_matters else alike).isin(wanted).to_numpy()

    def _test(self, node: Expression) -> Floats:
        """Evaluate a comparison or %in% as 1 or 0, and as NaN where an operand is missing."""
        operands = [self.values(part) for part in node.parts]
        equality = node.head in ("==", "!=")
        texts = [part for part in node.parts if part.head == "constant" and isinstance(part.value, str)]
        if node.head == "%in%":
            result = self._among(node, node.parts[0], listed(node.value))
        elif equality and texts:
            other = node.parts[0] if node.parts[1] is texts[0] else node.parts[1]
            result = self._among(node, other, (texts[0].value,)) == (node.head == "==")
        elif equality and not any(map(is_numeric, operands)):
            result = _COMPARISONS[node.head](*(labels_of(operand).to_numpy() for operand in operands))
        else:
            result = _COMPARISONS[node.head](*map(self.numbers, node.parts))
        return np.where(np.any([operand.isna() for operand in operands], axis=0), np.nan, result.astype(float))


def level_order(scope: Scope, node: Expression) -> tuple[list[str], str | None]:
    """Return a factor's levels in order, and its reference level if the formula names one.

    Nested calls apply from the inside out, as in relevel(factor(x, levels=...), ref=...).
    """
    if node.head not in KEEP_VALUES:
        return list(LOGICAL_LEVELS) if scope.is_logical(node) else own_order(scope.values(node)), None
    order, reference = level_order(scope, node.parts[0])
    if is_labelled(node):
        order = own_order(scope.values(node))
        reference = None
    elif "levels" in node.options:
        given = [label(level) for level in listed(node.options["levels"])]
        unlisted = [level for level in order if level not in given]
        alike = respelled(pd.Series(given, dtype=object), unlisted)  # TRUE for 1, or 1 for "1.0"
        order = [level if level in order else other for level, other in zip(given, alike, strict=True)]
        order = list(dict.fromkeys(order))
        reference = None
    if "ref" in node.options:
        reference = respelled(pd.Series([label(node.options["ref"])]), order)[0]
        order = sorted(order, key=lambda level: level != reference)
    return order, reference


def _coded_levels(scope: Scope, node: Expression) -> list[str]:
    """Return the levels that R numbers. Its `factor` drops those that no row has, unless they are listed."""
    order = level_order(scope, node)[0]
    if node.head != "factor" or "levels" in node.options:
        return order
    present = set(labels_of(scope.values(node)))
    return [level for level in order if level in present]


def _rounded(x: Floats, digits: Any) -> Floats:
    """Round as R does: to the nearer of the two candidates, and to the even one only if they are equally near."""
    if digits not in range(-MOST_DIGITS, MOST_DIGITS + 1):
        raise ValueError(f"digits must be a whole number from -{MOST_DIGITS} to {MOST_DIGITS}")
    scale = 10.0**digits
    steps = np.floor(x * scale)
    below, above = steps / scale, np.ceil(x * scale) / scale
    return np.where((x - below < above - x) | ((x - below == above - x) & (steps % 2 == 0)), below, above)


def _connected(operator: str, operands: Floats) -> Floats:
    """Apply & or | in R's three-valued logic: one operand can settle the result, though another is undefined."""
    undefined = np.isnan(operands)
    settling = operator == "|"
    settled = (((operands != 0) == settling) & ~undefined).any(axis=0)
    otherwise = np.where(undefined.any(axis=0), np.nan, float(not settling))
    return np.where(settled, float(settling), otherwise)


def _intervals(x: Floats, options: bases.Options) -> Any:
    """Return R's cut: a factor of intervals, or with labels=FALSE their numbers."""
    breaks = np.sort(np.array(listed(options.get("breaks", ())), dtype=float))
    if len(breaks) < 2:
        raise ValueError("give the breaks themselves, as in c(0, 40, 65, Inf)")
    if (breaks[1:] == breaks[:-1]).any():
        raise ValueError("the breaks must all differ")
    right = bool(options.get("right", True))
    count = len(breaks) - 1
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    brackets = ["(]" if right else "[)"] * count
    if options.get("include.lowest", False):
        outermost = 0 if right else count - 1
        codes[x == breaks[0 if right else -1]] = outermost
        brackets[outermost] = "[]"
    codes[codes == count] = -1  # beyond the last break, or NaN
    if options.get("labels") is False:
        return np.where(codes < 0, np.nan, codes + 1)
    names = [
        f"{pair[0]}{low:.12g},{high:.12g}{pair[1]}".replace("inf", "Inf")
        for pair, (low, high) in zip(brackets, pairwise(breaks), strict=True)
    ]
    names = [label(name) for name in listed(options.get("labels", tuple(names)))]
    if len(names) != count:
        raise ValueError(f"it has {count} intervals but {len(names)} labels")
    levels = list(dict.fromkeys(names))  # intervals that share a label are one level
    level_codes = np.array([*map(levels.index, names), -1])
    return pd.Categorical.from_codes(level_codes[codes], levels, ordered=True)
