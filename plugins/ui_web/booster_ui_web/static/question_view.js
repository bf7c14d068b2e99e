// One message of the user's, which can be edited and sent again as a new version.

import { fileChips, thumbnails } from "./attachments.js";
import { copyButton, fill, h, iconButton } from "./dom.js";
import { dropDraft, hasDraft, keepDraft } from "./drafts.js";
import { QuestionEditor } from "./question_editor.js";
import { versionSwitch } from "./version_switch.js";

export class QuestionView {
  #edit = iconButton("edit", "Edit", () => this.#startEditing());
  #switch = h("span.contents");
  #shownVersions;
  element = h("article.question", { "aria-label": "Your message" });

  /** An edit is open for as long as there is a draft named `draftName`. `editing` is passed on to its QuestionEditor. */
  constructor(message, draftName, editing) {
    Object.assign(this, { message, draftName, editing });
    this.redraw();
  }

  show({ versions }) {
    const shown = `${versions.at} of ${versions.count}`;
    if (shown !== this.#shownVersions) fill(this.#switch, versionSwitch(versions));
    this.#shownVersions = shown;
  }

  redraw() {
    if (hasDraft(this.draftName)) {
      const editor = new QuestionEditor(this.draftName, { ...this.editing, onCancel: () => this.#cancel() });
      return fill(this.element, editor.element);
    }
    const { content, images, files } = this.message;
    fill(
      this.element,
      thumbnails(images),
      files && fileChips(files),
      content && h("div.bubble", { dir: "auto" }, content),
      h("div.tools", {}, h("span.actions", {}, copyButton("Copy message", () => content), this.#edit), this.#switch),
    );
  }

  focusEdit() {
    this.element.querySelector("textarea")?.focus();
  }

  #startEditing() {
    keepDraft(this.draftName, this.message);
    this.redraw();
    this.focusEdit();
  }

  #cancel() {
    dropDraft(this.draftName);
    this.redraw();
    this.#edit.focus();
  }
}
