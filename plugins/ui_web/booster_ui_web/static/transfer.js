// Conversations to and from files.

import { asPrompt } from "./attachments.js";
import { VERSION, canonical, fromVersion1, newId, settingsFrom, titleOf } from "./conversation.js";

const FORMAT = "booster-conversations";
const MAX_MB = 500; // about the longest string that a browser makes
const CHOOSE = "choose a file that Export all wrote";

export const asJson = (conversations) => JSON.stringify({ format: FORMAT, version: VERSION, conversations }, null, 1);

/** `messages` are the versions to write. */
export function asMarkdown({ title, settings }, messages) {
  const turns = messages.map(({ role, model, content, images = [], files = [] }) => {
    const heading = `## ${role === "user" ? "You" : model || "Assistant"}`;
    return [heading, ...images.map((url) => `![](${url})`), ...files.map(asPrompt), content];
  });
  return `${[`# ${title}`, settings.system && `## System\n\n${settings.system}`, ...turns.flat()].filter(Boolean).join("\n\n")}\n`;
}

/** A string that is equal for two conversations only if they differ in nothing but their ids. */
export function fingerprint(record) {
  const exported = JSON.parse(JSON.stringify(record));
  return canonical({ ...conversation(exported, VERSION), id: "" });
}

/** Returns all of a file's conversations or throws. Each is rebuilt from the known fields only. */
export async function readExport(file) {
  if (file.size > MAX_MB * 1e6) throw new Error(`The file ${file.name} is over ${MAX_MB} MB; ${CHOOSE}`);
  let data;
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8";
    data = JSON.parse(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch (error) {
    throw new Error(`The file ${file.name} is not JSON in UTF-8 (${error.message}); ${CHOOSE}`);
  }
  if (data?.format !== FORMAT) throw new Error(`The file ${file.name} holds no conversations; ${CHOOSE}`);
  if (data.version > VERSION) throw new Error(`The file ${file.name} has format ${data.version}; upgrade Booster to read it`);
  let place = "";
  try {
    const version = Number(data.version);
    if (![1, VERSION].includes(version)) throw new Error("its version is missing");
    return list(data, "conversations").map((record, at) => {
      place = `in conversation ${at + 1}, `;
      return conversation(record, version);
    });
  } catch (error) {
    throw new Error(`The file ${file.name} is damaged (${place}${error.message}); nothing was imported`);
  }
}

function conversation(record, version) {
  const messages = list(record, "messages").map((message) => (text(message, "role") === "user" ? question(message) : answer(message)));
  const settings = settingsFrom(record.settings);
  for (const name of ["model", "system", "sampler"]) text(record.settings, name, "");
  const title = text(record, "title", "") || titleOf(messages) || "Untitled";
  const plain = { id: text(record, "id") || newId(), title, updated: number(record, "updated"), settings, messages };
  return version === 1 ? fromVersion1(plain) : withVersions(plain, record);
}

/** Adds the fields that make the messages a tree. A parent must come before its message, which rules out a cycle. */
function withVersions(plain, record) {
  const ids = new Set();
  const messages = plain.messages.map((message, at) => {
    const [id, parent] = [text(record.messages[at], "id"), record.messages[at].parent];
    if (ids.has(id)) throw new Error(`message ${at + 1} has the id of an earlier one`);
    if (parent !== null && !ids.has(parent)) throw new Error(`the “parent” of message ${at + 1} should be null or an earlier message's id`);
    ids.add(id);
    return { id, parent, ...message };
  });
  return { ...plain, messages, chosen: list(record, "chosen", []).filter((id) => ids.has(id)) };
}

function question(message) {
  const images = list(message, "images", []);
  if (!images.every((url) => url?.startsWith?.("data:image/"))) throw new Error("an image is not inside the file");
  const files = list(message, "files", []).map((file) => ({ name: text(file, "name"), text: text(file, "text"), ...some(file, ["pages"], number) }));
  return { role: "user", content: text(message, "content"), images, ...(files.length && { files }) };
}

function answer(message) {
  if (message.role !== "assistant") throw new Error(`the role “${message.role.slice(0, 40)}” is neither user nor assistant`);
  const counts = ["prompt_tokens", "cached_tokens", "output_tokens", "output_s", "context"];
  return {
    role: "assistant",
    content: text(message, "content"),
    reasoning: text(message, "reasoning", ""),
    ...some(message, ["model", "sampler", "end", "error"], text),
    ...some(message, ["first_token_s", "dropped_messages", "images_left_out"], number),
    ...(message.usage && { usage: Object.fromEntries(counts.map((name) => [name, number(message.usage, name)])) }),
  };
}

/** Reads those of the named fields that the record has. */
function some(record, names, read) {
  return Object.fromEntries(names.filter((name) => (record[name] ?? null) !== null).map((name) => [name, read(record, name)]));
}

function text(record, name, otherwise) {
  const value = record?.[name] ?? otherwise;
  if (typeof value !== "string") throw new Error(`“${name}” should be text`);
  return value;
}

function list(record, name, otherwise) {
  const value = record?.[name] ?? otherwise;
  if (!Array.isArray(value)) throw new Error(`“${name}” should be a list`);
  return value;
}

function number(record, name) {
  const value = Number(record[name] ?? 0);
  if (!Number.isFinite(value)) throw new Error(`“${name}” should be a number`);
  return value;
}
