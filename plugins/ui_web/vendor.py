"""Fetches the page's libraries with npm, into static/vendor with their licences."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parent / "booster_ui_web/static/vendor"
VERSIONS = {
    "markdown-it": "15.0.3",
    "@highlightjs/cdn-assets": "11.13.0",
    "katex": "0.19.6",
    "pdfjs-dist": "6.5.438",
}
INSIDE_MARKDOWN_IT = ["entities", "linkify-it", "mdurl", "punycode.js", "uc.micro"]
SCRIPTS = {
    "markdown-it.js": "markdown-it/dist/browser/markdown-it.esm.min.mjs",
    "highlight.js": "@highlightjs/cdn-assets/es/highlight.min.js",
    # The other build of PDF.js runs only in the very latest browsers.
    "pdf/pdf.js": "pdfjs-dist/legacy/build/pdf.min.mjs",
    "pdf/worker.js": "pdfjs-dist/legacy/build/pdf.worker.min.mjs",
}
# A Chinese, Japanese or Korean PDF may name a character map in place of holding it. These are the
# common ones, and a quarter of the size of all.
CHARACTER_MAPS = [
    *("Adobe-CNS1-UCS2", "UniCNS-UCS2-H", "ETen-B5-H"),
    *("Adobe-GB1-UCS2", "UniGB-UCS2-H", "GBK-EUC-H"),
    *("Adobe-Japan1-UCS2", "UniJIS-UCS2-H", "90ms-RKSJ-H"),
    *("Adobe-Korea1-UCS2", "UniKS-UCS2-H", "KSCms-UHC-H"),
]


def write(name: str, content: str | bytes) -> None:
    path = VENDOR / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def copy_katex(dist: Path) -> None:
    """Its minified script is not a module, and the page's policy lets no stylesheet fetch fonts."""
    script = (dist / "katex.min.js").read_text("utf-8")
    wrapper = "const exports = {}, module = { exports };\n%s\nexport default module.exports;\n"
    write("katex/katex.js", wrapper % script)
    styles = (dist / "katex.min.css").read_text("utf-8")
    write("katex/katex.css", re.sub(r"@font-face\{[^}]*\}", "", styles))
    fonts = sorted(dist.glob("fonts/*.woff2"))
    for font in fonts:
        write(f"katex/{font.name}", font.read_bytes())
    write("katex/fonts.js", f"export default {json.dumps([font.stem for font in fonts])};\n")


def licence(title: str, folder: Path) -> str:
    return f"{title}\n\n{next(folder.glob('LICENSE*')).read_text('utf-8').strip()}\n"


with tempfile.TemporaryDirectory() as scratch:
    wanted = [f"{name}@{version}" for name, version in VERSIONS.items()]
    options = ["--ignore-scripts", "--omit=optional", "--prefix", scratch]
    subprocess.run(["npm", "install", *options, *wanted, "core-js@3"], check=True)
    modules = Path(scratch, "node_modules")
    shutil.rmtree(VENDOR / "katex", ignore_errors=True)
    shutil.rmtree(VENDOR / "pdf", ignore_errors=True)
    for target, source in SCRIPTS.items():
        code = (modules / source).read_text("utf-8")
        write(target, re.sub(r"\n//# sourceMappingURL=.*", "", code))
    copy_katex(modules / "katex/dist")
    for name in CHARACTER_MAPS:
        write(f"pdf/{name}.bcmap", (modules / f"pdfjs-dist/cmaps/{name}.bcmap").read_bytes())
    # core-js is inside PDF.js, and is installed only for its licence.
    licensed = [*VERSIONS, *INSIDE_MARKDOWN_IT, "pdfjs-dist/cmaps", "core-js"]
    write("LICENSES.txt", "\n----\n\n".join(licence(name, modules / name) for name in licensed))
