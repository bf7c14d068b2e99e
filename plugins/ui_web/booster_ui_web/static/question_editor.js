// The form in which a question is edited. Its state is a draft, so that it survives a reload.

import { fileChips, thumbnails } from "./attachments.js";
import { sends } from "./composer.js";
import { isBlank } from "./conversation.js";
import { readAttachments } from "./documents.js";
import { button, fill, h, iconButton, notice } from "./dom.js";
import { draft, keepDraft } from "./drafts.js";

export class QuestionEditor {
  #input = h("textarea", { rows: 3, dir: "auto", "aria-label": "Edited message" });
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #attached = h("div");
  #problem = h("div");
  #reading = 0;

  /** `onResend` gets the edited message. `takesImages` tells whether the conversation's model does. */
  constructor(draftName, { onResend, onCancel, takesImages }) {
    Object.assign(this, { draftName, takesImages });
    const attach = iconButton("attach", "Add files to the edit", () => this.#picker.click());
    const hint = h("span.muted.grow", {}, "The original and its replies stay as a version.");
    const buttons = h("div.row", {}, attach, hint, button("Cancel", onCancel), h("button.primary", {}, "Resend"));
    this.element = h("form", {}, this.#problem, this.#attached, h("div.stack", {}, this.#input, buttons), this.#picker);
    this.element.onsubmit = (event) => {
      event.preventDefault();
      const edited = draft(draftName);
      if (this.#reading) this.#showError("A file is still being read. Resend in a moment.");
      else if (!isBlank(edited)) onResend(edited);
    };
    this.#input.value = draft(draftName).content;
    this.#input.oninput = () => this.#revise({ content: this.#input.value });
    this.#input.onkeydown = (event) => {
      if (event.key === "Escape" && !event.isComposing) onCancel();
      else if (sends(event)) this.element.requestSubmit();
      else return;
      event.preventDefault();
      event.stopPropagation();
    };
    this.#picker.onchange = () => {
      this.#add([...this.#picker.files]);
      this.#picker.value = "";
    };
    this.element.ondrop = (event) => this.#take(event, event.dataTransfer);
    this.element.onpaste = (event) => {
      // An office program copies a picture of its text along with the text.
      if (!event.clipboardData.getData("text/plain")) this.#take(event, event.clipboardData);
    };
    this.#showAttached();
  }

  #take(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    this.#add([...files]);
  }

  async #add(chosen) {
    const before = draft(this.draftName);
    this.#reading += 1;
    const read = await readAttachments(chosen, { takesImages: this.takesImages(), attached: before.images.length + before.files.length });
    this.#reading -= 1;
    if (!this.element.isConnected) return; // the edit was closed meanwhile
    const { images, files } = draft(this.draftName);
    this.#revise({ images: [...images, ...read.images], files: [...files, ...read.files] });
    this.#showError(read.errors.join(" "));
    this.#showAttached();
  }

  #showAttached() {
    const edited = draft(this.draftName);
    const remove = (kind, at) => {
      this.#revise({ [kind]: edited[kind].toSpliced(at, 1) });
      this.#showAttached();
      this.#input.focus();
    };
    const pictures = thumbnails(edited.images, { onRemove: (at) => remove("images", at) });
    const chips = fileChips(edited.files, { onRemove: (at) => remove("files", at) });
    fill(this.#attached, pictures, chips);
  }

  #showError(text) {
    fill(this.#problem, text && notice(text));
  }

  #revise(parts) {
    keepDraft(this.draftName, { ...draft(this.draftName), ...parts });
  }
}
