// The line that says whether a model that is not loaded fits, and with what context.

import { getJson } from "./api.js";
import { fill, h } from "./dom.js";
import { inPageWords } from "./errors.js";
import { bytes, count } from "./format.js";
import { server } from "./server.js";

const SHORT_CONTEXT = 2048; // below this, a conversation is soon trimmed

export class FitLines {
  #lines = new Map();
  #asked = Promise.resolve();

  /** Has the estimates made again, as free memory changes. */
  expire() {
    for (const line of this.#lines.values()) line.madeWith = null;
  }

  /** Estimates are fetched one at a time, as each makes the server read a file. They depend on what is loaded. */
  lineFor(model) {
    const key = `${model.digest} ${model.name}`;
    if (!this.#lines.has(key)) this.#lines.set(key, { element: h("p"), madeWith: null });
    const line = this.#lines.get(key);
    const loaded = JSON.stringify(server.models.filter((each) => each.loaded).map(({ name }) => name));
    if (line.madeWith !== loaded) {
      line.madeWith = loaded;
      fill(line.element, "Checking whether it fits…");
      this.#asked = this.#asked.then(() => this.#estimate(model, line.element));
    }
    return line.element;
  }

  async #estimate(model, element) {
    if (!server.models.some(({ name }) => name === model.name)) return; // it was removed while it waited
    try {
      fill(element, verdict(await getJson(`fit?${new URLSearchParams({ model: model.name })}`, { mayAsk: false }), model));
    } catch (error) {
      fill(element, h("span.warn", {}, `It is not known whether it fits: ${error.message}`));
    }
  }
}

function verdict(fit, model) {
  if (fit.problem) return [h("strong.bad", {}, "Cannot run"), `: ${inPageWords(fit.problem)}`];
  if (!fit.room_bytes && fit.fits) return "It runs on another server.";
  const memory = `it needs at least ${bytes(fit.needs_bytes)} of ${bytes(fit.room_bytes)}`;
  if (!fit.fits) return [h("strong.bad", {}, "Does not fit"), `: ${memory}`];
  const isCut = fit.context < model.context;
  const isShort = isCut && fit.context < SHORT_CONTEXT;
  const context = ` with a context of ${isShort ? "only " : ""}${count(fit.context)} tokens`;
  return [h(isShort ? "strong.warn" : "strong.good", {}, "Fits"), fit.context > 0 && context, `: ${memory}`, gpuText(fit)];
}

function gpuText(fit) {
  if (!fit.gpu_layers) return "";
  const inMainMemory = fit.expert_layers - fit.gpu_expert_layers;
  const experts = inMainMemory ? `, but the experts of ${inMainMemory} layers in main memory` : "";
  return `, with ${fit.gpu_layers} of ${fit.layers} layers on the GPU${experts}`;
}
