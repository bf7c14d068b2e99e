"""The files of a new plugin that are not Python."""

from string import Template

PYPROJECT = Template("""\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "$package"
version = "0.1.0"
description = "A $kind for Booster"
readme = "README.md"
requires-python = ">=3.11"
# Do not list Booster here. It is on no package index, so pip could fetch a stranger's package of
# its name. BOOSTER_API, in the module, says which Booster this needs.
dependencies = []

[project.optional-dependencies]
test = ["gguf>=0.19", "pytest>=9"] # what booster_core.testing needs

[project.entry-points.booster]
$entry_point = "$module"

[tool.hatch.build.targets.wheel]
only-include = ["$module.py"]
""")

README = Template("""\
# $package

The $kind `$name` for Booster. Its code is in `$module.py`.

## Install and test

In this folder, with the Python that has Booster:

```sh
python -m pip install -e ".[test]"
python -m pytest
booster plugins
```

Edits take effect at the next start. After a change to `pyproject.toml`, install it again.

## Use

$use
""")

USES = {
    "backend": Template("""\
It runs only when it is named. Any GGUF file will do, such as the tiny one of the tests:

```sh
python -c "from booster_core.testing import write_tiny_model; write_tiny_model('tiny.gguf')"
booster --model tiny.gguf --backend $name --prompt "Polly wants a cracker." --predict 40
```"""),
    "sampler": Template("""\
Start `booster serve`, and name it in a request:

```sh
curl http://127.0.0.1:8080/v1/chat/completions -d '{"sampler": "$name",
  "sampler_options": {"sigmas": 1.5}, "messages": [{"role": "user", "content": "Hello!"}]}'
```"""),
    "prompt_format": Template("""\
With a model that you have pulled, for `booster serve` too:

```sh
booster --prompt-format $name --prompt-option assistant=Robot --prompt "Hello!" --predict 40
```"""),
    "frontend": Template("""\
Start `booster serve`, which runs every frontend that is installed. Then:

```sh
curl http://127.0.0.1:8080/$name/ask -d '{"prompt": "Hello!"}'
```"""),
}
