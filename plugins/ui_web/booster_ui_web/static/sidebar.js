// The list of conversations, with its search. On a narrow screen it is a drawer.

import { button, download, fill, h, icon, showPageError } from "./dom.js";
import { counted } from "./format.js";
import { parseQuery, search } from "./search.js";
import { SidebarRow } from "./sidebar_row.js";
import { asJson, fingerprint, readExport } from "./transfer.js";

const REDRAW_PAUSE_MS = 100;

export class Sidebar {
  #query = h("input", { type: "search", placeholder: "Search", maxLength: 200, autocomplete: "off", "aria-label": "Search conversations" });
  #count = h("p.muted", { role: "status" });
  #list = h("ul");
  #note = h("p.muted", { role: "status" });
  #rows = new Map();
  #current;
  #timer = 0;

  /** `actions` has onOpen(conversation, found), onRename(conversation, title) and onDelete(conversation). */
  constructor(library, actions) {
    Object.assign(this, { library, actions });
    const picker = h("input", { type: "file", accept: ".json,application/json", hidden: true });
    picker.onchange = () => {
      if (picker.files.length) this.#import(picker.files[0]);
      picker.value = "";
    };
    const exportAll = () => download("conversations.json", asJson(library.newestFirst), "application/json");
    const files = h("div.row", {}, button("Export all", exportAll, ".plain"), button("Import", () => picker.click(), ".plain"), picker);
    this.newButton = button([icon("plus"), "New chat"], () => actions.onOpen());
    this.element = h("aside.sidebar", { "aria-label": "Conversations" });
    fill(this.element, this.newButton, this.#query, this.#count, this.#list, this.#note, files);
    this.#query.oninput = () => this.show(this.#current);
    this.#query.onkeydown = (event) => this.#onQueryKey(event);
    addEventListener("focus", () => this.show(this.#current)); // "Today" may have become "Yesterday"
  }

  show(current) {
    this.#current = current;
    const [terms, now] = [parseQuery(this.#query.value), new Date()];
    const rows = new Map();
    for (const conversation of this.library.newestFirst) {
      const found = terms.length ? search(conversation, terms) : {};
      if (!found) continue;
      const row = this.#rows.get(conversation) ?? new SidebarRow(conversation, this.actions);
      row.show({ isOpen: conversation === current, isRunning: this.library.running.has(conversation), found, now });
      rows.set(conversation, row);
    }
    this.#arrange(rows);
    const count = terms.length ? `${counted(rows.size, "conversation")} found` : "";
    if (count !== this.#count.textContent) this.#count.textContent = count;
  }

  /** Another tab's import reports its conversations one by one, and the list is drawn once for many of them. */
  showSoon() {
    this.#timer ||= setTimeout(() => {
      this.#timer = 0;
      this.show(this.#current);
    }, REDRAW_PAUSE_MS);
  }

  /** Rows that stay are left in place, so that they keep the focus and a title that is being typed. */
  #arrange(rows) {
    const hadFocus = this.#list.contains(document.activeElement);
    for (const [conversation, row] of this.#rows) {
      if (!rows.has(conversation)) row.element.remove();
    }
    let next = this.#list.firstChild;
    for (const { element } of rows.values()) {
      if (element === next) next = next.nextSibling;
      else this.#list.insertBefore(element, next);
    }
    this.#rows = rows;
    if (hadFocus && !this.#list.contains(document.activeElement)) this.newButton.focus();
  }

  /** Enter opens the first result, and Escape clears the search. */
  #onQueryKey(event) {
    if (!this.#query.value || event.isComposing) return;
    if (event.key === "Enter") {
      event.preventDefault();
      this.#list.querySelector(".title")?.click();
    } else if (event.key === "Escape") {
      event.stopPropagation();
      this.#query.value = "";
      this.show(this.#current);
    }
  }

  async #import(file) {
    fill(this.#note);
    try {
      const conversations = await readExport(file);
      showPageError();
      const added = await this.library.merge(conversations, fingerprint);
      const known = conversations.length - added;
      fill(this.#note, `Imported ${counted(added, "conversation")}${known ? `; ${known} already here` : ""}.`);
      this.show(this.#current);
    } catch (error) {
      showPageError(error.message);
    }
  }
}
