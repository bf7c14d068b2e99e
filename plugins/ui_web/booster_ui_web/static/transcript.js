// A conversation's messages. It follows a growing answer, unless the reader has scrolled up.

import { AnswerView } from "./answer_view.js";
import { fill, h } from "./dom.js";
import { QuestionView } from "./question_view.js";

export class Transcript {
  #column = h("div.column");
  #views = [];
  #pinnedAt = 0;
  element = h("div.transcript", { tabIndex: 0, role: "region", "aria-label": "Conversation" }, this.#column);

  constructor({ onResend, onRegenerate }) {
    Object.assign(this, { onResend, onRegenerate });
  }

  clear() {
    this.#views = [];
    fill(this.#column);
  }

  /** Messages that are there already keep their elements, and so an open edit, fold or selection. */
  show(messages, isRunning, whenEmpty) {
    this.#following(() => {
      const differs = this.#views.findIndex((view, at) => !messages[at] || !view.adopt(messages[at]));
      if (differs >= 0) for (const view of this.#views.splice(differs)) view.element.remove();
      if (!this.#views.length) fill(this.#column, !messages.length && whenEmpty());
      messages.forEach((message, at) => {
        const later = messages.length - 1 - at;
        const view = (this.#views[at] ??= this.#newView(message, at));
        if (message.role === "user") view.later = later;
        else view.show({ isRunning: isRunning && !later, onRegenerate: later ? null : this.onRegenerate });
        if (!view.element.parentNode) this.#column.append(view.element);
      });
    });
  }

  showMore() {
    this.#views.at(-1).showSoon((draw) => this.#following(draw));
  }

  /** Opens a question for editing, with this text. */
  edit(at, text) {
    this.#views[at].edit(text);
  }

  scrollToEnd() {
    this.element.scrollTop = this.element.scrollHeight;
    this.#pinnedAt = this.element.scrollTop;
  }

  #newView(message, at) {
    return message.role === "user" ? new QuestionView(message, (edited) => this.onResend(at, edited)) : new AnswerView(message);
  }

  /** Draws, and stays at the end unless the reader has scrolled. A loading image or a growing composer is not a scroll. */
  #following(draw) {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    const follows = scrollTop === this.#pinnedAt || scrollHeight - scrollTop - clientHeight < 8;
    draw();
    if (follows) this.scrollToEnd();
    else this.#pinnedAt = -1;
  }
}
