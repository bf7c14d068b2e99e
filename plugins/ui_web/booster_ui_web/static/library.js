// All conversations, kept in step with the database and with other tabs.

import { newId } from "./conversation.js";
import * as database from "./database.js";

export class Library {
  #all = new Map();
  #otherTabs = new BroadcastChannel("booster-conversations");
  /** An AbortController for each conversation whose answer this tab is writing. */
  running = new Map();

  /** `onChange` gets each conversation that another tab has changed or deleted. */
  async start(onChange) {
    for (const conversation of await database.loadAll()) this.#all.set(conversation.id, conversation);
    this.#otherTabs.onmessage = async ({ data }) => {
      const changed = await this.#follow(data);
      if (changed) onChange(changed);
    };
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

  async save(conversation) {
    const { id, updated } = conversation;
    this.#all.set(id, conversation);
    await database.save(conversation);
    this.#otherTabs.postMessage({ id, updated });
  }

  async remove(conversation) {
    this.#all.delete(conversation.id);
    this.running.get(conversation)?.abort();
    await database.remove(conversation.id);
    this.#otherTabs.postMessage({ id: conversation.id, isGone: true });
  }

  /** Imports conversations, and returns how many were new. If an id is taken by a different one, both are kept. */
  async merge(conversations) {
    const gist = ({ title, settings, messages }) =>
      JSON.stringify([title, settings.system, messages.map(({ content, reasoning, images }) => [content, reasoning, images])]);
    const known = new Set(this.newestFirst.map(gist));
    const fresh = conversations.filter((theirs) => !(this.#all.has(theirs.id) && known.has(gist(theirs))));
    await Promise.all(fresh.map((theirs) => this.save(this.#all.has(theirs.id) ? { ...theirs, id: newId() } : theirs)));
    return fresh.length;
  }

  async #follow({ id, updated, isGone }) {
    const theirs = isGone ? null : await database.load(id);
    const ours = this.#all.get(id);
    if (isGone && ours) this.remove(ours); // again, as this tab may have saved it meanwhile
    if (!theirs) return ours;
    if (!this.running.has(ours)) {
      this.#all.set(id, Object.assign(ours ?? {}, theirs));
      return this.#all.get(id);
    }
    if (updated <= ours.updated) return null;
    // Both tabs are answering in this conversation. This tab began first, and continues in a copy.
    this.#all.set(id, theirs);
    this.save(Object.assign(ours, { id: newId() }));
    return ours;
  }
}
