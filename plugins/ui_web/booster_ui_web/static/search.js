// Finds conversations by their title, system text, messages and attached files, in every version.
// Letter case and accents do not count. Every word must occur somewhere, and words in quotes must occur together.

const [BEFORE, AFTER] = [24, 100]; // how many characters a snippet has around its match
const ACCENTS = "[\\u0300-\\u036f]*";
// A match takes in the rest of its last letter: marks, or the end of a Korean syllable.
const REST_OF_LETTER = "[\\p{M}\\u1160-\\u11ff]*";

/** A regular expression for each word or quoted phrase. They match text in Unicode's decomposed form, NFD. */
export function parseQuery(query) {
  const plain = query.normalize("NFD").replace(/[\u0300-\u036f]/g, "").replace(/[“”„]/g, '"');
  const terms = [...plain.matchAll(/"([^"]*)"|[^\s"]+/g)].map(([word, phrase]) => (phrase ?? word).trim());
  return terms.filter(Boolean).map((term) => {
    const letters = [...term.replace(/\s+/g, " ")].map(patternOf);
    return new RegExp(letters.join(ACCENTS) + REST_OF_LETTER, "iu");
  });
}

function patternOf(letter) {
  if (letter === " ") return "\\s+";
  if ("'’".includes(letter)) return "['’]";
  return letter.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&");
}

/**
 * Returns null if a term is missing from the conversation. Otherwise it describes the text that has the most terms:
 * `{ messageId, source, before, match, after }`, which is empty if that text is the title.
 */
export function search(conversation, terms) {
  const missing = new Set(terms);
  let best = { count: 0 };
  for (const place of placesIn(conversation)) {
    const text = place.text.normalize("NFD");
    const found = terms.filter((term) => term.test(text));
    for (const term of found) missing.delete(term);
    if (found.length > best.count) best = { ...place, text, term: found[0], count: found.length };
    if (best.count === terms.length) break;
  }
  if (missing.size) return null;
  return best.isTitle ? {} : { messageId: best.messageId, source: best.source, ...snippet(best.text, best.term) };
}

function* placesIn({ title, settings, messages }) {
  for (const { id: messageId, content, reasoning, files = [] } of messages) {
    yield { messageId, text: content };
    if (reasoning) yield { messageId, source: "Reasoning", text: reasoning };
    for (const { name, text } of files) {
      yield { messageId, source: "File", text: name };
      yield { messageId, source: name, text };
    }
  }
  yield { source: "System text", text: settings.system };
  yield { isTitle: true, text: title };
}

function snippet(text, term) {
  const { 0: match, index: start } = term.exec(text);
  const end = start + match.length;
  let before = text.slice(Math.max(start - BEFORE, 0), start);
  let after = text.slice(end, end + AFTER);
  // A cut may fall inside a word, or between the two halves of an emoji.
  if (start > BEFORE) before = `…${before.replace(/^\S*\s+|^\p{Surrogate}/u, "")}`;
  if (end + AFTER < text.length) after = `${after.replace(/\p{Surrogate}$/u, "")}…`;
  const tidy = (part) => part.normalize("NFC").replace(/\s+/g, " ");
  return { before: tidy(before), match: tidy(match), after: tidy(after) };
}
