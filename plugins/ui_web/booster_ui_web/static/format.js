// Figures and words as people read them.

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The label for a field of the API, such as "Top p" for top_p. */
export const fieldLabel = (name) => capitalised(name.replaceAll("_", " "));

/** The start of a text on one line, as a list, so that cutting it short splits no surrogate pair. */
export const firstLetters = (text) => [...text.slice(0, 1000).replace(/\s+/g, " ")];

// A message may also begin with the name of a model, a file or a host, whose spelling must stay.
const COMMON_START =
  /^(a|an|all|cannot|could|every|in|it|its|no|none|not|nothing|only|requests|some|stop|that|the|there|these|this|to|too|unknown|your?) /;

/** Capitalises a message that begins with a common word. */
export const sentence = (text) => (COMMON_START.test(text) ? capitalised(text) : text);

export const count = (value) => Math.round(value).toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const seconds = (value) => (value < 1 ? `${count(value * 1000)} ms` : `${value.toFixed(1)} s`);

export const rate = (value) => (value && value < 100 ? value.toFixed(1) : count(value));

export function bytes(value) {
  if (value < 1e6) return `${count(value / 1e3)}\u00a0kB`;
  return value < 1e9 ? `${count(value / 1e6)}\u00a0MB` : `${(value / 1e9).toFixed(1)}\u00a0GB`;
}

export const parameters = (value) => (value < 1e9 ? `${count(value / 1e6)}M` : `${(value / 1e9).toFixed(1)}B`);
