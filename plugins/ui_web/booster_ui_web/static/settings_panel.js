// A conversation's settings: a line that always shows those in force, and the panel in which they are changed.

import { settingsChange } from "./changes.js";
import { canonical, settingsFrom } from "./conversation.js";
import { clearDefaults, defaults, setDefaults } from "./defaults.js";
import { announce, button, fill, h, iconButton } from "./dom.js";
import { findModel, shortName } from "./server.js";
import { describeSettings, samplerFields, systemField } from "./settings.js";

export class SettingsPanel {
  #conversation;
  /** The settings as the fields show them. The fields alter this copy, and the conversation gets only the difference. */
  #edited;
  #fields = h("div.contents");
  #title = h("input", { placeholder: "From the first message", autocomplete: "off", dir: "auto" });
  #defaults = h("p.muted.grow");
  #setDefaults = button("Use these as defaults", () => this.#changeDefaults(() => setDefaults(this.#withModel())));
  #clearDefaults = button("Clear defaults", () => this.#changeDefaults(clearDefaults));
  #inForce = h("ul.in-force", { "aria-label": "Settings in force" });
  #shownInForce;
  #panel = h("div.settings.stack", { hidden: true });
  // The line comes last, so that it does not move the fields as it grows.
  element = h("div.contents", {}, this.#panel, this.#inForce);
  button = iconButton("settings", "Settings", () => this.toggle());

  /** `onChange` gets a change of settings, and `onRename` a title. */
  constructor({ onChange, onRename, onSave }) {
    this.onChange = onChange;
    this.button.ariaExpanded = "false";
    this.#title.oninput = () => onRename(this.#title.value);
    const clear = button("Clear settings", () => this.#clear());
    fill(
      this.#panel,
      this.#fields,
      h("div.row.bottom", {}, h("label.field.grow", {}, "Title", this.#title), button("Save as Markdown", onSave)),
      h("div.defaults", {}, this.#defaults, clear, this.#setDefaults, this.#clearDefaults),
    );
  }

  get isOpen() {
    return !this.#panel.hidden;
  }

  toggle() {
    this.#panel.hidden = this.isOpen;
    this.button.ariaExpanded = String(this.isOpen);
    this.button.focus();
  }

  /** The fields are built again only if they show something else, so typing in them is not disturbed. */
  show(conversation) {
    const { settings, title } = conversation;
    const isOther = conversation !== this.#conversation;
    this.#conversation = conversation;
    const isTyping = document.hasFocus() && document.activeElement === this.#title;
    if (isOther || !isTyping) this.#title.value = title;
    if (isOther || canonical({ ...this.#edited, model: settings.model }) !== canonical(settings)) this.#showFields();
    this.#showInForce();
    this.#showDefaults();
  }

  #showFields() {
    this.#edited = settingsFrom(this.#conversation.settings);
    let before = settingsFrom(this.#edited);
    const changed = () => {
      const change = settingsChange(before, this.#edited);
      before = settingsFrom(this.#edited);
      this.onChange(change);
    };
    fill(this.#fields, systemField(this.#edited, changed), samplerFields(this.#edited, changed));
  }

  #showInForce() {
    const phrases = describeSettings(this.#conversation.settings);
    if (String(phrases) === this.#shownInForce) return;
    this.#shownInForce = String(phrases);
    const item = (phrase) => h("li", {}, button(h("span", { dir: "auto" }, phrase), () => this.toggle()));
    fill(this.#inForce, phrases.map(item));
    this.#inForce.hidden = !phrases.length;
  }

  #showDefaults() {
    const phrases = describeWithModel(defaults());
    this.#defaults.textContent = `New chats start with ${phrases.length ? phrases.join(" · ") : "the server's own settings."}`;
    this.#clearDefaults.hidden = !phrases.length;
  }

  #changeDefaults(change) {
    change();
    this.#showDefaults();
    this.#setDefaults.focus();
    announce(this.#defaults.textContent);
  }

  #clear() {
    const { settings } = this.#conversation;
    this.onChange(settingsChange(settings, settingsFrom({ model: settings.model })));
  }

  /** The conversation's settings, with the model that the page shows for it. */
  #withModel() {
    const { settings } = this.#conversation;
    return { ...settings, model: settings.model || findModel()?.name };
  }
}

export function describeWithModel(settings) {
  const phrases = describeSettings(settings);
  return settings.model ? [shortName(settings.model), ...phrases] : phrases;
}
