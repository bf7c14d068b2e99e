"""What the page makes of text from elsewhere: answers and names."""

import random

import pytest
from playwright.sync_api import expect

from support.server import wait_until

CHAT = "/v1/chat/completions"
HOSTILE_NAME = "<img src=x onerror=alert(1)>"


# Hostile text


def test_a_hostile_answer_stays_text_and_fetches_nothing(tab, hub):
    tags = [
        "<script>window.hit=1</script>",
        f"<img src={hub.url}/a onerror=window.hit=1>",
        '<a href="javascript:hit=1">a</a><svg onload=hit=1>',
    ]
    links = [
        "[b](javascript:hit=1) [c](JaVa&#115;cript:hit=1) [d](<\tjavascript:hit=1>)",
        "<javascript:hit=1> [e][r] [f](data:text/html,x) ![g](data:image/png,x) [h](/unload)",
        "[r]: javascript:hit=1",
        f'![i]({hub.url}/i) [![j]({hub.url}/j)]({hub.url}/k "\\" onclick=hit=1")',
    ]
    fences = ['```"><img/src/onerror=hit=1>\nx\n```', "```__proto__\ny\n```"]
    fences.append('```html\n</span><span class="x"><b>&lt;\n```')
    tab.ask(tags[0], "\n\n".join([*tags, *links, *fences]))
    for text in [*tags, "[b](javascript:hit=1)", '"><img/src/onerror=hit=1>', "<b>&lt;"]:
        expect(tab.text).to_contain_text(text)
    expect(tab.questions).to_have_text(tags[0])
    expect(tab.titles).to_have_text(tags[0])
    elements = tab.text.locator("*").evaluate_all(
        "all => all.filter(e => !e.closest('button'))"
        ".map(e => [e.localName, e.getAttributeNames()])"
    )
    assert {tag for tag, _ in elements} == {"p", "a", "div", "span", "pre", "code"}
    attributes = {name for _, names in elements for name in names}
    assert attributes == {"class", "href", "title", "target", "rel", "tabindex"}
    addresses = tab.text.locator("a").evaluate_all("all => all.map(a => a.href)")
    assert addresses == [f"{hub.url}/{name}" for name in "aik"]
    tab.text.get_by_text("[b](javascript").click()
    assert (tab.page.evaluate("window.hit"), hub.hosts) == (None, set())


def test_a_hostile_model_name_stays_text_in_the_servers_error(visit, server, sample):
    tab = visit(server, fails=[CHAT])
    tab.import_file(sample.replace(b"smollm2", HOSTILE_NAME.encode()))
    tab.button("Squares in Python").click()
    expect(tab.page.get_by_role("combobox", name="Model")).to_contain_text(HOSTILE_NAME)
    expect(tab.answers).to_contain_text(HOSTILE_NAME)
    tab.send("Hello")
    expect(tab.alert).to_contain_text(HOSTILE_NAME)
    expect(tab.box).to_have_value("Hello")
    expect(tab.page.locator("main img")).to_have_count(0)


def test_the_policy_blocks_what_a_fault_in_the_page_would_let_in(tab, hub):
    expect(tab.box).to_be_visible()
    thrown = tab.page.evaluate(
        """async (url) => {
          window.blocked = new Set();
          addEventListener("securitypolicyviolation", (e) => blocked.add(e.effectiveDirective));
          const add = (tag, fields) =>
            document.body.appendChild(Object.assign(document.createElement(tag), fields));
          const attempts = [
            () => add("div", { innerHTML: "<b>" }),
            () => add("script", { text: "window.hit = 1" }),
            () => add("div").setAttribute("onclick", "window.hit = 1"),
            () => trustedTypes.createPolicy("default", { createHTML: (text) => text }),
            () => add("a", { href: "javascript:window.hit = 1" }).click(),
            () => add("style", { textContent: "body { display: none }" }),
            () => add("img", { src: url }),
            () => add("base", { href: url }),
            () => fetch(url),
            () => import(url),
          ];
          return Promise.all(attempts.map((run) => (async () => run())().then(() => 0, () => 1)));
        }""",
        hub.url,
    )
    assert thrown == [1, 1, 1, 1, 0, 0, 0, 0, 1, 1]
    directives = {"require-trusted-types-for", "trusted-types", "script-src-elem"}
    directives |= {"style-src-elem", "img-src", "base-uri", "connect-src"}
    wait_until(lambda: set(tab.page.evaluate("[...blocked]")) == directives, 30)
    assert (tab.page.evaluate("window.hit"), hub.hosts) == (None, set())
    # The watch that every test is under has seen them too.
    assert tab.visitor.errors
    assert f"{hub.url}/" in tab.visitor.outside
    tab.page.close()
    tab.visitor.errors.clear()
    tab.visitor.outside.clear()


# Markdown

RICH = """# Title

Some *light*, **heavy** and ~~struck~~ text, with [a link][later].
Title two
---

if unfenced:
    indent()

3. three
   - inner

   more
4. four

| a | b |
| - | -: |
| 1 | 2 |

> quoted

With $a_1 * b_1$:
$$
x
- y
$$

```python
def f():

    return "x"
```

    indented

[later]: mailto:someone
"""


def test_markdown_that_grows_ends_as_if_it_had_come_whole(tab):
    expect(tab.box).to_be_visible()
    same = tab.page.evaluate(
        """async (text) => {
          const { Markdown } = await import("./ui/markdown.js");
          const grown = new Markdown();
          const isAsWhole = (part) => {
            const whole = new Markdown();
            whole.show(part);
            return whole.element.isEqualNode(grown.element);
          };
          const differences = [];
          let heading;
          for (let end = 1; end <= text.length; end++) {
            grown.show(text.slice(0, end), { isGrowing: true });
            if (end === 3) heading = grown.element.firstChild;
            if (end > text.indexOf("[later]:")) continue; // a definition acts only at the end
            if (!isAsWhole(text.slice(0, end))) differences.push(end);
          }
          grown.show(text);
          return [differences, isAsWhole(text), heading === grown.element.firstChild];
        }""",
        RICH,
    )
    assert same == [[], True, True]
    tab.show_answers(RICH)
    expect(tab.text.get_by_role("heading")).to_have_count(2)
    expect(tab.text.get_by_role("link")).to_have_attribute("href", "mailto:someone")
    expect(tab.text.locator("ol")).to_have_attribute("start", "3")
    expect(tab.text.get_by_role("cell", name="2")).to_have_css("text-align", "right")
    assert tab.text.get_by_text("if unfenced").inner_text() == "if unfenced:\n    indent()"
    expect(tab.text.locator(".hljs-keyword")).to_have_text(["def", "return"])


def test_pathological_markdown_is_shown_to_its_end(tab):
    texts = [
        "*a " * 3000 + "b" + " a*" * 3000,
        ">" * 3000,
        "".join(f"{'  ' * depth}- a\n" for depth in range(60)),
        "[" * 10_000,
        ("|a" * 200 + "\n" + "|-" * 200 + "\n" + "x\n" * 300 + "\n") * 2,
        "word " * 41_000,
        "$a$ " * 20_000,
        "$$" + "a " * 90_000,
        "\\(" * 20_000 + "$a" * 10_000,
        "$" + "x^{" * 1000 + "}" * 1000 + "$",
        r"$\def\a{\a\a}\a$",
        "```cpp\n" + "a " * 9000 + "\n```",
    ]
    tab.show_answers(*(f"{text}\n\nThe end" for text in texts))
    expect(tab.answers).to_have_count(len(texts))
    ends = tab.answers.evaluate_all("all => all.map(e => e.children[1].textContent.slice(-7))")
    assert ends == ["The end"] * len(texts)
    assert tab.page.evaluate("document.querySelectorAll('*').length") < 1000


# Characters that are not markup

SHOW_EACH = """async (texts) => {
  const { Markdown } = await import("./ui/markdown.js");
  return texts.map((text) => {
    const markdown = new Markdown();
    markdown.show(text);
    const { element } = markdown;
    const textsOf = (selector) => [...element.querySelectorAll(selector)].map((e) => e.textContent);
    const formulas = textsOf(".formula annotation").map((tex) => tex.trim());
    for (const lineBreak of element.querySelectorAll("br")) lineBreak.replaceWith("\\n");
    const [marked, cells, headings] = ["em, strong, s", "td", "h1"].map(textsOf);
    return { text: element.textContent, marked, formulas, cells, headings };
  });
}"""
KEPT = [
    "y = 2*3*4 + 5*x*z",
    "def __init__(self, *args, **kwargs):",
    "Call __init__ or _private_name_, with x**2 + y**2 or (a+b)*(c+d)*(e), or 2 *3* 4, or 长*宽*高",
    r"Match *.py and foo.* or **/*.js and src/**/x in C:\Users\*\_build or \\server\.git",
    "int *p, char* q = a *b* c;",
    "/* a comment */ and /*another*/ and SELECT COUNT(*), a.* FROM a",
    "# a comment\nx = 1\n# one more\nprint(x)",
    "# A comment with no code near it",
    'author = "A <a@example.org>, <https://example.org/a>"',
    "12\n+ 34\n----\n46",
    "# Read it\ntry:\n    import a\nexcept ImportError:\n    pass",
    ">>> 2**8\n256",
    "/**\n * Adds.\n */",
    "const greeting = `hi ${name}`;",
    "make all \\\n    --quiet",
    r"Try sed 's/\(a*\)b/\1/' or \d+\.\d+ on &lt;b&gt; as in \[1\], or a~~b~~c",
    "It costs $5 and $10, or $5-$10, US$3, 5$ or 6$, from $20,000 to $30,000, and rates $$ or $$",
    'Use $HOME/$USER ${a}${b} $(a)/$(b) "$a","$b"',
    r"a_{i} + b_{j} \\ \{x\} \, \frac{a}{b} x^* y^*",
    "\\begin{align}\na &= b \\\\\n- c\n\\end{align}",
    # Formulas that fail, and that are not finished
    r"$\nosuch{a}_1 * b_1 * \{c\}$ and \(\frac{1}\) and $\href{https://example.org}{a}$",
    "$$\na *b* \\\\\n- c",
    r"So $\sum_{i} x_{i} * \{",
]


def show_each(tab, texts):
    expect(tab.box).to_be_visible()
    return tab.page.evaluate(SHOW_EACH, texts)


def test_arithmetic_code_paths_and_prices_keep_every_character(tab):
    tab.ask("Well?", "\n\n".join(KEPT[:2]))
    expect(tab.text.locator("p")).to_have_text(KEPT[:2])
    assert [shown["text"] for shown in show_each(tab, KEPT)] == KEPT
    (spaced,) = show_each(tab, ["import os\n\n\n# Paths\n\nSay more.\n\n# Then\n\nx = 1"])
    assert spaced["text"].count("#") == 2
    assert spaced["headings"] == []
    (table,) = show_each(tab, ["| a | b |\n|-|-|\n| $5 | $6 |\n| `x|y` | $|x|$ |\n| 1 | 2 | 3 |"])
    assert table["formulas"] == ["|x|"]
    assert [*table["cells"][:3], *table["cells"][4:]] == ["$5", "$6", "x|y", "1", "2 | 3"]


def random_expression(rng, depth=3):
    if not depth or (depth < 3 and rng.random() < 0.25):
        return rng.choice(["2", "3.5", "x", "y_1", "_n", "n_", "__len__", "a[i]", "self._v"])
    left, right = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    operator = rng.choice(["*", "*", "**", " * ", " ** ", "+", " - ", "/", "*-", "<", "&"])
    joined = left + operator + right
    return rng.choice([joined, joined, f"({joined})", f"f({left}, *{right}, **kw)"])


def random_fragment(rng):
    folders = rng.choices(["src", "_build", "__pycache__", ".git", "*", "**", "$tmp", "a_b"], k=3)
    commands = [r"\alpha_{i}", r"\{", r"\}", r"\\", r"\,", r"\|", "x^*", r"\_", r"\frac{a}{b}"]
    return rng.choice(
        [
            random_expression(rng),
            random_expression(rng),
            "\\".join(["C:", *folders, "*.txt"]),
            "/".join(["~", *folders, "*.py"]),
            " ".join(rng.choices(commands, k=4)),
            f"${rng.randrange(1000)}",
        ]
    )


def test_random_code_stays_whole_while_the_emphasis_around_it_works(tab, long):
    rng = random.Random(0)
    texts, expected = [], []
    for _ in range(30_000 if long else 1000):
        written, plain, marked = ["Take"], ["Take"], []
        for _ in range(rng.randint(1, 4)):
            fragment, word = random_fragment(rng), rng.choice(["this one", "and then", "or else"])
            mark = rng.choice(["", "", "*", "**", "_", "__", "~~"])
            written += [fragment, mark + word + mark]
            plain += [fragment, word]
            marked += [word] if mark else []
        texts.append(" ".join(written))
        expected.append((" ".join(plain), marked))
    shown = [(each["text"], each["marked"]) for each in show_each(tab, texts)]
    cases = zip(texts, shown, expected, strict=True)
    assert [(text, got) for text, got, wanted in cases if got != wanted][:8] == []


@pytest.mark.long
def test_emphasis_works_as_models_write_it(tab):
    cases = {
        '(*a*), "**b**", **c:** d, **e**\'s, **f**/**g**, **H**ow': [*"ab", "c:", *"efgH"],
        "**Bold with *more* inside** and ***both***": [
            "Bold with more inside",
            "more",
            *["both"] * 2,
        ],
        "Area = 3 * 4 = **12**, as **2*3*2 = 12**": ["12", "2*3*2 = 12"],
        "- **Sum**: f(x) = 3;\n- **$5** or **$10**, in **C++**": ["Sum", "$5", "$10", "C++"],
        "这是**重点**内容": ["重点"],
    }
    assert [each["marked"] for each in show_each(tab, list(cases))] == list(cases.values())


# Formulas


def test_formulas_are_typeset_within_the_policy(tab):
    formulas = [r"\frac{a_1}{b_1}", r"\vec{v} * \pmb{w}", r"\sqrt{2}", "x\n- y\n=\nz"]
    answer = "For $5, ${}$ and \\({}\\): \\[{}\\]\n$$\n{}\n$$".format(*formulas)
    tab.show_answers(answer)
    typeset = tab.text.locator(".formula:has(.katex)")
    expect(typeset).to_have_count(4)
    expect(tab.text.locator(".formula.display")).to_have_count(2)
    numerator, denominator = (
        typeset.first.locator(".katex-html").get_by_text(letter, exact=True).bounding_box()
        for letter in "ab"
    )
    assert numerator["y"] + numerator["height"] / 2 < denominator["y"]
    fonts = "[...document.fonts].map((font) => `${font.family} ${font.status}`)"
    wait_until(lambda: "KaTeX_Math loaded" in tab.page.evaluate(fonts), 30)
    more = r"**$x=5$**, the $n$th of $ a + b $ is $[0, 1)$, or $50% + x$"
    shown = show_each(tab, [answer, more])
    assert shown[0]["formulas"] == formulas
    assert shown[0]["text"].startswith("For $5, ")
    assert shown[1]["formulas"] == ["x=5", "n", "a + b", "[0, 1)", r"50\% + x"]
