// One conversation, as the browser's database and exported files both hold it.
// Its `messages` are a tree of all versions, and `chosen` says which are in force: see versions.js.

import { firstLetters } from "./format.js";

/** The record's format. Raising it takes a migration here, which database.js and transfer.js both apply. */
export const VERSION = 2;

// randomUUID is missing over plain HTTP.
export const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

export const newConversation = (settings) => ({ id: newId(), title: "", updated: Date.now(), settings, messages: [], chosen: [] });

export function newQuestion({ content, images = [], files = [] }, parent) {
  const question = { id: newId(), parent, role: "user", content, images };
  if (files.length) question.files = files;
  return question;
}

/** Whether a question has nothing to send. */
export const isBlank = ({ content, images, files }) => !content.trim() && !images.length && !files.length;

/** Migrates a record of version 1, in which each message simply followed the one before it. */
export function fromVersion1(record) {
  const messages = record.messages.map((message, at) => ({ ...message, id: String(at + 1), parent: at ? String(at) : null }));
  return { ...record, messages, chosen: [] };
}

/** Copies stored settings, and leaves blank what they lack. */
export function settingsFrom(kept) {
  const text = (name) => (typeof kept?.[name] === "string" ? kept[name] : "");
  return { model: text("model"), system: text("system"), sampler: text("sampler"), values: { ...kept?.values }, options: { ...kept?.options } };
}

export function titleOf([first]) {
  if (!first) return "";
  const text = first.content.trim() || first.files?.map(({ name }) => name).join(", ") || "Image";
  const letters = firstLetters(text);
  if (letters.length <= 60) return letters.join("");
  return `${letters.slice(0, 60).join("").replace(/ \S{0,15}$/, "")}…`;
}

/** Whether the model produced anything for an answer. */
export const isWritten = (answer) => Boolean(answer.content || answer.reasoning || answer.usage);

/** JSON that is equal for equal values, whatever the order of their keys. */
export function canonical(value) {
  return JSON.stringify(value, (_, part) => {
    if (!part || typeof part !== "object" || Array.isArray(part)) return part;
    return Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}
