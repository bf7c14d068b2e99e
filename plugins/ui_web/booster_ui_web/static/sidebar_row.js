// One conversation in the list: its title, its date, what a search found in it, and its rename and delete buttons.

import { button, fill, h, iconButton } from "./dom.js";

const [TIME, DAY, DAY_AND_YEAR, FULL] = [
  { timeStyle: "short" },
  { month: "short", day: "numeric" },
  { dateStyle: "medium" },
  { dateStyle: "full", timeStyle: "short" },
].map((options) => new Intl.DateTimeFormat(undefined, options));

export class SidebarRow {
  #name = h("span", { dir: "auto" });
  #open = button(this.#name, () => this.actions.onOpen(this.conversation, this.#found), ".plain.title");
  #rename = iconButton("edit", "Rename", () => this.#startRenaming());
  #delete = iconButton("trash", "Delete", () => this.actions.onDelete(this.conversation));
  #details = h("div.details");
  #found;
  #shown;
  element = h("li", {}, this.#open, h("span.actions", {}, this.#rename, this.#delete), this.#details);

  constructor(conversation, actions) {
    Object.assign(this, { conversation, actions });
  }

  /** `found` is what `search` returned, and is empty if there is no query. */
  show({ isOpen, isRunning, found, now }) {
    const { title, updated } = this.conversation;
    const shown = JSON.stringify([title, updated, isOpen, isRunning, found, now.toDateString()]);
    if (shown === this.#shown) return;
    [this.#shown, this.#found] = [shown, found];
    this.#name.textContent = title;
    Object.assign(this.#open, { title, ariaCurrent: String(isOpen), ariaBusy: String(isRunning) });
    this.#rename.ariaLabel = `Rename ${title}`;
    this.#delete.ariaLabel = `Delete ${title}`;
    fill(this.#details, dateOf(updated, now), found.match && snippetOf(found));
  }

  #startRenaming() {
    const { title } = this.conversation;
    const input = h("input", { value: title, dir: "auto", autocomplete: "off", enterKeyHint: "done", "aria-label": "New title" });
    const finish = (isKept) => {
      input.onblur = null;
      input.remove();
      if (isKept && input.value !== title) this.actions.onRename(this.conversation, input.value);
    };
    // Switching to another window blurs the input too, but leaves it the active element.
    input.onblur = () => {
      if (document.activeElement !== input) finish(true);
    };
    input.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      finish(event.key === "Enter");
      this.#rename.focus();
    };
    this.element.prepend(input);
    input.focus();
    input.select();
  }
}

function dateOf(updated, now) {
  const date = new Date(updated);
  if (!(date > 0)) return null; // an imported conversation may have no date
  const yesterday = new Date(now.getFullYear(), now.getMonth(), now.getDate() - 1);
  let text = (date.getFullYear() === now.getFullYear() ? DAY : DAY_AND_YEAR).format(date);
  if (date.toDateString() === now.toDateString()) text = `Today, ${TIME.format(date)}`;
  if (date.toDateString() === yesterday.toDateString()) text = `Yesterday, ${TIME.format(date)}`;
  return h("time", { dateTime: date.toISOString(), title: FULL.format(date) }, text);
}

function snippetOf({ source, before, match, after }) {
  return h("p.snippet", { dir: "auto" }, source && h("i", {}, `${source}: `), before, h("mark", {}, match), after);
}
