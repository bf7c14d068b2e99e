// A few models that fit this machine, for a visitor who has no chat model. `booster list` suggests the same.

import { poll } from "./api.js";
import { fill, h, icon, notice } from "./dom.js";
import { bytes } from "./format.js";
import { PullList } from "./pull_list.js";
import { isActive, pulls, showingFailure, startPull } from "./pulls.js";
import { mayChangeModels, server } from "./server.js";

let forChat;

/** For the chat's welcome, which gives way to the usual one as soon as a model is stored. */
export function firstModels() {
  const others = h("p", {}, "For any other, see ", h("a", { href: "#models" }, "Models"), ".");
  forChat ??= h("div.first.stack", {}, suggestedModels(), new PullList().element, others);
  return forChat;
}

export function suggestedModels() {
  const element = h("section.stack.suggested", { "aria-label": "Suggested models" });
  let choices = new Map(); // a button for each reference

  async function load() {
    try {
      const { models, fits } = await poll("suggestions");
      choices = new Map(models.map((model) => [model.reference, choice(model)]));
      fill(element, h("p", {}, introduction(fits)), [...choices.values()]);
      markChoices();
    } catch (error) {
      fill(element, h("p", {}, "There is no chat model yet."), notice(error.message));
    }
  }

  function markChoices() {
    for (const [reference, button] of choices) {
      const isPulling = pulls.all.some((pull) => isActive(pull) && pull.reference === reference);
      button.ariaDisabled = String(isPulling || !mayChangeModels());
    }
  }

  pulls.addEventListener("change", markChoices);
  server.addEventListener("about", load);
  load();
  return element;
}

function introduction(fits) {
  const start = "There is no chat model yet.";
  if (!mayChangeModels()) return `${start} Pulling one takes an admin key, which you can give with the key button at the top.`;
  if (!fits) return `${start} The server has little memory, so even this one may not fit:`;
  return `${start} Choose one to pull. These fit the server's memory:`;
}

function choice({ reference, size_bytes: sizeBytes, summary }) {
  const name = reference.split("/").at(-1).replace(/-GGUF$/, "");
  const text = h("span.grow", {}, h("strong", {}, name), h("span.muted", {}, `${bytes(sizeBytes)} · ${summary}`));
  const element = h("button.choice", { type: "button", title: `Pull ${reference}` }, text, icon("download"));
  element.onclick = () => element.ariaDisabled !== "true" && showingFailure(startPull(reference));
  return element;
}
