// A block of code, highlighted, with its copy button.

import { copyButton, h } from "./dom.js";
import highlighter from "./vendor/highlight.js";

// Some of the highlighter's patterns take a time that is the square of a line's length, or worse.
const [LONGEST, LONGEST_LINE] = [20000, 500];
const MAX_DEPTH = 20;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

export function codeBlock(code, language) {
  const isPlain = code.length > LONGEST || !highlighter.getLanguage(language) || code.split("\n").some((line) => line.length > LONGEST_LINE);
  const pre = h("pre", { tabIndex: 0 }, isPlain ? h("code", {}, code) : highlighted(code, language));
  // Copy from the element and not from `code`, since the block is patched as it grows.
  const copy = copyButton("Copy code", () => pre.textContent);
  return h("div.code", {}, h("div.code-head", {}, h("span", {}, language), copy), pre);
}

/** The highlighter writes only spans with a class, and escaped text. */
function highlighted(code, language) {
  const open = [h("code")];
  const { value } = highlighter.highlight(code, { language, ignoreIllegals: true });
  for (const [, className, text] of value.matchAll(/<span class="([^"]*)">|<\/span>|([^<]+)/g)) {
    if (text) open.at(-1).append(text.replace(/&[^;]+;/g, (entity) => ENTITIES[entity]));
    else if (className === undefined) open.pop();
    else open.push(open.length > MAX_DEPTH ? open.at(-1) : open.at(-1).appendChild(h("span", { className })));
  }
  return open[0];
}
