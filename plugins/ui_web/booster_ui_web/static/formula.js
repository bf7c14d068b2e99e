// Typesets a formula with KaTeX, which builds elements and parses no markup.

import { h } from "./dom.js";
import FONTS from "./vendor/katex/fonts.js";
import katex from "./vendor/katex/katex.js";

// Past these a formula could hang the tab, as could a macro that expands itself.
const [LONGEST, MAX_DEPTH, MAX_SIZE_EM] = [5000, 150, 20];
const MACROS = /\\([gex]?def|let|futurelet|(re)?newcommand|providecommand|message|errmessage|show)(?![A-Za-z])/;
const CACHED = 200;

/** A growing answer draws its last paragraphs again and again. Null stands for a formula that failed. */
const cache = new Map();
let hasAskedForFonts = false;

/** `written` is the formula with its delimiters, which is shown if `tex` is blank or cannot be typeset. */
export function formula(tex, { written, isDisplay }) {
  if (!cache.has(written)) {
    if (cache.size >= CACHED) cache.clear();
    cache.set(written, typeset(tex, isDisplay));
  }
  const typesetting = cache.get(written);
  const classes = isDisplay ? ".formula.display" : ".formula";
  if (!typesetting) return h(`span${classes}.verbatim`, {}, written);
  const element = h(`span${classes}`, { title: written }, typesetting.cloneNode(true));
  loadFonts();
  return element;
}

function typeset(tex, isDisplay) {
  if (!tex || tex.length > LONGEST || MACROS.test(tex)) return null;
  // To TeX a percent sign begins a comment, which would hide the rest of the line.
  const escaped = tex.replace(/\\.|%/gs, (found) => (found === "%" ? "\\%" : found));
  // KaTeX would draw the name of a command that fetches or links, and leave out its arguments.
  const trust = () => {
    throw new Error("a formula may not fetch or link");
  };
  try {
    const tree = katex.__renderToDomTree(escaped, { displayMode: isDisplay, strict: "ignore", maxSize: MAX_SIZE_EM, trust });
    setStyleAttributesAside(tree, 0);
    const element = tree.toNode();
    for (const styled of element.querySelectorAll("[data-style]")) styled.style.cssText += styled.dataset.style;
    return element;
  } catch {
    return null;
  }
}

/** The page's policy refuses a `style` attribute, which a few of KaTeX's nodes have, but allows the `style` property. */
function setStyleAttributesAside(node, depth) {
  if (depth > MAX_DEPTH) throw new RangeError("the formula is nested too deeply");
  if (node.attributes?.style) {
    node.attributes["data-style"] = node.attributes.style;
    delete node.attributes.style;
  }
  for (const child of node.children ?? []) setStyleAttributesAside(child, depth + 1);
}

/** The fonts come with the first formula. Until they do, or if they cannot, the browser's own stand in. */
function loadFonts() {
  if (hasAskedForFonts) return;
  hasAskedForFonts = true;
  Promise.all(FONTS.map(loadFont)).then(
    (faces) => faces.forEach((face) => document.fonts.add(face)),
    () => (hasAskedForFonts = false),
  );
}

async function loadFont(name) {
  const [family, variant] = name.split("-");
  const response = await fetch(new URL(`vendor/katex/${name}.woff2`, import.meta.url));
  const descriptors = { weight: variant.includes("Bold") ? "bold" : "normal", style: variant.includes("Italic") ? "italic" : "normal" };
  return new FontFace(family, await response.arrayBuffer(), descriptors).load();
}
