"""Fetches the page's two libraries with npm, into static/vendor with their licences."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parent / "booster_ui_web/static/vendor"
LIBRARIES = {
    "markdown-it.js": ("markdown-it", "15.0.3", "dist/browser/markdown-it.esm.min.mjs"),
    "highlight.js": ("@highlightjs/cdn-assets", "11.13.0", "es/highlight.min.js"),
}
INSIDE_MARKDOWN_IT = ["entities", "linkify-it", "mdurl", "punycode.js", "uc.micro"]


def licence(folder: Path) -> str:
    package = json.loads((folder / "package.json").read_text())
    return f"{package['name']}\n\n{next(folder.glob('LICENSE*')).read_text().strip()}\n"


with tempfile.TemporaryDirectory() as scratch:
    wanted = [f"{name}@{version}" for name, version, _ in LIBRARIES.values()]
    subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", scratch, *wanted], check=True)
    modules = Path(scratch, "node_modules")
    for target, (name, _, path) in LIBRARIES.items():
        code = re.sub(r"\n//# sourceMappingURL=.*", "", (modules / name / path).read_text())
        (VENDOR / target).write_text(code)
    names = [*(name for name, _, _ in LIBRARIES.values()), *INSIDE_MARKDOWN_IT]
    (VENDOR / "LICENSES.txt").write_text("\n----\n\n".join(licence(modules / n) for n in names))
