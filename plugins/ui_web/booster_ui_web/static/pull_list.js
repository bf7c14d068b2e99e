// The running, unfinished and just finished pulls, each with what can be done about it.

import { button, confirmed, fill, h, keepingFocus, notice, pastNotice } from "./dom.js";
import { inPageWords } from "./errors.js";
import { bytes } from "./format.js";
import { cancelPull, describePull, discardPull, pulls, resumePull, showingFailure, titleOf } from "./pulls.js";
import { findModel, hasFrontend, server, startChat } from "./server.js";

export class PullList {
  #rows = new Map();
  element = h("ul.pulls", { tabIndex: -1, "aria-label": "Pulls" });

  constructor() {
    pulls.addEventListener("change", () => this.#show());
    server.addEventListener("models", () => this.#show());
    this.#show();
  }

  /** Rows stay in place while their figures change, so that no click or focus is lost. */
  #show() {
    keepingFocus(this.element, () => {
      for (const [id, row] of this.#rows) {
        if (pulls.all.some((pull) => pull.id === id)) continue;
        row.element.remove();
        this.#rows.delete(id);
      }
      for (const pull of pulls.all) {
        if (this.#rows.has(pull.id)) this.#rows.get(pull.id).show(pull);
        else this.#add(pull);
      }
    });
  }

  #add(pull) {
    const row = new PullRow();
    this.#rows.set(pull.id, row);
    this.element.append(row.element);
    row.show(pull);
    const hasJustStarted = pull.state === "running" && !pull.stage;
    if (hasJustStarted) row.element.scrollIntoView({ block: "nearest" });
  }
}

class PullRow {
  #pull;
  #layout = "";
  #state = h("p.muted");
  #bar = h("progress", { "aria-label": "Download" });
  element = h("li.card");

  show(pull) {
    const hasJustFailed = pull.state === "failed" && this.#pull?.state === "running";
    this.#pull = pull;
    this.#state.textContent = describePull(pull);
    this.#bar.hidden = pull.state !== "running" || pulls.isStale;
    this.#bar.value = pull.total ? pull.done / pull.total : 0;
    const canChat = pull.state === "stored" && hasFrontend("openai") && Boolean(findModel(pull.name));
    const layout = JSON.stringify([pull.state, pull.name, pull.warnings, pull.partial_bytes > 0, canChat]);
    if (layout === this.#layout) return;
    this.#layout = layout;
    const text = h("div.grow", {}, h("strong", {}, titleOf(pull)), this.#state);
    const isUnknown = pull.state === "paused" && !pull.reference;
    fill(
      this.element,
      h("div.row.wrap.gaps", {}, text, h("div.row", {}, this.#buttons(canChat))),
      this.#bar,
      isUnknown && h("p.muted", {}, "To resume it, pull it again as you did before."),
      pull.warnings.map((warning) => h("p.warn", {}, warning)),
      pull.error && (hasJustFailed ? notice : pastNotice)(inPageWords(pull.error)),
    );
  }

  #buttons(canChat) {
    const { state, reference, name, partial_bytes: partialBytes } = this.#pull;
    const action = (label, act, classes) => {
      const element = button(label, () => showingFailure(act(this.#pull)), classes);
      element.ariaLabel = `${label} ${titleOf(this.#pull)}`;
      return element;
    };
    if (state === "running") return action("Cancel", cancelPull);
    if (state === "stored") return [canChat && button("Chat with it", () => startChat(name), ".primary"), action("Dismiss", discardPull)];
    if (state === "elsewhere" || state === "stopping") return [];
    if (state === "failed" && !partialBytes) return [action("Retry", resumePull), action("Dismiss", discardPull)];
    return [reference && action("Resume", resumePull, ".primary"), action("Discard", discardIfConfirmed)];
  }
}

async function discardIfConfirmed(pull) {
  const text = `This deletes the ${bytes(pull.partial_bytes)} that were downloaded of ${titleOf(pull)}.`;
  if (await confirmed("Discard this pull?", text, "Discard")) await discardPull(pull);
}
