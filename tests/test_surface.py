"""The public surface never shrinks, and the docs cover it."""

import ast
import re
import subprocess
import sys
import tomllib
from configparser import ConfigParser
from pathlib import Path

import pytest

import booster_core
from support.surface import PAGES, code_in, packages, recorded, surface

ROOT = Path(__file__).parents[1]
GUIDES = [page for page in PAGES if page.name != "reference.md"]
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
    code = code_in(*(GUIDES if pages is None else (ROOT / page for page in pages)))
    assert names
    missing = sorted(n for n in names if not re.search(rf"(?<![\w-]){n}(?![\w-])", code))
    assert not missing, f"document these in {pages or 'any page'}: {', '.join(missing)}"


def test_each_hook_has_a_section_with_its_arguments(now):
    headings = re.findall(r"(?m)^#+ `(.*)`$", (ROOT / "docs/plugins.md").read_text())
    hooks = {line.removeprefix("hook ") for line in now if line.startswith("hook ")}
    assert hooks == {heading for heading in headings if heading.startswith("register_")} != set()


def test_every_public_name_loads():
    assert all(getattr(booster_core, name) is not None for name in booster_core.__all__)


SEPARATE = sorted(ROOT.glob("plugins/*/pyproject.toml"))


def test_import_linter_and_the_wheel_know_every_package():
    rules = ConfigParser()
    rules.read(ROOT / ".importlinter")
    separate = {f"booster_{project.parent.name}" for project in SEPARATE}
    bundled = set(packages()) - separate
    assert set(rules["importlinter"]["root_packages"].split()) == set(packages())
    assert set(rules["importlinter:contract:public"]["source_modules"].split()) == separate
    assert set(rules["importlinter:contract:apart"]["protected_modules"].split()) == separate
    assert (
        set(re.findall(r"\w+", rules["importlinter:contract:plugin-layers"]["layers"])) == bundled
    )
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    entry_points = project["project"]["entry-points"]["booster"].values()
    assert {module.partition(".")[0] for module in entry_points} == bundled


def test_the_core_names_no_backend_and_no_frontend():
    names = r"llama\.?cpp|opencl|pocl|ctransformers|openmp|openai|anthropic|ollama|grpc|janus"
    found = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for path in ROOT.glob("booster_core/**/*.py")
        for match in re.finditer(names, path.read_text(), re.IGNORECASE)
    ]
    assert found == []


def test_the_reference_is_up_to_date():
    script = [sys.executable, ROOT / "scripts" / "reference.py"]
    written = subprocess.run(script, capture_output=True, check=True).stdout
    assert written == (ROOT / "docs/reference.md").read_bytes(), "run: make reference"


@pytest.mark.parametrize(
    "package", [f.parent / f"booster_{f.parent.name}" for f in SEPARATE], ids=lambda p: p.name
)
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
