// One message of the user's, which can be edited and sent again.

import { sends } from "./composer.js";
import { button, copyButton, fill, h, iconButton } from "./dom.js";
import { counted } from "./format.js";

export class QuestionView {
  #resent;
  element = h("article.question", { "aria-label": "Your message" });
  /** How many later messages a resend would replace. */
  later = 0;

  constructor(message, onResend) {
    Object.assign(this, { message, onResend });
    this.#show();
  }

  /** Whether `message` is this view's message, or another tab's copy of it. A resent message needs a new view. */
  adopt(message) {
    return message === this.message || (message !== this.#resent && JSON.stringify(message) === JSON.stringify(this.message));
  }

  #show() {
    const { content } = this.message;
    const edit = iconButton("edit", "Edit", () => this.edit(content));
    fill(
      this.element,
      this.#thumbnails(),
      content && h("div.bubble", { dir: "auto" }, content),
      h("span.actions", {}, copyButton("Copy message", () => content), edit),
    );
    return edit;
  }

  #thumbnails() {
    return h("div.thumbnails", {}, this.message.images.map((src, at) => h("img", { src, alt: `Image ${at + 1}` })));
  }

  edit(text) {
    const input = h("textarea", { value: text, rows: 3, dir: "auto", "aria-label": "Edited message" });
    const cancel = () => this.#show().focus();
    const warning = this.later > 1 && `This replaces the ${counted(this.later, "message")} after it.`;
    const buttons = h("div.row.end", {}, h("span.muted", {}, warning), button("Cancel", cancel), h("button.primary", {}, "Resend"));
    const form = h("form.stack", {}, input, buttons);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#resent = { ...this.message, content: input.value };
      if (input.value.trim() || this.message.images.length) this.onResend(this.#resent);
    };
    input.onkeydown = (event) => {
      if (event.key === "Escape" && !event.isComposing) cancel();
      else if (sends(event)) form.requestSubmit();
      else return;
      event.preventDefault();
      event.stopPropagation();
    };
    fill(this.element, this.#thumbnails(), form);
    input.focus();
  }
}
