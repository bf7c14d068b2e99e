"""Writes a Go template's tree as Jinja statements, which keep their state in the namespace `v`."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .go_syntax import (
    Access,
    Block,
    Function,
    Jump,
    Literal,
    Node,
    Operand,
    Pipeline,
    Untranslatable,
)
from .go_values import MISSING, Kind, Value, as_text, call, literal, message_field

_MAX_LOOP_DEPTH = 2
_MAX_PASSES = 8

Declaration = tuple[Pipeline, str]


@dataclass(frozen=True)
class _Variable:
    value: Value
    declaration: Declaration | None = None


Scope = ChainMap[str, _Variable]


def write_jinja(nodes: Sequence[Node], data: Mapping[str, Value]) -> tuple[list[str], set[str]]:
    """The statements, and which fields of `data` they read.

    A variable counts as fixed until a live branch assigns to it, which may bring more branches to
    life. So the tree is written again until nothing new is learnt.
    """
    root = _Variable(Value(Kind.ROOT, "true", truth=True))
    assigned: dict[Declaration, Kind] = {}
    for _ in range(_MAX_PASSES):
        writer = _Writer(data, dict(assigned))
        lines = list(writer.body(nodes, ChainMap({".": root, "$": root}), loops=0))
        if writer.assigned == assigned:
            return lines, writer.read
        assigned = writer.assigned
    raise Untranslatable("has too many variables that depend on one another")


class _Writer:
    def __init__(self, data: Mapping[str, Value], assigned: dict[Declaration, Kind]) -> None:
        self._data = data
        self._slots = 0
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
        value, inner = self._evaluate(block.pipeline, scope), scope.new_child()
        if block.pipeline.variables or block.keyword == "with":
            statement, value = self._store(value)
            yield statement
        if block.pipeline.variables:
            yield self._bind(block.pipeline, value, scope)
        if block.keyword == "with":
            inner["."] = _Variable(value)
        yield from _choose(
            value, self.body(block.body, inner, loops), self.body(block.otherwise, scope, loops)
        )

    def _range(self, block: Block, scope: Scope, loops: int) -> Iterator[str]:
        statement, items = self._store(self._evaluate(block.pipeline, scope))
        yield statement
        loop = self._loop(block, items, scope.new_child(), loops + 1)
        # Not Jinja's for-else, which also runs when every turn ends in `continue`.
        yield from _choose(items, loop, self.body(block.otherwise, scope, loops))

    def _loop(self, block: Block, items: Value, scope: Scope, loops: int) -> Iterator[str]:
        if items.kind is not Kind.MESSAGES:
            raise Untranslatable(f"ranges over {items.kind.value}")
        if loops > _MAX_LOOP_DEPTH:
            raise Untranslatable(f"nests more than {_MAX_LOOP_DEPTH} ranges")
        item = Value(Kind.MESSAGE, f"m{loops}", truth=True)
        scope["."] = _Variable(item)
        yield f"{{% for {item.code} in {items.code} %}}"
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
                stored = Value(
                    kind if kind is value.kind else Kind.MIXED, stored.code, is_built=True
                )
            scope[name] = _Variable(stored, (pipeline, name))
            return statement
        variable = _look_up(name, scope)
        assert variable.declaration
        kinds = {
            value.kind,
            variable.value.kind,
            self.assigned.get(variable.declaration, value.kind),
        }
        self.assigned[variable.declaration] = value.kind if len(kinds) == 1 else Kind.MIXED
        return f"{{% set {variable.value.code} = {value.code} %}}"

    def _store(self, value: Value) -> tuple[str, Value]:
        """Each use then costs a name, however long the expression is."""
        self._slots += 1
        slot = f"v.s{self._slots}"
        return f"{{% set {slot} = {value.code} %}}", replace(value, code=slot)

    def _evaluate(self, pipeline: Pipeline, scope: Scope) -> Value:
        piped: list[Value] = []
        for first, *rest in pipeline.commands:
            if isinstance(first, Function):
                piped = [call(first.name, self._arguments(rest, piped, scope))]
            elif rest or piped:
                raise Untranslatable("gives arguments to something that is not a function")
            else:
                piped = [self._operand(first, scope)]
        return piped[0]

    def _arguments(
        self, operands: Sequence[Operand], piped: Sequence[Value], scope: Scope
    ) -> Iterator[Value]:
        yield from (self._operand(operand, scope) for operand in operands)
        yield from piped

    def _operand(self, operand: Operand, scope: Scope) -> Value:
        match operand:
            case Literal():
                return literal(operand.value)
            case Function():
                return call(operand.name, ())
            case Access(start=Pipeline() as inner):
                value = self._evaluate(inner, scope)
            case _:
                value = _look_up(str(operand.start), scope).value
        for name in operand.fields:
            if value.kind is Kind.ROOT:
                self.read.add(name)
                value = self._data.get(name, MISSING)
            else:
                value = message_field(value, name)
        return value


def _look_up(name: str, scope: Scope) -> _Variable:
    if name not in scope:
        raise Untranslatable(f"uses {name[:40]} without declaring it")
    return scope[name]


def _output(value: Value) -> str:
    """Even literal text is a string in an expression, where no character of it is syntax."""
    return f"{{{{ {as_text(value)} -}}}}"


def _choose(condition: Value, body: Iterator[str], otherwise: Iterator[str]) -> Iterator[str]:
    """The branches are lazy, so one that is never taken is never translated."""
    if condition.truth is not None:
        yield from body if condition.truth else otherwise
        return
    yield f"{{% if {condition.code} %}}"
    yield from body
    if lines := list(otherwise):
        yield from ("{% else %}", *lines)
    yield "{% endif %}"
