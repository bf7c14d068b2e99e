// One conversation, as the browser's database and exported files both hold it.

/** The record's format. Raising it takes a migration in database.js and one in transfer.js. */
export const VERSION = 1;

// randomUUID is missing over plain HTTP.
export const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

export const newConversation = (settings) => ({ id: newId(), title: "", updated: Date.now(), settings, messages: [] });

/** Completes stored settings with the defaults. */
export function settingsFrom(kept) {
  const text = (name) => (typeof kept?.[name] === "string" ? kept[name] : "");
  return { model: text("model"), system: text("system"), sampler: text("sampler"), values: { ...kept?.values }, options: { ...kept?.options } };
}

export function titleOf([first]) {
  if (!first) return "";
  const letters = [...first.content.trim().slice(0, 1000).replace(/\s+/g, " ")];
  if (letters.length <= 60) return letters.join("") || "Image";
  return `${letters.slice(0, 60).join("").replace(/ \S{0,15}$/, "")}…`;
}
