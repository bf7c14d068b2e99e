// Unsent messages and open edits. Each tab has its own, and they survive its reload.
// A draft is named "new", "compare", by its conversation's id, or for an edit by `editName`.
//
// A draft's text is in session storage. Attachments would not fit there, so session storage holds only
// their key in the database. A key is [the draft's name, the time of saving, a random id].

import { newId } from "./conversation.js";
import * as database from "./database.js";
import { showPageError } from "./dom.js";
import { forget, namesFrom, recall, remember } from "./preferences.js";

const [TEXT, KEY, EDIT] = ["draft.", "attachments.", "/edit/"];
// Nothing tells a tab that was closed from one that sleeps, so attachments wait this long for their tab.
const KEPT_DAYS = 7;

const drafts = new Map();
const otherTabs = new BroadcastChannel("booster-drafts");

export const editName = (conversationId, messageId) => conversationId + EDIT + messageId;

export const hasDraft = (name) => drafts.has(name);

export const draft = (name) => drafts.get(name) ?? { content: "", images: [], files: [] };

/** Reads this tab's drafts. It must have finished before any other function here is called. */
export async function loadDrafts() {
  for (const name of namesFrom(TEXT, "session").map((stored) => stored.slice(TEXT.length))) {
    const key = keyOf(name);
    const attachments = key && (await database.loadAttachments(key));
    drafts.set(name, { content: recall(TEXT + name, "", "session"), images: [], files: [], ...attachments });
    if (attachments !== undefined) continue;
    forget(KEY + name, "session");
    showPageError("The attachments of an unsent message are no longer stored; attach them again");
  }
  // Another tab may remove attachments that this tab still has: as too old, or because one tab is a duplicate of the other.
  otherTabs.onmessage = ({ data: key }) => {
    const [name] = key;
    if (String(keyOf(name)) === String(key)) storeAttachments(name);
  };
  const oldest = Date.now() - KEPT_DAYS * 24 * 3600 * 1000;
  await removeAttachments(([name, savedAt]) => savedAt < oldest && !isOwnKey(name, savedAt));
}

export function keepDraft(name, { content = "", images = [], files = [] }) {
  const [before, after] = [draft(name), { content, images, files }];
  drafts.set(name, after);
  remember(TEXT + name, content, "session");
  if (!haveSameAttachments(before, after)) storeAttachments(name);
}

export function dropDraft(name) {
  keepDraft(name, {});
  drafts.delete(name);
  forget(TEXT + name, "session");
}

/** Puts a message back, before whatever has been typed there since. */
export function restoreDraft(name, { content, images = [], files = [] }) {
  const since = draft(name);
  const text = [content, since.content].filter(Boolean).join("\n\n");
  keepDraft(name, { content: text, images: [...images, ...since.images], files: [...files, ...since.files] });
}

/** Removes the drafts and edits of the conversations whose ids `isDeleted` accepts, and their attachments from any tab. */
export function dropDraftsOf(isDeleted) {
  const isStale = (name) => name !== "new" && name !== "compare" && isDeleted(name.split(EDIT)[0]);
  for (const name of [...drafts.keys()].filter(isStale)) dropDraft(name);
  return removeAttachments(([name]) => isStale(name));
}

export function haveSameAttachments(a, b) {
  const [ours, theirs] = [a, b].map(({ images = [], files = [] }) => [...images, ...files.flatMap(({ name, text }) => [name, text])]);
  return ours.length === theirs.length && ours.every((part, at) => part === theirs[at]);
}

const keyOf = (name) => recall(KEY + name, null, "session");

const isOwnKey = (name, savedAt) => keyOf(name)?.[1] === savedAt;

function storeAttachments(name) {
  const { images, files } = draft(name);
  const [oldKey, key] = [keyOf(name), [name, Date.now(), newId()]];
  if (images.length || files.length) {
    database.saveAttachments(key, { images, files });
    remember(KEY + name, key, "session");
  } else forget(KEY + name, "session");
  if (oldKey) remove(oldKey);
}

async function removeAttachments(isStale) {
  const keys = (await database.attachmentKeys()) ?? [];
  await Promise.all(keys.filter(isStale).map(remove));
}

async function remove(key) {
  await database.removeAttachments(key);
  otherTabs.postMessage(key);
}
