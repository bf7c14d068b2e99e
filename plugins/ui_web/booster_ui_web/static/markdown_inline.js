// Rules that keep the characters which Markdown would drop from within a line.
//
// In CommonMark `2*3*4` has emphasis, `__init__` is bold and `\\server` has one backslash. Here a
// mark is markup only where it stands as it does in prose: around whole words, and outside code.

import { isCode, isStatement, lineTester, withoutCodeSpans } from "./code_lines.js";

const LONGEST_EMPHASIS = 3000;
const NEARBY = 12; // how many characters beside a mark are looked at

// Chinese, Japanese, Korean and Thai put no space between a mark and the word beside it.
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Hangul}\\p{sc=Thai}ー";
// White space, and beyond ASCII all punctuation and emoji.
const BREAK = "\\s|(?![\\0-\\x7f])[\\p{P}\\p{So}\\ufe0f]";
const pattern = (source) => new RegExp(source, "u");
const BEFORE_OPENER = pattern(`(^|${BREAK}|\\p{L}\\p{L}[-:]|--|\\p{L}\\*\\*[/-])[(["'*_~]*$`);
const AFTER_CLOSER = pattern(`^([)\\]"'.,;:!?*_~]*($|${BREAK})|['-]\\p{L}\\p{L}?|--|[/-]\\*\\*\\p{L}|\\]\\(|:\\p{L})`);
const ENDS_UNSPACED = pattern(`[${UNSPACED}][*_~]*$`);
const STARTS_UNSPACED = pattern(`^[*_~]*[${UNSPACED}]`);

export function keepInlineCharacters(parser) {
  parser.disable("entity"); // `&lt;` is more often code than a way to write `<`
  parser.normalizeLinkText = (text) => text;
  parser.inline.ruler.before("newline", "indent", indent);
  parser.inline.ruler.before("backticks", "backtick_in_code", backtickInCode);
  parser.inline.ruler.at("escape", backslash);
  parser.inline.ruler.at("emphasis", marks);
  parser.inline.ruler.before("strikethrough", "tildes_in_code", tildesInCode);
  parser.inline.ruler2.after("balance_pairs", "marks_in_code", unpairMarksInCode);
}

export function isInStatement(state, at) {
  state.isInStatement ??= lineTester(state.src, isStatement);
  return state.isInStatement(at);
}

function isInCode(state, at) {
  state.isInCode ??= lineTester(state.src, isCode);
  return state.isInCode(at);
}

/** Consumes the next characters as plain text. */
export function takeAsText(state, length, isTrial) {
  if (!isTrial) state.pending += state.src.slice(state.pos, state.pos + length);
  state.pos += length;
  return true;
}

/** What a sticky pattern matches at the parser's position, or null. */
export function matchHere(state, sticky) {
  sticky.lastIndex = state.pos;
  const match = sticky.exec(state.src);
  return match && sticky.lastIndex <= state.posMax ? match : null;
}

export const textBefore = (state, at) => state.src.slice(Math.max(at - NEARBY, 0), at);
export const textAfter = (state, at) => state.src.slice(at, at + NEARBY);

/** Markdown drops a line's indentation. */
function indent(state, isTrial) {
  const match = matchHere(state, /\n([ \t]+)/y);
  if (!match) return false;
  if (!isTrial) state.push("indent", "", 0).content = match[1];
  state.pos += match[0].length;
  return true;
}

function backtickInCode(state, isTrial) {
  return state.src[state.pos] === "`" && isInStatement(state, state.pos) && takeAsText(state, 1, isTrial);
}

function tildesInCode(state, isTrial) {
  const match = matchHere(state, /~+/y);
  if (!match) return false;
  const isInWord = /[\w)]$/.test(textBefore(state, state.pos)) && /^[\w(]/.test(textAfter(state, state.pos + match[0].length));
  return (isInWord || isInCode(state, state.pos)) && takeAsText(state, match[0].length, isTrial);
}

/** A backslash keeps the next character from being markup, but stays itself. Only that of a price, as in `\$5`, goes. */
function backslash(state, isTrial) {
  if (state.src[state.pos] !== "\\") return false;
  const isPrice = matchHere(state, /(?<![\w\\"'/^])\\\$\d/y) && !isInCode(state, state.pos);
  if (isPrice) {
    state.pos += 1;
    return takeAsText(state, 1, isTrial);
  }
  return takeAsText(state, matchHere(state, /\\[\\*_~`$[\]<]/y) ? 2 : 1, isTrial);
}

/** Notes whether a run of stars or underscores can open or close emphasis. markdown-it then pairs the runs. */
function marks(state, isTrial) {
  const [run] = (!isTrial && matchHere(state, /\*+|_+/y)) || [];
  if (!run) return false;
  const [before, after] = [textBefore(state, state.pos), textAfter(state, state.pos + run.length)];
  const roles = { open: canOpen(run, before, after), close: canClose(run, before, after) };
  for (const mark of run) {
    state.push("text", "", 0).content = mark;
    state.delimiters.push({ marker: mark.charCodeAt(0), length: run.length, token: state.tokens.length - 1, end: -1, at: state.pos, ...roles });
    state.pos += 1;
  }
  return true;
}

function canOpen(run, before, after) {
  if (!/^\S/.test(after) || run.length > 3) return false;
  if (/\d $/.test(before) && /^[\d.]+\*+ ?[\d(]/.test(after)) return false; // 2 *3* 4
  if (run.startsWith("**")) return !/^[,;)]|^\/\*/.test(after) && (BEFORE_OPENER.test(before) || ENDS_UNSPACED.test(before));
  return !/^([,;:)\]=/\\]|\.[^.])/.test(after) && BEFORE_OPENER.test(before);
}

function canClose(run, before, after) {
  if (!/\S$/.test(before) || /[\\([{=]$/.test(before) || run.length > 3) return false;
  if (!run.startsWith("**")) return !/\/$|\w_$/.test(before) && AFTER_CLOSER.test(after);
  const endsInitial = /(^|\s)\*\*\p{Lu}$/u.test(before); // **R**andom **A**ccess
  const endsLabel = /\p{L}[:：]$/u.test(before);
  return endsInitial || endsLabel || AFTER_CLOSER.test(after) || STARTS_UNSPACED.test(after);
}

function unpairMarksInCode(state) {
  const lists = [state.delimiters, ...state.tokens_meta.map((meta) => meta?.delimiters ?? [])];
  for (const delimiters of lists) {
    for (const opener of delimiters) {
      const isPairedMark = opener.end >= 0 && opener.at !== undefined;
      if (isPairedMark && !isEmphasis(state, opener, delimiters[opener.end])) opener.end = -1;
    }
  }
}

function isEmphasis(state, opener, closer) {
  if (closer.at - opener.at > LONGEST_EMPHASIS) return false;
  const mark = state.src[opener.at];
  const inside = state.src.slice(opener.at + 1, closer.at);
  const isBold = mark === "*" && opener.length > 1 && closer.length > 1;
  // A result in bold often ends a line that reads like an assignment.
  const isInCodeLine = isBold ? isInStatement : isInCode;
  if (isInCodeLine(state, opener.at) || isInCodeLine(state, closer.at)) return false;
  if (isBold) return true;
  if (!hasBalancedBrackets(inside)) return false; // f(a, *b) + g(c*)
  const after = textAfter(state, closer.at + 1);
  if (mark === "*") return !/^-[^-]/.test(after) || /^\p{L}+-\p{L}{3,}(?![\w(]|\.\w)/u.test(inside + after); // *p*-value, but not *a*-b
  const withoutMarkup = withoutCodeSpans(inside).replace(/\]\(https?:[^)]*\)/g, "").replace(/(?<!\S)\*\*(\p{L}[\p{L} ]*)\*\*/gu, "$1");
  const words = withoutMarkup.replace(/^[_*]+|[_*]+$/g, "");
  const isDunder = opener.length > 1 && !/\s/.test(words);
  const hasOperator = /[_=/\\{*+<>&^|]| - |\w[.([]\w/.test(words);
  return !isDunder && !hasOperator;
}

function hasBalancedBrackets(text) {
  let depth = 0;
  for (const [bracket] of text.matchAll(/[()[\]]/g)) {
    depth += "([".includes(bracket) ? 1 : -1;
    if (depth < 0) return false;
  }
  return depth === 0;
}
