"""What the page makes of text from elsewhere: answers, names and imported files."""

import json
from pathlib import Path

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
        "```cpp\n" + "a " * 9000 + "\n```",
    ]
    tab.show_answers(*(f"{text}\n\nThe end" for text in texts))
    expect(tab.answers).to_have_count(len(texts))
    ends = tab.answers.evaluate_all("all => all.map(e => e.children[1].textContent.slice(-7))")
    assert ends == ["The end"] * len(texts)
    assert tab.page.evaluate("document.querySelectorAll('*').length") < 1000


# Files


def test_a_file_of_format_1_opens_whole_and_is_exported_the_same(tab, sample):
    tab.import_file(sample)
    expect(tab.page.get_by_text("Imported 2 conversations.")).to_be_visible()
    tab.page.reload()
    tab.button("Squares in Python").click()
    for figure in "20.0 tokens/s", "250 ms to first", "12 of 40 cached", "context 71 / 2,048":
        expect(tab.answers).to_contain_text(figure)
    assert json.loads(tab.download("Export all")) == json.loads(sample)
    answer = json.loads(sample)["conversations"][0]["messages"][1]["content"]
    for button, text in [
        ("Copy code", "def square(x):\n    return x ** 2"),
        ("Copy answer", answer),
        ("Copy message", "How do I square a number in Python?"),
    ]:
        tab.button(button).click()
        wait_until(lambda text=text: tab.clipboard() == text, 30)
    tab.button("Settings").click()
    assert tab.download("Save as Markdown").decode().endswith(f"## smollm2\n\n{answer}\n")
    # One that differs is added beside its twin, and only once.
    changed = sample.decode().replace("Answer briefly.", "Answer at length.").replace("\n", "\r\n")
    for encoding, note in ("utf-16", "1 conversation; 1"), ("utf-8-sig", "0 conversations; 2"):
        tab.import_file(changed.encode(encoding))
        expect(tab.page.get_by_text(f"Imported {note} already here.")).to_be_visible()
    expect(tab.titles).to_have_count(3)


def test_preferences_of_version_1_are_used(tab):
    expect(tab.box).to_be_visible()
    kept = json.loads(Path(__file__).with_name("preferences-1.json").read_text())
    for storage, items in kept.items():
        tab.page.evaluate(f"(items) => Object.assign({storage}, items)", items)
    tab.page.reload()
    expect(tab.box).to_have_value("Half a thought")
    tab.held = []
    tab.box.press("Enter")
    request = tab.wait_for_held().request
    assert request.headers["authorization"] == "Bearer key-of-a-browser"
    body = request.post_data_json
    assert body["messages"][0]["content"] == "Be brief."
    assert (body["sampler"], body["temperature"]) == ("janus", 0.5)
    assert body["sampler_options"] == {"lo": 0.9}
    tab.view("Compare")
    expect(tab.page.get_by_label("Prompt for both")).to_have_value("For both")
    expect(tab.page.get_by_role("region", name="Left")).to_contain_text("Settings: mirostat2")


def test_a_bad_file_is_refused_whole_with_the_cause(tab, sample):
    for content, cause in [
        (sample[:-9], "is not JSON"),
        (sample.decode().encode("cp1252"), "is not JSON in UTF-8"),
        (b"null", "holds no conversations"),
        (sample.replace(b'"version": 1', b'"version": 2'), "has format 2; upgrade Booster"),
        (sample.replace(b'"version": 1,', b""), "its version is missing"),
        (sample.replace(b'"It is"', b"[]"), "in conversation 2, “content” should be text"),
        (sample.replace(b'"user"', b'"User"'), "the role “User” is neither user nor assistant"),
        (sample.replace(b"data:image/", b"ui/"), "an image is not inside the file"),
    ]:
        tab.import_file(content)
        expect(tab.alert).to_contain_text(cause)
    expect(tab.titles).to_have_count(0)


def test_the_database_of_a_newer_page_is_left_alone(tab):
    expect(tab.box).to_be_visible()
    tab.page.evaluate("new Promise((done) => (indexedDB.open('booster', 2).onsuccess = done))")
    tab.page.reload()
    expect(tab.alert).to_contain_text("A newer Booster keeps its conversations here")
    tab.ask("Still?", "Yes")
