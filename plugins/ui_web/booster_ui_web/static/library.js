// All conversations, kept in step with the database and with other tabs.
// A tab never writes its copy of a conversation back. It stores changes (see changes.js), so it cannot undo another tab's.

import { applyChange } from "./changes.js";
import { newId } from "./conversation.js";
import * as database from "./database.js";
import { forget, namesFrom, recall, remember } from "./preferences.js";

const LEFT_UNSAVED = "unsaved.";

export class Library {
  #all = new Map();
  /** For each conversation's id, the changes that the database does not have yet. */
  #unsaved = new Map();
  /** For each conversation's id, the promise of the write in progress. */
  #writing = new Map();
  #otherTabs = new BroadcastChannel("booster-conversations");
  #onChange = () => {};
  /** Whether the database could be read. If so, a conversation that is not here has been deleted. */
  isComplete = false;
  /** `{ answer, control }` for each conversation whose answer this tab is writing. */
  running = new Map();

  /** `onChange` gets each conversation that another tab has changed or deleted. */
  async start(onChange) {
    this.#otherTabs.onmessage = async ({ data }) => this.#adopt(data.id, await database.load(data.id));
    const stored = await database.loadAll();
    this.isComplete = stored !== null;
    for (const conversation of stored ?? []) this.#all.set(conversation.id, conversation);
    this.#takeOverUnsaved();
    this.#onChange = onChange;
    addEventListener("pagehide", () => this.#leaveUnsaved());
    for (const event of ["pageshow", "storage"]) addEventListener(event, () => this.#takeOverUnsaved());
    // A phone may end a hidden tab without any further event.
    document.addEventListener("visibilitychange", () => this.#saveRunning());
  }

  get newestFirst() {
    return [...this.#all.values()].sort((a, b) => b.updated - a.updated);
  }

  find(id) {
    return this.#all.get(id);
  }

  has(conversation) {
    return this.#all.get(conversation.id) === conversation;
  }

  add(conversation) {
    this.#all.set(conversation.id, conversation);
    return this.#store(conversation.id, { whole: structuredClone(conversation) });
  }

  /** Applies a change at once, and stores it if the conversation is in the library. */
  async change(conversation, change) {
    applyChange(conversation, change);
    if (this.has(conversation)) await this.#store(conversation.id, change);
  }

  remove(conversation) {
    this.#all.delete(conversation.id);
    this.running.get(conversation)?.control.abort();
    return this.#store(conversation.id, { isDeleted: true });
  }

  /**
   * Imports conversations, and returns how many were new. If an id is taken by a different one, both are kept.
   * `fingerprint` gives equal strings for conversations that differ in nothing but their ids.
   */
  async merge(conversations, fingerprint) {
    const known = new Set(this.newestFirst.map(fingerprint));
    const writes = [];
    for (const theirs of conversations) {
      const [isTaken, print] = [this.#all.has(theirs.id), fingerprint(theirs)];
      if (isTaken && known.has(print)) continue;
      known.add(print);
      writes.push(this.add(isTaken ? { ...theirs, id: newId() } : theirs));
    }
    await Promise.all(writes);
    return writes.length;
  }

  #store(id, change) {
    const earlier = change.isDeleted ? [] : (this.#unsaved.get(id) ?? []);
    this.#unsaved.set(id, [...earlier, change]);
    if (!this.#writing.has(id)) this.#writing.set(id, this.#write(id));
    return this.#writing.get(id);
  }

  /** Writes a conversation's unsaved changes in order. If the database fails, they are tried again with the next change. */
  async #write(id) {
    while (this.#unsaved.has(id)) {
      const changes = this.#unsaved.get(id);
      const stored = await database.update(id, (record) => changes.reduce(applyChange, record));
      if (stored === null) break;
      const later = this.#unsaved.get(id).filter((change) => !changes.includes(change));
      if (later.length) this.#unsaved.set(id, later);
      else this.#unsaved.delete(id);
      this.#otherTabs.postMessage({ id });
      if (!stored) this.#adopt(id, stored);
    }
    this.#writing.delete(id);
  }

  /** Updates this tab's copy to what the database holds, with whatever this tab has not stored yet on top. */
  #adopt(id, stored) {
    if (stored === null) return;
    const ours = this.#all.get(id);
    const run = this.running.get(ours);
    const changes = [...(this.#unsaved.get(id) ?? [])];
    if (run) changes.push({ messages: [run.answer] });
    const latest = changes.reduce(applyChange, stored);
    if (latest) {
      this.#all.set(id, Object.assign(ours ?? {}, latest));
      this.#onChange(this.#all.get(id));
    } else if (ours) {
      this.#all.delete(id);
      run?.control.abort();
      this.#onChange(ours);
    }
  }

  #saveRunning() {
    for (const [conversation, { answer }] of this.running) this.change(conversation, { messages: [answer] });
  }

  /** A closing page cannot wait for the database. It leaves its last changes in local storage, which takes them at once. */
  #leaveUnsaved() {
    this.#saveRunning();
    for (const [id, changes] of this.#unsaved) remember(LEFT_UNSAVED + newId(), { id, changes });
  }

  /** Stores the changes that a closing page left. Any open tab does so at once, before they can undo a later change. */
  #takeOverUnsaved() {
    for (const name of namesFrom(LEFT_UNSAVED)) {
      const { id, changes = [] } = recall(name, {});
      forget(name);
      for (const change of changes) this.#store(id, change);
      this.#adopt(id, this.#all.get(id));
    }
  }
}
