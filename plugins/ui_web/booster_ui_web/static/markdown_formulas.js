// Finds the formulas in Markdown: $..$ and \(..\) within a line, and $$..$$ and \[..\] on display.
//
// The same signs mark prices, shell variables and regular expressions, which all stay text.

import { isInStatement, matchHere, takeAsText, textAfter, textBefore } from "./markdown_inline.js";

const KINDS = [
  { opener: "$$", whole: /\$\$((?:\\.|[^\\$]|\$(?!\$))+)\$\$/sy, isDisplay: true, isFormula: isDoubleDollarFormula },
  { opener: "$", whole: /\$((?:\\.|[^\\$\n])+)\$/y, isDisplay: false, isFormula: isDollarFormula },
  { opener: "\\[", whole: /\\\[((?:\\[^[\]]|[^\\])+)\\\]/y, isDisplay: true, isFormula: isDisplayBracketFormula },
  { opener: "\\(", whole: /\\\(((?:\\[^()]|[^\\])+)\\\)/y, isDisplay: false, isFormula: isBracketFormula },
];

export function findFormulas(parser) {
  parser.inline.ruler.before("escape", "formula", formulaRule);
}

function formulaRule(state, isTrial) {
  const kind = KINDS.find(({ opener }) => state.src.startsWith(opener, state.pos));
  if (!kind || isInStatement(state, state.pos)) return false;
  const before = textBefore(state, state.pos);
  const [written, tex] = matchHere(state, kind.whole) ?? [];
  if (written && kind.isFormula(tex, before, textAfter(state, state.pos + written.length))) {
    if (!isTrial) push(state, tex, { written, isDisplay: kind.isDisplay });
    state.pos += written.length;
    return true;
  }
  // A displayed formula that is still being streamed is shown as far as it goes.
  const isUnfinished = !written && kind.isDisplay && /(^|\n)[ \t]*$/.test(before) && !matchHere(state, /\$\$(\$| +\p{L}{3}| -)/uy);
  if (!isUnfinished || isTrial) return takeAsText(state, kind.opener.length, isTrial);
  push(state, "", { written: state.src.slice(state.pos, state.posMax), isDisplay: true });
  state.pos = state.posMax;
  return true;
}

function push(state, content, meta) {
  Object.assign(state.push("formula", "", 0), { content, meta });
}

/** Whether there are words in a row, other than LaTeX's commands and their arguments. */
const hasProse = (tex) => /(?<![\\\p{L}])\p{L}{2,},? \p{L}{3,}/u.test(tex.replace(/\{[^{}]*\}/g, ""));
const hasNotation = (tex) => /\\[A-Za-z]|[\^=<>]|_[{\d]/.test(tex);

function isDoubleDollarFormula(tex, before, after) {
  if (before.endsWith("$") || tex.startsWith("$") || after.startsWith("$") || !/[\p{L}\d]/u.test(tex)) return false;
  const isWord = /^\W*\p{L}{2,}\W*$/u.test(tex); // "$$ or $$"
  return hasNotation(tex) || !(hasProse(tex) || isWord || tex.includes("`"));
}

function isDollarFormula(tex, before, after) {
  if (/[A-Za-z\d$/=]$/.test(before) || /^(?!(th|st|nd|s)\b)[\w${(]/.test(after) || tex.includes("`")) return false;
  const body = tex.trim();
  const isPadded = tex.startsWith(" ");
  if (!body || isPadded !== tex.endsWith(" ")) return false;
  if (/^[)\]/,.;:"']|[(["/,:=]$/.test(body) && !body.includes("\\")) return false; // "($)" and "$a/$"
  if (/\\[A-Za-z]/.test(body)) return true;
  if (hasProse(body) || /\*\*|\p{sc=Han}/u.test(body)) return false;
  const startsAsPrice = /^[\d.,]+[kKM]?[,.;]?\s+\p{L}{2}|^[\d.,]+ ?[-–]$/u.test(body);
  if (startsAsPrice) return false;
  return !isPadded || hasNotation(body) || !/\p{L}{2}|^[\d\s,.]*,/u.test(body);
}

/** Escaped brackets also occur in regular expressions. */
function isBracketFormula(tex, before, after) {
  if (/\\[A-Za-z]{2}/.test(tex)) return true;
  const isPattern = /[\w"'/^]$/.test(before) || /^(\\\d|[+?]\S)/.test(after) || /\.[*+]|\\[dws]\b|\][*+]/.test(tex);
  return !isPattern && (hasNotation(tex) || !hasProse(tex));
}

/** A single word or number, as in `\[1\]`, is a citation or a label. */
function isDisplayBracketFormula(tex, before, after) {
  return !/^\w+$/.test(tex) && isBracketFormula(tex, before, after);
}
