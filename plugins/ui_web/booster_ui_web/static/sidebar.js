// The list of conversations. On a narrow screen it is a drawer.

import { button, download, fill, h, icon, iconButton, showPageError } from "./dom.js";
import { counted } from "./format.js";
import { asJson, readExport } from "./transfer.js";

export class Sidebar {
  #list = h("ul");
  #note = h("p.muted", { role: "status" });
  #current;
  #shown;

  constructor({ library, onOpen, onDelete }) {
    Object.assign(this, { library, onOpen, onDelete });
    const picker = h("input", { type: "file", accept: ".json,application/json", hidden: true });
    picker.onchange = () => {
      if (picker.files.length) this.#import(picker.files[0]);
      picker.value = "";
    };
    const exportAll = () => download("conversations.json", asJson(library.newestFirst), "application/json");
    const files = h("div.row", {}, button("Export all", exportAll, ".plain"), button("Import", () => picker.click(), ".plain"), picker);
    this.newButton = button([icon("plus"), "New chat"], () => onOpen());
    this.element = h("aside.sidebar", { "aria-label": "Conversations" }, this.newButton, this.#list, this.#note, files);
  }

  show(current) {
    const [all, { running }] = [this.library.newestFirst, this.library];
    const shown = JSON.stringify([current.id, all.map((each) => [each.id, each.title, running.has(each)])]);
    if (shown === this.#shown) return;
    [this.#current, this.#shown] = [current, shown];
    const item = (conversation) => {
      const { title } = conversation;
      const open = button(h("span", { dir: "auto" }, title), () => this.onOpen(conversation), ".plain.title");
      Object.assign(open, { title, ariaCurrent: String(conversation === current), ariaBusy: String(running.has(conversation)) });
      return h("li", {}, open, iconButton("trash", `Delete ${title}`, () => this.onDelete(conversation)));
    };
    const buttons = () => [...this.#list.querySelectorAll("button")];
    const focused = buttons().indexOf(document.activeElement);
    fill(this.#list, all.map(item));
    if (focused >= 0) (buttons()[focused] ?? this.newButton).focus();
  }

  async #import(file) {
    fill(this.#note);
    try {
      const conversations = await readExport(file);
      showPageError();
      const added = await this.library.merge(conversations);
      const known = conversations.length - added;
      fill(this.#note, `Imported ${counted(added, "conversation")}${known ? `; ${known} already here` : ""}.`);
      this.show(this.#current);
    } catch (error) {
      showPageError(error.message);
    }
  }
}
