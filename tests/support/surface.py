"""All that programs may rely on, as lines that stay true when something is added.

Of the Python API, that is only the names and arguments which the user docs show.

`python tests/support/surface.py` adds the new lines to tests/surface.txt, and never removes one.
"""

import dataclasses
import inspect
import pkgutil
import re
import sys
import tomllib
import typing
from functools import cache
from importlib import import_module
from pathlib import Path

import click
from pydantic import BaseModel

ROOT = Path(__file__).parents[2]
RECORD = ROOT / "tests" / "surface.txt"
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/*.md")]
# Plugins only read the other dataclasses, so the core may give those new required fields.
_MADE_BY_PLUGINS = {
    *("ArgumentSyntax", "CallSyntax", "CatalogFile", "CatalogModel", "Costs", "Gpu", "Limits"),
    *("Media", "Passage", "Progress", "Prompt", "Route", "Span", "TurnSyntax", "Vocabulary"),
}
_PROTOCOL = {"__init__", "__call__", "__enter__", "__aenter__"}


def packages():
    return ["booster_core", *sorted(path.name for path in ROOT.glob("plugins/*/booster_*"))]


def public_modules():
    """Those of which no part of the name begins with an underscore."""

    def walk(module):
        yield module
        for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
            if not found.name.startswith("_"):
                yield from walk(import_module(f"{module.__name__}.{found.name}"))

    separate = [f"booster_{path.parent.name}" for path in ROOT.glob("plugins/*/pyproject.toml")]
    return [module for name in ["booster_core", *separate] for module in walk(import_module(name))]


def surface():
    from booster_core._hooks.registry import Plugins

    plugins = Plugins()
    parts = (
        filter(_is_documented, _python()),
        _offers(plugins),
        _config(),
        _routes(plugins),
        _proto(),
        _words(),
    )
    return {line for part in parts for line in part}


def recorded():
    return set(RECORD.read_text().splitlines())


@cache
def documented_with(owner):
    """The words set as code in the pages that name `owner`, or in such sections of plugins.md."""
    internal = ("reference.md", "architecture.md")
    texts = []
    for page in ROOT.glob("docs/*.md"):
        if page.name == "plugins.md":
            texts += re.split(r"(?m)^(?=##+ )", page.read_text())
        elif page.name not in internal:
            texts.append(page.read_text())
    about = "\n".join(text for text in texts if re.search(rf"\b{owner}\b", text))
    return set(re.findall(r"\w+", _code_of(about)))


def code_in(*pages):
    return _code_of("\n".join(page.read_text() for page in pages))


def _code_of(text):
    return "\n".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))


def is_promised(owner, member):
    """Fields that are config keys, or that `booster config check` prints, count as shown."""
    return member in documented_with(owner) or owner in ("ModelSettings", "ServerLimits")


def _is_documented(line):
    """Whether the docs show the member that a line is about, and any argument that it names."""
    path = re.match(r"\w+ (?:testing\.)?([\w.]+)", line)[1].split(".")
    if line.startswith(("module ", "python booster_")):  # a plugin's page shows its own modules
        return True
    if line.startswith("hook "):
        return path[0] in documented_with(path[0])
    names = [name for name in path[1:] if name not in _PROTOCOL] + re.findall(r"(\w+)=", line)
    return all(is_promised(path[0], name) for name in names)


def _python():
    from booster_core._hooks import hookspecs

    for module in public_modules():
        yield f"module {module.__name__}"
        for name in getattr(module, "__all__", ()):
            path = f"{module.__name__}.{name}".removeprefix("booster_core.")
            yield from _described(f"python {path}", getattr(module, name))
    for name, hook in vars(hookspecs).items():
        if name.startswith("register_"):
            yield from _function(f"hook {name}", hook)


def _described(path, thing):
    if inspect.isclass(thing):
        yield from _class(path, thing)
    elif inspect.isfunction(thing):
        yield from _function(path, thing)
    else:
        yield path
        if typing.get_origin(thing) is typing.Literal:
            yield from (f"{path} may be {value!r}" for value in typing.get_args(thing))


def _class(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("booster_")]
    bases = [base for base in cls.__mro__[1:] if _is_public(base)]
    yield from (f"{path} is a {name}" for name in ["class", *(base.__name__ for base in bases)])
    if abstract := getattr(cls, "__abstractmethods__", None):  # one more breaks every subclass
        yield f"{path} leaves to subclasses {' '.join(sorted(abstract))}"
    fields = ()
    if issubclass(cls, BaseModel):
        fields = cls.model_fields
        yield from _fields(path, cls)
    elif dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls)]
        yield from (f"{path}.{name}" for name in fields if not name.startswith("_"))
        if path.removeprefix("python ") in _MADE_BY_PLUGINS:
            yield from _function(path, cls)
    for base in ours:
        if base in bases:
            continue
        for name in {*vars(base), *_attributes(base)} - {"model_config"}:
            if name.startswith("_") and (name not in _PROTOCOL or fields):
                continue
            member = getattr(cls, name, None)
            if inspect.isroutine(member) and name not in fields:
                yield from _function(f"{path}.{name}", member)
            elif name not in fields and not name.startswith("test_"):
                yield f"{path}.{name}"


def _attributes(cls):
    """Those that are annotated, or that its constructor sets."""
    yield from vars(cls).get("__annotations__", ())
    if "__init__" in vars(cls) and not dataclasses.is_dataclass(cls):
        yield from re.findall(r"self\.(\w+)(?:: [^=]+)? =", inspect.getsource(cls.__init__))


def _is_public(cls):
    if cls.__module__ == "builtins":
        return cls is not object
    return cls.__name__ in import_module("booster_core").__all__


def _function(path, function):
    """A parameter keeps its name, place and default, and no new one may be required."""
    if ".test_" in path or not getattr(function, "__module__", "").startswith("booster_"):
        return
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    if path.startswith("python testing.") and any(p.name.startswith("_") for p in parameters):
        yield path  # a fixture, whose arguments are other fixtures
        return
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    words, optional = [], []
    for place, each in enumerate(parameters):
        if each.kind in stars:
            optional.append(stars[each.kind])
        elif each.default is each.empty:
            words.append(each.name + "=" * (each.kind == each.KEYWORD_ONLY))
        else:
            at = "" if each.kind == each.KEYWORD_ONLY else f" at {place}"
            optional.append(f"{each.name}={_plain(each.default)}{at}")
    is_async = inspect.iscoroutinefunction(function)
    yield f"{path}({', '.join(words)}){' is async' * is_async}"
    yield from (f"{path} takes {word}" for word in optional)


def _plain(default):
    return repr(default) if isinstance(default, str | int | float | tuple | None) else "..."


def _fields(path, model):
    fields = model.model_fields
    yield f"{path}({', '.join(f'{name}=' for name in fields if fields[name].is_required())})"
    for name, field in fields.items():
        if not field.is_required():
            yield f"{path} takes {name}={_plain(field.default)}"


def _offers(plugins):
    from booster_core._hooks.registry import KINDS

    bundled = {path.name for path in ROOT.glob("plugins/*") if not any(path.glob("*.toml"))}
    yield from (f"plugin {name}" for name in plugins.states.keys() - bundled)
    for kind in set(KINDS) - {"component"}:
        for name, offer in plugins.offers(kind).items():
            if kind == "command":
                yield from _command(f"command {name}", offer.factory())
            else:
                yield f"{kind} {name}"
            for option in offer.options.model_fields if offer.options else ():
                yield f"{kind} {name} option {option}"


def _command(path, command):
    yield path
    command.get_usage(click.Context(command))  # `run_flags` adds its flags only when they are used
    for each in command.params:
        if isinstance(each, click.Option):
            yield from (f"{path} {flag}" for flag in each.opts + each.secondary_opts)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for place, each in enumerate(arguments):
        yield f"{path} argument {place}{' repeats' * (each.nargs < 0)}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", inner)


def _config():
    from booster_config_file.schema import ENTRIES, Config
    from booster_core import ServerLimits

    sections = {"": Config, "limits.": ServerLimits} | {f"{n}.NAME.": s for n, s in ENTRIES.items()}
    for prefix, section in sections.items():
        yield from (f"config {prefix}{key}" for key in section.model_fields)


def _routes(plugins):
    from support.frontends import all_frontends

    for frontend in all_frontends(plugins, ROOT).values():
        yield from (f"route {route.method} {route.path}" for route in frontend.routes())


def _proto():
    from booster_api_grpc.inference_pb2 import DESCRIPTOR

    def within(scope, messages):
        for enum in scope.enum_types_by_name.values():
            yield from (f"proto {enum.full_name}.{v.name} = {v.number}" for v in enum.values)
        for message in messages:
            for field in message.fields:
                kind = getattr(field.message_type or field.enum_type, "name", f"type {field.type}")
                repeated = "repeated " * field.is_repeated
                yield f"proto {field.full_name} = {field.number} {repeated}{kind}"
            yield from within(message, message.nested_types)

    yield from within(DESCRIPTOR, DESCRIPTOR.message_types_by_name.values())
    for service in DESCRIPTOR.services_by_name.values():
        for rpc in service.methods:
            answer = "stream " * rpc.server_streaming + rpc.output_type.name
            yield f"proto {rpc.full_name}({rpc.input_type.name}) gives {answer}"


def _words():
    """Extras, variables of the environment, and metrics."""
    from booster_core import ModelStats
    from support.frontends import open_gate

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"extra {name}" for name in project["optional-dependencies"])
    for path in (*ROOT.glob("booster_core/**/*.py"), *ROOT.glob("plugins/*/booster_*/**/*.py")):
        found = re.findall(r'"(BOOSTER_(?!API")[A-Z_]+)"', path.read_text())
        yield from (f"variable {name}" for name in found)
    metrics = open_gate().metrics.render([ModelStats(model="", pod="")]).decode()
    yield from (f"metric {each}" for each in re.findall(r"# TYPE (booster_.*)", metrics))


if __name__ == "__main__":
    sys.path[0] = str(ROOT / "tests")
    RECORD.touch()
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | surface())))
