"""The ways of writing tool calls that chat templates are known to teach."""

from .._contracts.prompt_format import CallSyntax
from .._prompting import plain_tools

_ID = "[A-Za-z0-9]{9}"
_LLAMA_HEADS = ['{"name": "{name}", ', '{"type": "function", "name": "{name}", ']

SYNTAXES = {
    "hermes": plain_tools.SYNTAX,
    "qwen3_coder": CallSyntax(
        triggers=["<tool_call>", "<function={name}>"],  # it often forgets the outer tag
        opening=r"(?:<tool_call>\n)?<function=",
        before_arguments=r">\n",
        separator=r"</function>\n</tool_call>\n<tool_call>\n<function=",
        closing=r"</function>\n</tool_call>",
        arguments="tags",
    ),
    "llama3": CallSyntax(
        triggers=["<|python_tag|>", *_LLAMA_HEADS],
        opening=r'(?:<\|python_tag\|>)?\{(?:"type": "function", )?"name": "',
        before_arguments='", "(?:parameters|arguments)": ',
        separator=None,
        closing=r"\}",
    ),
    "mistral": CallSyntax(
        triggers=["[TOOL_CALLS]"],
        opening=r"\[TOOL_CALLS\]",
        before_arguments=rf"(?:\[CALL_ID\]{_ID})?\[ARGS\]",
        separator=r"\[TOOL_CALLS\]",
        closing="",
    ),
    "mistral_nemo": CallSyntax(
        triggers=["[TOOL_CALLS]"],
        opening=r'\[TOOL_CALLS\] ?\[\{"name": "',
        before_arguments='", "arguments": ',
        separator=rf'(?:, "id": "{_ID}")?\}}, \{{"name": "',
        closing=rf'(?:, "id": "{_ID}")?\}}\]',
    ),
}
