"""The algebra of a formula's right side: how its signs expand into terms, by R's rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from subsetopt.data.formula.expressions import Expression
from subsetopt.data.formula.syntax import Call, Infix, Node, Prefix, spelled, without_parentheses
from subsetopt.data.formula.tokens import Token
from subsetopt.errors import InputError

# The most variables in all the products that one formula forms, repeats included. It is what `.^2` takes on 1,000
# columns. It is checked before each multiplication, so a formula of millions of terms is refused at once.
MAX_MULTIPLIED = 2_000_000
DOT = Token("name", ".")

Term = tuple[str, ...]  # the texts of the variables that it multiplies, in the order in which they were written
Terms = dict[Term, Term]  # by the sorted texts, so that a:b and b:a are one term


def _distinct(terms: Iterable[Term]) -> Terms:
    """Keep the first spelling of each term, with each of its variables once."""
    distinct: Terms = {}
    for term in terms:
        variables = tuple(dict.fromkeys(term))
        distinct.setdefault(tuple(sorted(variables)), variables)
    return distinct


def _add(terms: Terms, others: Terms) -> Terms:
    for key, term in others.items():
        terms.setdefault(key, term)
    return terms


def _product_of_all(terms: Terms) -> Terms:
    return _distinct([tuple(variable for term in terms.values() for variable in term)])


def _least_product_count(first: Terms, steps: Sequence[tuple[str, Terms]]) -> int:
    """Count the products of a run such as a * b * c without forming them, as far as its operands share no variable."""
    count = len(first)
    seen = {variable for term in first for variable in term}
    products = 0
    for operator, terms in steps:
        variables = {variable for term in terms for variable in term}
        if operator not in ("*", ":") or not seen.isdisjoint(variables):
            break
        seen |= variables
        products = count * len(terms)
        count = products if operator == ":" else count + len(terms) + products
    return products


def _check_size(multiplied: int) -> None:
    if multiplied > MAX_MULTIPLIED:
        raise InputError(
            f"The formula expands to too many terms: its products have more than {MAX_MULTIPLIED:,} variables in all. "
            "Name fewer columns, or keep to the pairs, as in (a + b + c)^2."
        )


def _is_variable(node: Node) -> bool:
    return isinstance(node, Call) or (isinstance(node, Token) and node.kind in ("name", "quoted") and node != DOT)


def variables_in(node: Node) -> list[Node]:
    """List what the algebra takes as it stands: the columns and calls between its signs."""
    node = without_parentheses(node)
    if isinstance(node, Prefix):
        return variables_in(node.operand)
    if isinstance(node, Infix):
        return [variable for operand in node.operands for variable in variables_in(operand)]
    return [node] if _is_variable(node) else []


def _not_algebra(sign: str) -> InputError:
    if sign == "|":
        return InputError(
            "A formula takes | only in one added term such as (1 | hospital), of one column.",
            "For random slopes, set random_slopes.",
            "For random slopes, use --random-slopes.",
        )
    return InputError(
        f"The formula has {sign} between its terms. Put arithmetic and comparisons inside I(), and a column's name in "
        "backticks."
    )


class Expansion:
    """The expansion of one right side. `read` gives a variable's meaning, and `dot` is what the dot stands for.

    A 1 or a 0 is no term. Wherever it stands, it switches the intercept on or off, and the last one decides.
    """

    def __init__(self, read: Callable[[Node], Expression], dot: Sequence[Expression]) -> None:
        self.read = read
        self.dot = dot
        self.variables = {variable.text: variable for variable in dot}
        self.intercept = True
        self.multiplied = 0

    def terms(self, node: Node) -> list[list[Expression]]:
        """Return the variables of each term. Main effects come first, then pairs, and so on."""
        terms = sorted(self._expand(node, removing=False).values(), key=len)
        return [[self.variables[text] for text in term] for term in terms]

    def _expand(self, node: Node, removing: bool) -> Terms:
        """Expand a node into terms. `removing` says whether an odd number of minus signs govern it."""
        node = without_parentheses(node)
        if _is_variable(node):
            variable = self.read(node)
            self.variables[variable.text] = variable
            return _distinct([(variable.text,)])
        if node == DOT:
            return _distinct((variable.text,) for variable in self.dot)
        if isinstance(node, Token) and node.kind == "number":
            if float(node.value) not in (0, 1):
                raise InputError(
                    f"The formula has {node} as a term, or multiplies a term by a number. Put arithmetic inside I()."
                )
            self.intercept = (float(node.value) == 1) != removing
            return {}
        if isinstance(node, Prefix) and node.operator == "+":
            return self._expand(node.operand, removing)
        if isinstance(node, Prefix) and node.operator == "-":  # there is nothing before it to remove terms from
            self._expand(node.operand, not removing)
            return {}
        if isinstance(node, Infix):
            terms = self._expand(node.operands[0], removing)
            if node.operators == ("^",):
                return self._power(terms, node)
            steps = [
                (operator, self._expand(operand, removing != (operator == "-")))
                for operator, operand in zip(node.operators, node.operands[1:], strict=True)
            ]
            _check_size(_least_product_count(terms, steps))
            for operator, operand_terms in steps:
                terms = self._combine(terms, operator, operand_terms)
            return terms
        raise _not_algebra(node.operator if isinstance(node, Prefix) else spelled(node))

    def _combine(self, left: Terms, operator: str, right: Terms) -> Terms:
        """Apply a binary operator. `left` may be changed in place."""
        if operator == "+":
            return _add(left, right)
        if operator == "-":
            for key in right:
                left.pop(key, None)
            return left
        if operator not in (":", "*", "/", "%in%"):
            raise _not_algebra(operator)
        if not left or not right:
            raise InputError(
                f"The formula has no term on one side of {operator}, or multiplies a term by a number. Put arithmetic "
                "inside I()."
            )
        if operator == ":":
            return self._products(left, right)
        if operator == "%in%":
            return self._products(left, _product_of_all(right))
        if operator == "/":
            return _add(left, self._products(_product_of_all(left), right))
        products = self._products(left, right)
        return _add(_add(left, right), products)

    def _products(self, left: Terms, right: Terms) -> Terms:
        self.multiplied += len(right) * sum(map(len, left)) + len(left) * sum(map(len, right))
        _check_size(self.multiplied)
        return _distinct(one + other for one in left.values() for other in right.values())

    def _power(self, terms: Terms, node: Infix) -> Terms:
        if _is_variable(node.operands[0]):
            base = spelled(node.operands[0])
            raise InputError(f"In a formula {spelled(node)} is just {base}. Write I({spelled(node)}).")
        exponent = without_parentheses(node.operands[1])
        power = float(exponent.value) if isinstance(exponent, Token) and exponent.kind == "number" else 0.0
        if power < 1 or not power.is_integer():
            raise InputError(f"The formula has {spelled(node)}, but a power of terms must be a whole number from 1.")
        result = terms
        for _ in range(int(power) - 1):
            previous = result
            result = self._products(terms, previous)
            if list(result) == list(previous):
                break
        return result
