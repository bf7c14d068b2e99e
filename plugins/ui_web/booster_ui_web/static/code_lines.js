// Recognizes the lines of code and arithmetic that models leave unfenced.
// Prose that is taken for code loses only its formatting, but code that is missed can lose a character.

const LONGEST_LINE = 1000; // a longer line is prose

const STATEMENT_STARTS = [
  /^((async )?def|function|fn|func) \w+\(/,
  /^class \w+(\(.*\))?:$/,
  /^(import [\w.]+( as \w+|(, [\w.]+)*)$|from [\w.]+ import )/,
  /^(const|let|var) \w+ ?= /,
  /^((if|elif|while|with) .*([=<>]|\w\()|for [\w, ]+ in ).*:$/,
  /^(try|else|finally|except( [\w.(), ]+)?|(if|elif|while) (not )?[\w.]+):$/,
  /^(#include|#define|#!\/|\/\*|\/\/ |>>> )/,
];
const EXPRESSIONS = [
  /^\(?\**[A-Za-z_][\w.[\]"'-]*(, ?\*?\w+)*\)?(: [\w[\]]+)? *[-+*/%|&^:]?= *[^\s=]/, // an assignment
  /^[A-Za-z_][\w.]*\((.*[),])?( +#.*)?$/, // a call
  /^((return|yield|raise|assert|del) |@[a-z_])/,
  /^(\$ \w|(ls|rm|cp|mv|cd|grep|sed|awk|echo|export|sudo|apt|pip|npm|git|curl|docker) )/,
  /^(find [./~]|SELECT )/,
];

export const withoutCodeSpans = (line) => line.replace(/`[^`]*`/g, "");

/** Whether a line is a statement that could not be prose. Nothing in it is Markdown. */
export function isStatement(line) {
  if (line.length > LONGEST_LINE) return false;
  const text = line.trim();
  if (STATEMENT_STARTS.some((start) => start.test(text))) return true;
  const bare = withoutCodeSpans(text).replace(/\$[^$]*\$|\\\(.*?\\\)/g, "").replace(/\s\/\/.*/, "");
  const isTerminated = /[;{]\s*$/.test(bare);
  const isSentence = /^\*\*[^*]+\*\*[:\s]|^\p{Lu}\p{Ll}*,? \p{Ll}+ \p{L}/u.test(bare);
  const isDeclaration = /^(const|static|unsigned|struct|int|char|void|float|double|long) .*\*/.test(bare);
  return isTerminated && !isSentence && (isDeclaration || /\w\(|=/.test(bare));
}

/** Whether a line is probably code. It may also be a step of a calculation, with a result in bold. */
export function isCode(line) {
  return isStatement(line) || (line.length <= LONGEST_LINE && EXPRESSIONS.some((pattern) => pattern.test(line.trim())));
}

/** Whether a line has only numbers, one-letter variables and operators. */
export function isArithmetic(line) {
  const hasOnlySymbols = /^[\s\dA-Za-z.,()^*/+=<>%×÷-]+$/.test(line) && !/[A-Za-z]{2}/.test(line);
  return hasOnlySymbols && /[\dA-Za-z]/.test(line);
}

/** Makes a function that gives `test`'s result for the line at a position of `text`. It tests each line once. */
export function lineTester(text, test) {
  const lines = text.split("\n");
  const results = [];
  const numbers = new Uint32Array(text.length + 1);
  let start = 0;
  lines.forEach((line, number) => {
    numbers.fill(number, start, start + line.length + 1);
    start += line.length + 1;
  });
  return (at) => (results[numbers[at]] ??= test(lines[numbers[at]]));
}
