"""Parse the part of R's grammar that formulas use. The text is never executed."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pyrlm.escaping import escape_control_characters
from pyrlm.formula.deparse import NAME_PATTERN, deparse_name, deparse_number, deparse_string
from pyrlm.limits import MAX_CHARACTERS, MAX_DEPTH


class FormulaError(ValueError):
    """A formula or R expression cannot be parsed or evaluated; the message has the location."""


class SourceLocation(NamedTuple):
    """An offset in the source text."""

    text: str
    position: int

    def make_error(self, message: str) -> FormulaError:
        """Return a one-line error that quotes the text around this location."""
        start, stop = max(self.position - 60, 0), self.position + 60
        excerpt = " ".join(self.text[start:stop].split())
        excerpt = "..." * (start > 0) + excerpt + "..." * (stop < len(self.text))
        message = f'at character {self.position + 1} of "{excerpt}": {message}'
        return FormulaError(escape_control_characters(message))


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """An expression. ``label`` is R's deparsed text, which names its columns."""

    label: str
    location: SourceLocation
    children: tuple[Node, ...] = ()

    def walk(self) -> Iterator[Node]:
        """Yield this node and its descendants, in preorder."""
        yield self
        for child in self.children:
            yield from child.walk()

    def iter_names(self) -> Iterator[Name]:
        return (node for node in self.walk() if isinstance(node, Name))


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Node):
    """A number, string, ``TRUE``, ``FALSE``, ``NA`` or ``NULL``."""

    value: float | str | bool | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Name(Node):
    """A column: ``x`` has the path ``("x",)``; ``d$x`` and ``d[["x"]]`` have ``("d", "x")``."""

    path: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Node):
    """A function call, with a keyword or ``None`` for each child."""

    function: str
    keywords: tuple[str | None, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Index(Node):
    """The first child indexed by ``[``, ``[[`` or ``$``. An empty index has the label ""."""

    operator: str
    keywords: tuple[str | None, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Unary(Node):
    """``-x``, ``+x``, ``!x``, ``~x`` or, with the operator ``(``, ``(x)``."""

    operator: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Chain(Node):
    """Left-associative operands of one precedence; flat, so that a long sum has depth 1."""

    operators: tuple[str, ...]


_TOKEN_REGEX = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{NAME_PATTERN})
    |(?P<backticks>`(?:[^`\\]|\\.)+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>%in%|%%|%/%|\*\*|::|<-|&&|\|\||[<>=!]=|\[\[|[-+*/^:~<>=!&|(),$\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_REGEX = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r"} | {mark: mark for mark in "\\'\"` "}

_BINARY_PRECEDENCE = {"~": 1, "|": 2, "&": 3} | dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], 5)
_BINARY_PRECEDENCE |= {"+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9}
_BINARY_PRECEDENCE |= {"^": 11}
_UNARY_PRECEDENCE = {"~": 1, "!": 4, "+": 10, "-": 10}
_UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})
_CONSTANTS: dict[str, float | bool | None] = {"TRUE": True, "FALSE": False, "NULL": None}
_CONSTANTS |= {"NA": math.nan, "NaN": math.nan, "Inf": math.inf}
_HINTS = {
    "=": "; equality is ==",
    "<-": "; to compare with a negative number, write x < -1",
    "&&": "; use &",
    "||": "; use |",
} | dict.fromkeys("\"'`", "; it is never closed")


class _Token(NamedTuple):
    kind: str
    text: str
    location: SourceLocation

    def make_error(self) -> FormulaError:
        if self.kind == "end":
            return self.location.make_error("the text ends too early")
        hint = _HINTS.get(self.text, "")
        if self.kind == "name" or self.text == "_":
            hint = "; a non-syntactic name needs backticks, as in `my var`"
        return self.location.make_error(f"unexpected {self.text!r}{hint}")

    def unquote(self) -> str:
        def unescape(match: re.Match[str]) -> str:
            if len(match[1]) > 1:
                return chr(int(match[1][1:], 16))
            if match[1] not in _ESCAPED_CHARACTERS:
                raise self.location.make_error(f"unknown escape {match[0]!r}")
            return _ESCAPED_CHARACTERS[match[1]]

        return self.text if self.kind == "name" else _ESCAPE_REGEX.sub(unescape, self.text[1:-1])


def _tokenize(text: str) -> Iterator[_Token]:
    position = 0
    while position < len(text):
        location = SourceLocation(text=text, position=position)
        match = _TOKEN_REGEX.match(text, position)
        if match is None:
            raise _Token(kind="unknown", text=text[position], location=location).make_error()
        if match.lastgroup != "space":
            token_text = "^" if match[0] == "**" else match[0]
            yield _Token(kind=str(match.lastgroup), text=token_text, location=location)
        position = match.end()
    yield _Token(kind="end", text="", location=SourceLocation(text=text, position=position))


class _Parser:
    """Precedence climbing over a stack of tokens, with the next token on top."""

    def __init__(self, text: str) -> None:
        self.stack = list(_tokenize(text))[::-1]

    def accept(self, operator: str) -> bool:
        """Pop the next token if it is `operator`, and return whether it was."""
        return self.stack[-1].text == operator and bool(self.stack.pop())

    def expect(self, operator: str) -> None:
        if not self.accept(operator):
            raise self.stack[-1].make_error()

    def parse_expression(self, depth: int, min_precedence: int = 0) -> Node:
        """Parse operands, and every operator whose precedence exceeds `min_precedence`."""
        if depth > MAX_DEPTH:
            raise _make_depth_error(self.stack[-1].location)
        left = self.parse_indexing(self.parse_operand(depth + 1), depth + 1)
        while (precedence := _BINARY_PRECEDENCE.get(self.stack[-1].text, 0)) > min_precedence:
            operands, label = [left], [left.label]
            operators: list[str] = []
            while _BINARY_PRECEDENCE.get(self.stack[-1].text) == precedence:
                if operators and precedence in (_BINARY_PRECEDENCE["<"], _BINARY_PRECEDENCE["~"]):
                    raise self.stack[-1].make_error()
                operator = self.stack.pop().text
                # Only ^ is right-associative.
                right = self.parse_expression(depth + 1, precedence - (operator == "^"))
                operands.append(right)
                operators.append(operator)
                label += [operator if operator in _UNSPACED else f" {operator} ", right.label]
            left = Chain(
                label="".join(label),
                location=left.location,
                children=tuple(operands),
                operators=tuple(operators),
            )
        return left

    def parse_operand(self, depth: int) -> Node:
        token = self.stack.pop()
        location = token.location
        if token.kind == "number":
            number = float(token.text.removesuffix("L"))
            return Constant(label=deparse_number(number), location=location, value=number)
        if token.kind == "string":
            string = token.unquote()
            return Constant(label=deparse_string(string), location=location, value=string)
        if token.text in _CONSTANTS:
            return Constant(label=token.text, location=location, value=_CONSTANTS[token.text])
        if token.kind in ("name", "backticks"):
            return self.parse_name_or_call(token, depth)
        if token.text == "(":
            inner = self.parse_expression(depth)
            self.expect(")")
            return Unary(
                label=f"({inner.label})", location=location, children=(inner,), operator="("
            )
        if token.text in _UNARY_PRECEDENCE:
            inner = self.parse_expression(depth, _UNARY_PRECEDENCE[token.text])
            label = token.text + inner.label
            return Unary(label=label, location=location, children=(inner,), operator=token.text)
        raise token.make_error()

    def parse_name(self) -> str:
        token = self.stack.pop()
        if token.kind not in ("name", "backticks"):
            raise token.make_error()
        return token.unquote()

    def parse_name_or_call(self, first: _Token, depth: int) -> Node:
        name = first.unquote()
        if self.accept("::"):
            function = self.parse_name()
            if name not in ("base", "stats", "splines"):
                raise first.location.make_error(f"unknown function {name}::{function}")
            self.expect("(")
            return self.parse_call(f"{name}::{function}", function, first.location, depth)
        if self.accept("("):
            return self.parse_call(deparse_name(name), name, first.location, depth)
        return Name(label=deparse_name(name), location=first.location, path=(name,))

    def parse_call(self, prefix: str, function: str, location: SourceLocation, depth: int) -> Call:
        text, children, keywords = self.parse_arguments(")", depth)
        label = f"{prefix}({text})"
        return Call(
            label=label, location=location, children=children, function=function, keywords=keywords
        )

    def parse_arguments(
        self, closer: str, depth: int
    ) -> tuple[str, tuple[Node, ...], tuple[str | None, ...]]:
        """Parse up to and including `closer`. Return the deparsed text, the nodes and keywords."""
        nodes: list[Node] = []
        keywords: list[str | None] = []
        if closer == ")" and self.accept(closer):
            return "", (), ()
        while not nodes or self.accept(","):
            has_keyword = len(self.stack) > 1 and self.stack[-2].text == "="
            keywords.append(self.parse_name() if has_keyword else None)
            if has_keyword:
                self.expect("=")
            if closer == "]" and self.stack[-1].text in (",", "]"):
                nodes.append(Constant(label="", location=self.stack[-1].location, value=None))
            else:
                nodes.append(self.parse_expression(depth))
        self.expect(closer)
        pairs = zip(keywords, nodes, strict=True)
        text = ", ".join(f"{deparse_name(k)} = {n.label}" if k else n.label for k, n in pairs)
        return text, tuple(nodes), tuple(keywords)

    def parse_indexing(self, target: Node, depth: int) -> Node:
        """Apply each ``[``, ``[[`` and ``$`` that follows `target`."""
        if (operator := self.stack[-1].text) not in ("[", "[[", "$"):
            return target
        location = self.stack.pop().location
        if depth > MAX_DEPTH:
            raise _make_depth_error(location)
        indices: tuple[Node, ...]
        keywords: tuple[str | None, ...]
        if operator == "$":
            name = self.parse_name()
            indices, keywords = (Constant(label="$", location=location, value=name),), (None,)
            label = f"{target.label}${deparse_name(name)}"
        else:
            text, indices, keywords = self.parse_arguments("]", depth)
            label = target.label + operator + text + "]" * len(operator)
            if operator == "[[":
                self.expect("]")
        key = indices[0].value if len(indices) == 1 and isinstance(indices[0], Constant) else None
        node: Node
        if isinstance(target, Name) and operator != "[" and isinstance(key, str):
            node = Name(label=label, location=target.location, path=(*target.path, key))
        else:
            children = (target, *indices)
            node = Index(
                label=label,
                location=target.location,
                children=children,
                operator=operator,
                keywords=keywords,
            )
        return self.parse_indexing(node, depth + 1)


def _make_depth_error(location: SourceLocation) -> FormulaError:
    return location.make_error(f"the expression is nested more than {MAX_DEPTH} deep")


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Node:
    """Parse one R expression."""
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(
            f"the formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
        )
    parser = _Parser(text)
    tree = parser.parse_expression(depth=0)
    parser.expect("")
    # Left operands add tree depth without adding recursion depth, so check the tree too.
    nodes = [tree]
    for _ in range(MAX_DEPTH + 1):
        if not (nodes := [*node.children for node in nodes]):
            return tree
    raise _make_depth_error(nodes[0].location)
