"""Expand a formula's operators into an ordered list of terms, as R's ``terms`` does."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

from pyrlm.formula.deparse import deparse_name
from pyrlm.formula.parser import Call, Chain, Constant, Name, Node, Unary, parse_expression
from pyrlm.limits import MAX_TERMS

# A term is the set of the indices of its variables.
Term = frozenset[int]

_FORMULA_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})
# Crossing produces many duplicates, so the pair count may far exceed the term count.
_MAX_PAIRS = 200 * MAX_TERMS


@dataclass(frozen=True, eq=False)
class Terms:
    """An expanded formula.

    ``variables`` starts with the response and holds every expression that the formula mentions:
    in R a missing value drops its row even if the variable is subtracted again.
    """

    tree: Node
    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    offsets: tuple[int, ...]
    has_intercept: bool
    is_response_dropped: bool = False

    def get_predictors(self) -> dict[int, Node]:
        """Return the variables of the terms and offsets, by index."""
        indices = set(self.offsets).union(*self.terms)
        return {index: self.variables[index] for index in sorted(indices)}

    @cached_property
    def predictor_labels(self) -> dict[int, str]:
        return {index: node.label for index, node in self.get_predictors().items()}

    def to_state(self) -> dict[str, Any]:
        """Return plain data. The source text is kept, since labels round constants to 15 digits."""
        return {
            "formula": self.tree.location.text,
            "variables": tuple(node.label for node in self.variables),
            "columns": tuple(node.path[0] for node in self.variables if isinstance(node, Name)),
            "terms": tuple(tuple(sorted(term)) for term in self.terms),
            "offsets": self.offsets,
            "has_intercept": self.has_intercept,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Terms:
        tree = parse_expression(state["formula"])
        dot_nodes = [_make_name(column, tree) for column in state["columns"]]
        node_by_label = {node.label: node for node in reversed([*tree.walk(), *dot_nodes])}
        return cls(
            tree=tree,
            variables=tuple(node_by_label[label] for label in state["variables"]),
            terms=tuple(map(frozenset, state["terms"])),
            offsets=state["offsets"],
            has_intercept=state["has_intercept"],
        )


def _make_name(column: str, dot: Node) -> Name:
    return Name(label=deparse_name(column), location=dot.location, path=(column,))


class _TermExpander:
    """Expands the right side into terms, and records its variables and its intercept."""

    def __init__(self, response: Node, columns: tuple[str, ...]) -> None:
        self.variables = [response]
        self.indices = {response.label: 0}
        self.has_intercept = True
        response_columns = {name.path[0] for name in response.iter_names()}
        self.dot_columns = [column for column in columns if column not in response_columns]

    def register_variable(self, node: Node) -> Term:
        if node.label not in self.indices:
            self.indices[node.label] = len(self.variables)
            self.variables.append(node)
        return frozenset([self.indices[node.label]])

    def expand_node(self, node: Node, is_added: bool) -> list[Term]:
        """Return the terms of ``node``; ``is_added`` is false under an odd count of minus signs."""
        match node:
            case Constant(value=value) if value in (0, 1):
                self.has_intercept = is_added == bool(value)
                return []
            case Constant():
                raise node.location.make_error(f"{node.label} is not a term; use it inside I()")
            case Name(path=(".",)):
                names = (_make_name(column, node) for column in self.dot_columns)
                return _deduplicate(map(self.register_variable, names), node)
            case Unary(operator="(" | "+"):
                return self.expand_node(node.children[0], is_added)
            case Unary(operator="-"):
                self.expand_node(node.children[0], not is_added)
                return []
            case Chain(operators=("^",)):
                return _expand_power(self.expand_node(node.children[0], is_added), node.children[1])
            case Chain() if _FORMULA_OPERATORS.issuperset(node.operators):
                return self.expand_chain(node, is_added)
            case Chain() if "%in%" in node.operators:
                raise node.location.make_error("arithmetic next to %in% goes inside I()")
        return [self.register_variable(node)]

    def expand_chain(self, node: Chain, is_added: bool) -> list[Term]:
        terms = dict.fromkeys(self.expand_node(node.children[0], is_added))
        for symbol, operand in zip(node.operators, node.children[1:], strict=True):
            right = self.expand_node(operand, is_added != (symbol == "-"))
            if symbol == "+":
                terms.update(dict.fromkeys(right))
            elif symbol == "-":
                for term in right:
                    terms.pop(term, None)
            else:
                terms = dict.fromkeys(_combine_terms(symbol, list(terms), right, operand))
        return _deduplicate(terms, node)


def _deduplicate(terms: Iterable[Term], node: Node) -> list[Term]:
    unique_terms: dict[Term, None] = {}
    for pair_count, term in enumerate(terms):
        unique_terms[term] = None
        if len(unique_terms) > MAX_TERMS or pair_count > _MAX_PAIRS:
            raise node.location.make_error(f"the model exceeds the limit of {MAX_TERMS:,} terms")
    return list(unique_terms)


def _cross_terms(left: list[Term], right: list[Term], node: Node) -> list[Term]:
    return _deduplicate((a | b for a in left for b in right), node)


def _combine_terms(symbol: str, left: list[Term], right: list[Term], node: Node) -> list[Term]:
    if not left:
        # In R, 1*x and 1/x have no terms.
        return []
    if symbol == ":":
        return _cross_terms(left, right, node)
    if symbol == "*":
        return _deduplicate(left + right + _cross_terms(left, right, node), node)
    if symbol == "/":
        return _deduplicate(left + _cross_terms([reduce(operator.or_, left)], right, node), node)
    return _cross_terms(left, [reduce(operator.or_, right, Term())], node)


def _expand_power(base: list[Term], exponent: Node) -> list[Term]:
    order = exponent.value if isinstance(exponent, Constant) else None
    if not isinstance(order, float) or not order >= 2 or not order.is_integer():
        raise exponent.location.make_error(
            "^ crosses terms and needs an integer of at least 2; a power goes inside I()"
        )
    terms = base
    for _ in range(int(min(order - 1, len(base)))):
        terms = _cross_terms(base, terms, exponent)
    return terms


@lru_cache(maxsize=64)
def expand_formula(formula: str, columns: tuple[str, ...]) -> Terms:
    """Expand ``formula``, in which a dot stands for the ``columns`` not in the response."""
    tree = parse_expression(formula)
    if not (isinstance(tree, Chain) and tree.operators == ("~",)):
        raise tree.location.make_error("a formula has a response, a ~ and terms, as in y ~ x")
    response, right_side = tree.children
    expander = _TermExpander(response, columns)
    terms = expander.expand_node(right_side, is_added=True)
    offsets = tuple(
        index
        for index, node in enumerate(expander.variables)
        if index > 0 and isinstance(node, Call) and node.label.startswith("offset(")
    )
    model_terms = [term for term in terms if term.isdisjoint(offsets) and term != {0}]
    return Terms(
        tree=tree,
        variables=tuple(expander.variables),
        terms=tuple(sorted(model_terms, key=len)),
        offsets=offsets,
        has_intercept=expander.has_intercept,
        is_response_dropped=Term([0]) in terms,
    )
