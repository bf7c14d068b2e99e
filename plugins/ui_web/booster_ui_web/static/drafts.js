// Unsent messages, by conversation. Their text survives a reload, but images would not fit in session storage.

import { forget, recall, remember } from "./preferences.js";

const drafts = new Map();

export const draft = (name) => drafts.get(name) ?? { content: recall(`draft.${name}`, "", "session"), images: [] };

export function keepDraft(name, { content = "", images = [] } = {}) {
  drafts.set(name, { content, images });
  if (content) remember(`draft.${name}`, content, "session");
  else forget(`draft.${name}`, "session");
}

/** Puts a message back, before whatever has been typed there since. */
export function restoreDraft(name, { content, images }) {
  const since = draft(name);
  keepDraft(name, { content: [content, since.content].filter(Boolean).join("\n\n"), images: [...images, ...since.images] });
}
