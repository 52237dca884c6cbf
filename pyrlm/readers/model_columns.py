"""What a model's formula and expressions say about the columns of its data file."""

from collections.abc import Collection, Iterator

from pyrlm.formula.parser import Call, Name, Node, parse_expression
from pyrlm.formula.terms import expand_formula

_DATE_FUNCTIONS = ("as.Date", "as.POSIXct")


def _find_formatted_names(node: Node) -> Iterator[str]:
    """Yield the names in calls such as ``as.Date(day, format = "%d.%m.%Y")``."""
    for call in node.walk():
        is_date_call = isinstance(call, Call) and call.function in _DATE_FUNCTIONS
        if is_date_call and any("%" in argument.label for argument in call.children):
            yield from (name.path[0] for name in call.iter_names())


def _find_names_without_origin(node: Node) -> Iterator[str]:
    """Yield the names in calls of the form ``as.Date(day)``."""
    for call in node.walk():
        match call:
            case Call(function="as.Date", children=(Name() as name,)):
                yield name.path[0]


class ModelColumns:
    """The column names in a formula, which may be None, and in its weights and subset.

    Attributes
    ----------
    names
        All the names that are written out.
    formatted
        The columns that the model parses as dates with a format of its own.
    without_origin
        The columns that it passes to ``as.Date`` with no other argument.
    """

    def __init__(self, formula: str | None, expressions: Collection[str]) -> None:
        self._formula = formula
        self._expressions = [parse_expression(expression) for expression in expressions]
        nodes = (
            self._expressions
            if formula is None
            else [parse_expression(formula), *self._expressions]
        )
        self.names = {name.path[0] for node in nodes for name in node.iter_names()} - {"."}
        self.formatted = {name for node in nodes for name in _find_formatted_names(node)}
        self.without_origin = {name for node in nodes for name in _find_names_without_origin(node)}

    def select_used(self, columns: tuple[str, ...]) -> Collection[str]:
        """Return the `columns` that the fit reads; without a formula, all of them."""
        if self._formula is None:
            return set(columns)
        terms = expand_formula(self._formula, columns)
        variables = (terms.variables[0], *terms.get_predictors().values(), *self._expressions)
        return {name.path[0] for variable in variables for name in variable.iter_names()}
