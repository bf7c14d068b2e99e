"""This module compiles the tree of a Go template to Jinja statements.

A Jinja variable that is set inside a loop is lost after it, and a Go variable is not. So each Go
variable becomes a numbered slot of the Jinja namespace `v`.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from .go_syntax import Access, Block, Function, Jump, Node, Operand, Pipeline
from .go_values import MISSING, Kind, Untranslatable, Value, as_text, call, literal, message_field

_MAX_LOOP_DEPTH = 2
_MAX_PASSES = 8

Declaration = tuple[Pipeline, str]
Scope = ChainMap[str, Value]


def write_jinja(nodes: Sequence[Node], data: Mapping[str, Value]) -> tuple[list[str], set[str]]:
    """Return the statements, and the names of the fields of `data` that they read.

    A variable counts as a constant until a reachable branch assigns to it, which may make more
    branches reachable. So the tree is compiled again until a pass finds no new assignment.
    """
    root = Value(Kind.ROOT, "true", truth=True)
    assigned: dict[Declaration, Kind] = {}
    for _ in range(_MAX_PASSES):
        writer = _Writer(data, dict(assigned))
        lines = list(writer.body(nodes, ChainMap({".": root, "$": root}), loops=0))
        if writer.assigned == assigned:
            return lines, writer.read
        assigned = writer.assigned
    raise Untranslatable("has too many variables that depend on one another")


class _Writer:
    """One pass over the tree. `assigned` has the kind of each variable that is assigned to."""

    def __init__(self, data: Mapping[str, Value], assigned: dict[Declaration, Kind]) -> None:
        self._data = data
        self._slots = 0
        self._declaration_of_slot: dict[str, Declaration] = {}
        self.assigned = assigned
        self.read: set[str] = set()

    def body(self, nodes: Sequence[Node], scope: Scope, loops: int) -> Iterator[str]:
        scope = scope.new_child()
        for node in nodes:
            match node:
                case str():
                    yield _output(literal(node))
                case Pipeline(variables=()):
                    yield _output(self._evaluate(node, scope))
                case Pipeline():
                    yield self._bind(node, self._evaluate(node, scope), scope)
                case Block(keyword="range"):
                    yield from self._range(node, scope.new_child(), loops)
                case Block():
                    yield from self._branch(node, scope.new_child(), loops)
                case Jump() if loops:
                    yield f"{{% {node.keyword} %}}"
                case Jump():
                    raise Untranslatable(f"has `{node.keyword}` outside a range")

    def _branch(self, block: Block, scope: Scope, loops: int) -> Iterator[str]:
        value = self._evaluate(block.pipeline, scope)
        inner = scope.new_child()
        if block.pipeline.variables or block.keyword == "with":
            statement, value = self._store(value)
            yield statement
        if block.pipeline.variables:
            yield self._bind(block.pipeline, value, scope)
        if block.keyword == "with":
            inner["."] = value
        yield from _if_else(
            value, self.body(block.body, inner, loops), self.body(block.otherwise, scope, loops)
        )

    def _range(self, block: Block, scope: Scope, loops: int) -> Iterator[str]:
        statement, items = self._store(self._evaluate(block.pipeline, scope))
        yield statement
        loop = self._loop(block, items, scope.new_child(), loops + 1)
        # Jinja's for-else will not do, since it also runs when every iteration ends in `continue`.
        yield from _if_else(items, loop, self.body(block.otherwise, scope, loops))

    def _loop(self, block: Block, items: Value, scope: Scope, loops: int) -> Iterator[str]:
        if items.kind is not Kind.MESSAGES:
            raise Untranslatable(f"ranges over {items.kind.value}")
        if loops > _MAX_LOOP_DEPTH:
            raise Untranslatable(f"nests more than {_MAX_LOOP_DEPTH} ranges")
        item = Value(Kind.MESSAGE, f"m{loops}", truth=True)
        scope["."] = item
        yield f"{{% for {item.code} in {items.code} %}}"
        # `range $item :=` binds the item, and `range $index, $item :=` binds the index too.
        values = (item, Value(Kind.NUMBER, "loop.index0"))
        for name, value in zip(reversed(block.pipeline.variables), values, strict=False):
            yield self._set(block.pipeline, name, value, scope)
        yield from self.body(block.body, scope, loops)
        yield "{% endfor %}"

    def _bind(self, pipeline: Pipeline, value: Value, scope: Scope) -> str:
        if len(pipeline.variables) > 1:
            raise Untranslatable("sets two variables outside a range")
        return self._set(pipeline, pipeline.variables[0], value, scope)

    def _set(self, pipeline: Pipeline, name: str, value: Value, scope: Scope) -> str:
        if pipeline.declares:
            statement, stored = self._store(value)
            if kind := self.assigned.get((pipeline, name)):
                # A later assignment changes this variable, so its value is not a constant.
                kind = kind if kind is value.kind else Kind.MIXED
                stored = Value(kind, stored.code, is_built=True)
            scope[name] = stored
            self._declaration_of_slot[stored.code] = (pipeline, name)
            return statement
        variable = _look_up(name, scope)
        declaration = self._declaration_of_slot[variable.code]
        earlier_kind = self.assigned.get(declaration, value.kind)
        keeps_kind = value.kind is variable.kind and value.kind is earlier_kind
        self.assigned[declaration] = value.kind if keeps_kind else Kind.MIXED
        return f"{{% set {variable.code} = {value.code} %}}"

    def _store(self, value: Value) -> tuple[str, Value]:
        """Put a value in a new slot, so that its uses do not repeat a long expression."""
        self._slots += 1
        slot = f"v.s{self._slots}"
        return f"{{% set {slot} = {value.code} %}}", replace(value, code=slot)

    def _evaluate(self, pipeline: Pipeline, scope: Scope) -> Value:
        piped: list[Value] = []
        for first, *rest in pipeline.commands:
            if isinstance(first, Function):
                lazy_arguments = chain((self._operand(each, scope) for each in rest), piped)
                piped = [call(first.name, lazy_arguments)]
            elif rest or piped:
                raise Untranslatable("gives arguments to something that is not a function")
            else:
                piped = [self._operand(first, scope)]
        return piped[0]

    def _operand(self, operand: Operand, scope: Scope) -> Value:
        match operand:
            case Value():
                return operand
            case Function():
                return call(operand.name, ())
            case Access(start=Pipeline() as inner):
                value = self._evaluate(inner, scope)
            case _:
                value = _look_up(str(operand.start), scope)
        for name in operand.fields:
            if value.kind is Kind.ROOT:
                self.read.add(name)
                value = self._data.get(name, MISSING)
            else:
                value = message_field(value, name)
        return value


def _look_up(name: str, scope: Scope) -> Value:
    if name not in scope:
        raise Untranslatable(f"uses {name[:40]} without declaring it")
    return scope[name]


def _output(value: Value) -> str:
    """Even plain text is written as a string literal, so that Jinja reads none of it as syntax."""
    return f"{{{{ {as_text(value)} -}}}}"


def _if_else(condition: Value, body: Iterator[str], otherwise: Iterator[str]) -> Iterator[str]:
    """The branches are lazy, so one that is never taken is never translated."""
    if condition.truth is not None:
        yield from body if condition.truth else otherwise
        return
    yield f"{{% if {condition.code} %}}"
    yield from body
    if lines := list(otherwise):
        yield from ("{% else %}", *lines)
    yield "{% endif %}"
