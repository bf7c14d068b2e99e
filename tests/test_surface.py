"""The public surface never shrinks, and the docs cover it."""

import ast
import re
from pathlib import Path

import pytest

import booster_core
from support.surface import packages, recorded, surface

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/*.md")]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Ray's, as it is imported


@pytest.fixture(scope="module")
def now():
    return surface()


def test_nothing_that_was_released_is_gone(now):
    gone = sorted(recorded() - now)
    assert not gone, "programs rely on these; put them back:\n" + "\n".join(gone)


def test_all_that_is_public_is_recorded(now):
    new = sorted(now - recorded())
    advice = "make these private, or support them for good and run: python tests/support/surface.py"
    assert not new, "\n".join([advice, *new])


def code_in(*pages):
    """What the pages set as code."""
    text = "\n".join(page.read_text() for page in pages)
    return "\n".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))


@pytest.mark.parametrize(
    ("pattern", "pages"),
    [
        (r"python (?:testing\.)?(\w+)(?:$|\(| is a class)", ["docs/plugins.md", "docs/python.md"]),
        (r"command ([\w-]+)$", ["docs/commands.md"]),
        (r"command [\w -]+ (--[\w-]+)$", None),
        (r"command [\w-]+ ([a-z-]+)$", None),
        (r"config (?:\w+\.NAME\.)?(\w+)$", ["docs/config.md"]),
        (r"config limits\.(\w+)", ["docs/operations.md"]),
        (r"\w+ \w+ option (\w+)", None),
        (r"python Sampling takes (\w+)", None),
        (r"variable (\w+)", None),
        (r"extra (\w+)", None),
    ],
)
def test_the_docs_name_all_of_it(now, pattern, pages):
    names = {found[1] for line in now if (found := re.match(pattern, line))}
    code = code_in(*(PAGES if pages is None else (ROOT / page for page in pages)))
    assert names
    missing = sorted(n for n in names if not re.search(rf"(?<![\w-]){n}(?![\w-])", code))
    assert not missing, f"document these in {pages or 'any page'}: {', '.join(missing)}"


def test_each_hook_has_a_section_with_its_arguments(now):
    headings = re.findall(r"(?m)^#+ `(.*)`$", (ROOT / "docs/plugins.md").read_text())
    hooks = {line.removeprefix("hook ") for line in now if line.startswith("hook ")}
    assert hooks == {heading for heading in headings if heading.startswith("register_")} != set()


def test_every_public_name_loads():
    assert all(getattr(booster_core, name) is not None for name in booster_core.__all__)


def test_import_linter_knows_every_package():
    rules = (ROOT / ".importlinter").read_text()
    sections = re.split(r"(?m)^\[", rules)[1:]
    assert [(s[:40], p) for s in sections for p in packages()[1:] if p not in s.split()] == []


@pytest.mark.parametrize("package", sorted(ROOT.glob("plugins/*/booster_*")), ids=lambda p: p.name)
def test_a_plugin_is_typed_and_takes_only_public_names(package):
    """import-linter sees modules, and not the names that are taken from them."""
    nodes = [
        node for path in package.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    ]
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == "booster_core"]
    assert (
        set() < {alias.name for node in imports for alias in node.names} <= {*booster_core.__all__}
    )
    assert (package / "py.typed").exists()


def test_no_package_defines_a_name_that_importing_its_module_would_replace():
    for file in [
        *ROOT.glob("booster_core/**/__init__.py"),
        *ROOT.glob("plugins/*/b*/**/__init__.py"),
    ]:
        defined = {getattr(node, "name", None) for node in ast.parse(file.read_text()).body}
        assert not defined & {path.stem for path in file.parent.iterdir()}, file
