"""The margins of a formula's terms, which hierarchy makes each term require."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

from subsetopt.data.formula.expressions import Expression
from subsetopt.errors import InputError

MAX_POWER = 10  # I(x^n) up to here requires the lower powers
MAX_CANDIDATES = 2_000_000  # the possible margins that are looked at, over all terms

Monomial = Counter[str]  # the power of each expression in a product, by its text


def _monomial(node: Expression) -> Monomial:
    if node.head in ("I", "positive", "*"):
        return sum(map(_monomial, node.parts), Counter())
    if node.head == "^" and node.parts[1].head == "constant" and node.parts[1].value in range(1, MAX_POWER + 1):
        exponent = int(node.parts[1].value)
        return Counter({text: power * exponent for text, power in _monomial(node.parts[0]).items()})
    return Counter([node.text])


def _divisor_count(monomial: Monomial) -> int:
    return math.prod(power + 1 for power in monomial.values())


def _proper_divisors(monomial: Monomial) -> Iterator[frozenset[tuple[str, int]]]:
    for powers in product(*(range(power + 1) for power in monomial.values())):
        if sum(powers) < monomial.total():
            yield frozenset((text, power) for text, power in zip(monomial, powers, strict=True) if power)


class Margins(Mapping[int, tuple[int, ...]]):
    """For each term, the other terms that divide it: a:b for a:b:c, and x for I(x^2).

    They can far outnumber the terms, so they are found only when hierarchy asks for them.
    """

    def __init__(self, variables: Sequence[Expression], terms: Sequence[Sequence[int]]) -> None:
        self.variables = variables
        self.terms = terms

    def __len__(self) -> int:
        return len(self.terms)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.terms)))

    def __getitem__(self, term: int) -> tuple[int, ...]:
        return self._by_term[term]

    @cached_property
    def _by_term(self) -> dict[int, tuple[int, ...]]:
        """Find each term's margins, by going through its divisors or the other terms, whichever are fewer."""
        of_variables = [_monomial(variable) for variable in self.variables]
        monomials = [sum((of_variables[variable] for variable in term), Counter()) for term in self.terms]
        if sum(min(_divisor_count(monomial), len(self)) for monomial in monomials) > MAX_CANDIDATES:
            raise InputError(
                f"The formula's terms have too many margins for hierarchy, more than {MAX_CANDIDATES:,}. Keep to "
                "products of fewer variables, as in (a + b + c)^2."
            )
        places = {frozenset(monomial.items()): place for place, monomial in enumerate(monomials)}
        margins = {}
        for term, monomial in enumerate(monomials):
            if _divisor_count(monomial) <= len(self):
                margins[term] = tuple(places[divisor] for divisor in _proper_divisors(monomial) if divisor in places)
            else:
                margins[term] = tuple(place for place in places.values() if monomials[place] < monomial)
        return margins
