// Conversations to and from files.

import { VERSION, settingsFrom, titleOf } from "./conversation.js";

const FORMAT = "booster-conversations";
const MAX_MB = 500; // about the longest string that a browser makes
const CHOOSE = "choose a file that Export all wrote";

export const asJson = (conversations) => JSON.stringify({ format: FORMAT, version: VERSION, conversations }, null, 1);

export function asMarkdown({ title, settings, messages }) {
  const turns = messages.map(({ role, model, content, images = [] }) => {
    const pictures = images.map((url) => `![](${url})\n\n`).join("");
    return `## ${role === "user" ? "You" : model || "Assistant"}\n\n${pictures}${content}`;
  });
  return `${[`# ${title}`, settings.system && `## System\n\n${settings.system}`, ...turns].filter(Boolean).join("\n\n")}\n`;
}

/** Returns all of a file's conversations or throws. Each is rebuilt from the known fields only. */
export async function readExport(file) {
  if (file.size > MAX_MB * 1e6) throw new Error(`the file ${file.name} is over ${MAX_MB} MB; ${CHOOSE}`);
  let data;
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8";
    data = JSON.parse(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch (error) {
    throw new Error(`the file ${file.name} is not JSON in UTF-8 (${error.message}); ${CHOOSE}`);
  }
  if (data?.format !== FORMAT) throw new Error(`the file ${file.name} holds no conversations; ${CHOOSE}`);
  if (data.version > VERSION) throw new Error(`the file ${file.name} has format ${data.version}; upgrade Booster to read it`);
  let place = "";
  try {
    if (Number(data.version) !== VERSION) throw new Error("its version is missing");
    return list(data, "conversations").map((record, at) => {
      place = `in conversation ${at + 1}, `;
      return conversation(record);
    });
  } catch (error) {
    throw new Error(`the file ${file.name} is damaged (${place}${error.message}); nothing was imported`);
  }
}

function conversation(record) {
  const messages = list(record, "messages").map((message) => (text(message, "role") === "user" ? question(message) : answer(message)));
  const settings = settingsFrom(record.settings);
  for (const name of ["model", "system", "sampler"]) text(record.settings, name, "");
  const title = text(record, "title", "") || titleOf(messages) || "Untitled";
  return { id: text(record, "id"), title, updated: number(record, "updated"), settings, messages };
}

function question(message) {
  const images = list(message, "images", []);
  if (!images.every((url) => url?.startsWith?.("data:image/"))) throw new Error("an image is not inside the file");
  return { role: "user", content: text(message, "content"), images };
}

function answer(message) {
  if (message.role !== "assistant") throw new Error(`the role “${message.role.slice(0, 40)}” is neither user nor assistant`);
  const some = (record, names, read) =>
    Object.fromEntries(names.filter((name) => (record[name] ?? null) !== null).map((name) => [name, read(record, name)]));
  const counts = ["prompt_tokens", "cached_tokens", "output_tokens", "output_s", "context"];
  return {
    role: "assistant",
    content: text(message, "content"),
    reasoning: text(message, "reasoning", ""),
    ...some(message, ["model", "sampler", "end", "error"], text),
    ...some(message, ["first_token_s", "dropped_messages"], number),
    ...(message.usage && { usage: Object.fromEntries(counts.map((name) => [name, number(message.usage, name)])) }),
  };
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
