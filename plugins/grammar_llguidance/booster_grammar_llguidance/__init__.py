"""The grammar engine, which enforces output constraints and tool calls with llguidance.

`engine` compiles grammars and masks tokens. `lark` writes the grammar of a constraint, and
`call_grammar` that of tool calls, which `call_parser` reads back. `json_schema` prepares a schema,
and `shapes` takes it apart for the models that do not write their arguments as plain JSON.

All of those enforce a whole schema or refuse it. One that is not strict first passes through
`sloppy_schemas` and `loosening`. `free_form` gives a schema to a tool that has a grammar instead.
"""

from typing import Any

from booster_core import Register, hookimpl


@hookimpl
def register_components(register: Register[Any]) -> None:
    register("grammar_engine", _grammar_engine)


def _grammar_engine(*arguments: Any) -> object:
    from .engine import LlguidanceEngine

    return LlguidanceEngine(*arguments)
