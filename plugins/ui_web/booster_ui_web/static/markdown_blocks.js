// Rules that keep the characters which Markdown would drop as it splits a text into blocks.
//
// A comment's `#` would begin a heading, a sum's `+` a list, and the bars of `$|x|$` new cells of a
// table. So such characters are masked while the blocks are found, and unmasked afterwards.

import { isArithmetic, isCode, withoutCodeSpans } from "./code_lines.js";

// The parser has replaced every NUL of the text by then, so a mask cannot be mistaken for text.
const [LINE_MASK, BAR_MASK] = ["\0l", "\0b"];
const BLOCK_MARK = /^[ \t]*(?=[-+*#>=_]|\d+[.)](\s|$))/;
// What begins a passage of several lines in which nothing is Markdown, and what ends it. An empty line does too.
const PASSAGES = [
  { start: /^[ \t]*([-*+] |\d+\. )?\$\$|\$\$ ?\\|^\w.*: \$\$$/, end: "$$" },
  { start: /(^|\s)\\\[/, end: "\\]" },
  { start: /^[ \t]*\\begin\{/, end: "\\end{" },
  { start: /^[ \t]*\/\*/, end: "*/" },
];

export function keepBlockCharacters(parser) {
  parser.core.ruler.before("block", "mask", (state) => {
    state.src = maskLines(state.src.split("\n")).map(maskBars).join("\n");
  });
  parser.core.ruler.after("block", "unmask", (state) => {
    keepExtraCells(state);
    for (const token of state.tokens) {
      token.content = unmask(token.content);
      token.info = unmask(token.info);
    }
  });
}

const unmask = (text) => text.replaceAll(LINE_MASK, "").replaceAll(BAR_MASK, "|");

function maskLines(lines) {
  let passageEnd = "";
  let isInList = false;
  return lines.map((line, at) => {
    if (!line.trim() || isFence(line)) {
      passageEnd = "";
      isInList = false;
      return line;
    }
    const hasMark = BLOCK_MARK.test(line);
    const isMasked = hasMark && (passageEnd !== "" || isMarkOfCode(lines, at, isInList));
    if (hasMark && !isMasked && /^\s*([-+*]|\d+[.)]) /.test(line)) isInList = true;
    if (!passageEnd) passageEnd = endOfPassageBegunIn(line);
    else if (line.includes(passageEnd)) passageEnd = "";
    return isMasked ? line.replace(BLOCK_MARK, `$&${LINE_MASK}`) : line;
  });
}

const isFence = (line) => /^\s*(```|~~~)/.test(line);

function endOfPassageBegunIn(line) {
  if (line.length > 1000 || /^\s*>/.test(line)) return "";
  const text = withoutCodeSpans(line);
  for (const { start, end } of PASSAGES) {
    const match = start.exec(text);
    if (!match) continue;
    const endsInThisLine = end === "$$" ? text.split(end).length % 2 === 1 : text.includes(end, match.index + match[0].length);
    if (!endsInThisLine) return end;
  }
  return "";
}

/** Whether the mark that begins a line is part of code or arithmetic, going by the lines around it. */
function isMarkOfCode(lines, at, isInList) {
  const [line, above, below] = [lines[at].trim(), lines[at - 1] ?? "", lines[at + 1] ?? ""];
  if (/^(>>>?( |$)|>=)/.test(line)) return true;
  if (/^#( |$)/.test(line)) return [above, below].some((other) => /^\s*#(?!#)/.test(other)) || nearestLines(lines, at).some(isCode);
  if (isInList) return false;
  const followsCalculation = isArithmetic(above) || isCode(above);
  if (/^(-+|=+|_+)$/.test(line)) return followsCalculation && below.trim() !== ""; // the rule above a total
  if (!/^[-+*>] /.test(line)) return false;
  const continuesStatement = isCode(above) && /\\$|\([^)]*$/.test(above);
  return continuesStatement || (followsCalculation && isArithmetic(line));
}

/** The text just above and just below a line. Code often has up to two empty lines around a comment. */
function nearestLines(lines, at) {
  const hasText = (line) => line.trim() !== "";
  const above = lines.slice(Math.max(at - 3, 0), at).findLast(hasText);
  const below = lines.slice(at + 1, at + 4).find(hasText);
  return [above ?? "", below ?? ""];
}

/** Masks the bars within a line's formulas and code spans, if it may be a row of a table. */
function maskBars(line) {
  if (!/^[\s>]*\|/.test(line)) return line;
  const spans = /`[^`]+`|(?<![\w\\])\$\$?(?![\s\d|]*\| )[^\s$][^$]*(?<![\s\\])\$(?![\w$])|\\\((?:(?!\\\().)*?\\\)/g;
  return line.replace(spans, (span) => {
    // In a code span, a backslash before a bar is the table's own escape.
    return span.replace(span.startsWith("`") ? /(?<!\\)\|/g : /\|/g, BAR_MASK);
  });
}

/** A row may have more cells than its table has columns. The extra ones join its last cell. */
function keepExtraCells({ src, tokens }) {
  let lines, row;
  let columns = 0;
  tokens.forEach((token, at) => {
    if (token.type === "tr_open") [row, columns] = [token, 0];
    if (token.type === "td_open") columns += 1;
    if (token.type !== "tr_close" || !columns) return;
    lines ??= src.split("\n");
    const cells = lines[row.map[0]].replace(/^[\s>]*\|?/, "").trimEnd().split(/(?<!\\)\|/);
    if (cells.at(-1) === "") cells.pop();
    const lastContent = tokens[at - 2];
    if (cells.length > columns) lastContent.content = cells.slice(columns - 1).join("|").trim();
  });
}
