// Markdown to elements. It goes by the parser's tokens and never by HTML, so it needs no sanitizer.

import { codeBlock } from "./code.js";
import { fill, h } from "./dom.js";
import { formula } from "./formula.js";
import { keepBlockCharacters } from "./markdown_blocks.js";
import { findFormulas } from "./markdown_formulas.js";
import { keepInlineCharacters } from "./markdown_inline.js";
import { patch } from "./patch.js";
import MarkdownIt from "./vendor/markdown-it.js";

// Past any of these, a text is shown as it was written: it could hang the tab or lose its end.
const [LONGEST, MAX_TOKENS, MAX_DEPTH] = [200000, 50000, 40];
const MAX_FORMULA_CHARACTERS = 40000; // all together

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true, maxNesting: MAX_DEPTH + 10 });
parser.linkify.set({ fuzzyLink: false }); // or `main.py` would be a site
parser.disable("autolink"); // it drops the brackets of `<https://…>`, and linkify finds the address too
parser.validateLink = (url) => url.length <= 2048 && /^(https?:\/\/|mailto:)/i.test(url);
parser.use(keepBlockCharacters).use(keepInlineCharacters).use(findFormulas);

export class Markdown {
  element = h("div.markdown");
  #settled = { text: "", blocks: 0 };

  /** While a text grows, only its last two blocks are parsed again. */
  show(whole, { isGrowing = false } = {}) {
    const text = whole.replace(/\r\n?/g, "\n");
    if (!isGrowing || !text.startsWith(this.#settled.text)) this.#settled = { text: "", blocks: 0 };
    const { blocks } = this.#settled;
    const rest = text.slice(this.#settled.text.length);
    const tokens = rest.length > LONGEST ? null : parser.parse(rest, {});
    if (!tokens || !isWithinLimits(tokens)) return patch(this.element, h("div", {}, h("p.verbatim", {}, rest)), blocks);
    patch(this.element, build(tokens, h("div")), blocks);
    const starts = tokens.filter((token) => token.level === 0 && token.nesting >= 0).map((token) => token.map[0]);
    if (!isGrowing || starts.length < 3) return;
    const lines = rest.split("\n", starts.at(-2));
    this.#settled = { text: `${this.#settled.text}${lines.join("\n")}\n`, blocks: blocks + starts.length - 2 };
  }
}

function isWithinLimits(tokens) {
  const all = tokens.flatMap((token) => token.children ?? token);
  const formulas = all.filter((token) => token.type === "formula");
  if (formulas.reduce((sum, token) => sum + token.meta.written.length, 0) > MAX_FORMULA_CHARACTERS) return false;
  let depth = 0;
  return all.length <= MAX_TOKENS && all.every((token) => (depth += token.nesting) <= MAX_DEPTH);
}

function build(tokens, root) {
  const open = [root];
  for (const [at, token] of tokens.entries()) {
    if (token.hidden) continue;
    if (token.nesting < 0) open.pop();
    else if (token.nesting > 0) open.push(open.at(-1).appendChild(container(token)));
    else if (token.type === "inline") build(token.children, open.at(-1));
    else if (!isBreakBesideDisplay(tokens, at)) open.at(-1).append(leaf(token, open.at(-1)));
  }
  return root;
}

/** A displayed formula has lines of its own already. */
function isBreakBesideDisplay(tokens, at) {
  const isBreak = ["softbreak", "hardbreak", "indent"].includes(tokens[at].type);
  return isBreak && [tokens[at - 1], tokens[at + 1]].some((token) => token?.meta?.isDisplay);
}

function container(token) {
  if (token.tag === "a") return link(token.attrGet("href"));
  // What looks like a title may be a comment in unfenced code, so its mark stays.
  if (token.markup === "#") return h("h1", {}, h("span.muted", {}, "# "));
  const element = h(token.tag);
  if (token.attrGet("start") !== null) element.start = Number(token.attrGet("start"));
  const [, alignment] = /text-align:(\w+)/.exec(token.attrGet("style")) ?? [];
  if (alignment) element.classList.add(alignment);
  return element;
}

function leaf(token, parent) {
  switch (token.type) {
    case "fence":
    case "code_block":
      return codeBlock(token.content.replace(/\n$/, ""), token.info.trim().split(/\s/)[0]);
    case "code_inline":
      return h("code", {}, token.content);
    case "formula":
      return formula(token.content, token.meta);
    case "softbreak":
    case "hardbreak":
      return h("br");
    case "indent":
      return h("span.indent", {}, h("br"), token.content);
    case "hr":
      return h("hr");
    case "image": {
      // Fetching an image would tell its host what the model put in the address.
      const text = `Image: ${token.content || token.attrGet("src")}`;
      return parent.closest("a") ? text : fill(link(token.attrGet("src")), text);
    }
    default:
      return token.content;
  }
}

function link(href) {
  if (!parser.validateLink(href)) return h("span");
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}
