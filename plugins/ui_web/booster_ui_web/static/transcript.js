// A conversation's messages in force. It follows a growing answer, unless the reader has scrolled up.

import { AnswerView } from "./answer_view.js";
import { fill, h } from "./dom.js";
import { editName } from "./drafts.js";
import { QuestionView } from "./question_view.js";
import { findModel } from "./server.js";
import { versionsByParent } from "./versions.js";

export class Transcript {
  #column = h("div.column");
  /** The view of each message that is shown, by the message's id. */
  #views = new Map();
  #pinnedAt = 0;
  element = h("div.transcript", { tabIndex: 0, role: "region", "aria-label": "Conversation" }, this.#column);

  /** `actions` has onResend(message, edited), onRegenerate(), onChoose(id), and whenEmpty(), which makes an element. */
  constructor(actions) {
    this.actions = actions;
  }

  clear() {
    this.#views.clear();
    fill(this.#column);
  }

  /** Messages that are there already keep their elements, and so an open edit, fold or selection. */
  show(conversation, messages, runningAnswer) {
    const versions = versionsByParent(conversation);
    this.#following(() => {
      this.#keepOnly(new Set(messages.map(({ id }) => id)));
      if (!this.#views.size) fill(this.#column, !messages.length && this.actions.whenEmpty());
      for (const message of messages) {
        if (!this.#views.has(message.id)) this.#views.set(message.id, this.#newView(conversation, message));
        const view = this.#views.get(message.id);
        const state = { versions: this.#versionsOf(message, versions.get(message.parent)) };
        if (message.role === "assistant") {
          view.answer = message;
          state.isRunning = message === runningAnswer;
          if (message === messages.at(-1) && message.parent) state.onRegenerate = this.actions.onRegenerate;
        }
        view.show(state);
        if (!view.element.parentNode) this.#column.append(view.element);
      }
    });
  }

  showMore(answer) {
    this.#views.get(answer.id)?.showSoon((draw) => this.#following(draw));
  }

  /** Redraws a question whose edit has been opened or closed. */
  showEdit(id) {
    this.#views.get(id)?.redraw();
    this.#views.get(id)?.focusEdit();
  }

  scrollToEnd() {
    this.element.scrollTop = this.element.scrollHeight;
    this.#pinnedAt = this.element.scrollTop;
  }

  /** Marks a message that a search found, and scrolls to the paragraph that has the match, or else to its start. */
  reveal(id, match) {
    const { element } = this.#views.get(id);
    for (const view of this.#views.values()) view.element.classList.toggle("found", view.element === element);
    const blocks = [...element.querySelectorAll(".markdown :is(p, li, pre, tr, h1, h2, h3, h4, h5, h6)")];
    const block = blocks.find(({ textContent }) => textContent.includes(match));
    element.scrollIntoView();
    block?.scrollIntoView({ block: "nearest" });
    this.#pinnedAt = -1;
  }

  #keepOnly(ids) {
    for (const [id, view] of this.#views) {
      if (ids.has(id)) continue;
      view.element.remove();
      this.#views.delete(id);
    }
  }

  #newView(conversation, message) {
    if (message.role === "assistant") return new AnswerView(message);
    return new QuestionView(message, editName(conversation.id, message.id), {
      onResend: (edited) => this.actions.onResend(message, edited),
      takesImages: () => findModel(conversation.settings.model)?.takes_images,
    });
  }

  #versionsOf(message, versions) {
    const at = versions.indexOf(message);
    return { at, count: versions.length, onStep: (step) => this.#step(message, versions[at + step], step) };
  }

  /** Shows another version, with its button under the pointer and the focus where the one just pressed was. */
  #step(from, to, step) {
    const buttonOf = ({ id }) => this.#views.get(id).element.querySelector(step < 0 ? ".versions .previous" : ".versions .next");
    const { top } = buttonOf(from).getBoundingClientRect();
    this.actions.onChoose(to.id);
    const button = buttonOf(to);
    if (!button) return; // an open edit and a running answer have no switch
    this.element.scrollTop += button.getBoundingClientRect().top - top;
    button.focus();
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
