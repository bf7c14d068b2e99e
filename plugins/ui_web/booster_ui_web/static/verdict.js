// Which of two answers was quicker, in words.

import { tokensPerSecond } from "./answer.js";
import { rate, seconds } from "./format.js";

// Two runs of the same request differ by about this much, so a smaller difference is no difference.
const LEVEL_RATIO = 1.15;
const LEVEL_WAIT_S = 0.03;
// A speed from fewer tokens or less time is mostly chance.
const [MIN_TOKENS, MIN_TIMED_S] = [8, 0.05];

/** Takes two of { name, answer }. Returns sentences, of which the first is the result. */
export function verdict(sides, { ranTogether }) {
  if (!sides.every(({ answer }) => answer.usage)) return ["There is no result, as not both answers came to their end."];
  const sentences = [speedSentence(sides), waitSentence(sides)];
  if (ranTogether) sentences.push("They ran at the same time, so each slowed the other.");
  // A model that another server runs may not obey the request to use no cache.
  for (const { name, answer } of sides) {
    if (answer.usage.cached_tokens) sentences.push(`${name} had part of its prompt cached, which shortened its wait.`);
  }
  return sentences;
}

function speedSentence(sides) {
  const usages = sides.map(({ answer }) => answer.usage);
  if (usages.some((usage) => usage.output_tokens < MIN_TOKENS || usage.output_s < MIN_TIMED_S)) {
    return "An answer was too short to compare their speed.";
  }
  const [left, right] = usages.map(tokensPerSecond);
  const [slower, quicker] = [Math.min(left, right), Math.max(left, right)];
  if (quicker < slower * LEVEL_RATIO) return `They are level in speed: ${rate(left)} and ${rate(right)} tokens/s.`;
  return `${sides[left > right ? 0 : 1].name} was quicker: ${rate(quicker)} against ${rate(slower)} tokens/s.`;
}

function waitSentence(sides) {
  const [left, right] = sides.map(({ answer }) => answer.first_token_s);
  const [sooner, later] = [Math.min(left, right), Math.max(left, right)];
  if (later < sooner * LEVEL_RATIO || later - sooner < LEVEL_WAIT_S) {
    return `They are level in time to first token: ${seconds(left)} and ${seconds(right)}.`;
  }
  return `${sides[left < right ? 0 : 1].name} began sooner: ${seconds(sooner)} against ${seconds(later)} to first token.`;
}
