// What is stored and loaded, and whether it fits.

import { call, getJson } from "./api.js";
import { button, fill, h, notice, showPageError } from "./dom.js";
import * as format from "./format.js";
import { pullForm } from "./pull.js";
import { refreshModels, server, hasFrontend } from "./server.js";

const TASKS = { generate: "chat", embed: "embeddings", rerank: "reranking" };
const REFRESH_MS = 3000;

export class Models {
  #list = h("ul.models", { tabIndex: -1, "aria-label": "Models" });
  #problem = h("div");
  #fits = new Map(); // an element for each model, filled once its memory estimate arrives
  #asked = Promise.resolve();
  #timer;

  constructor() {
    let pull = h("p.muted", {}, "To get another, run ", h("code", {}, "booster pull"), " on the server.");
    if (hasFrontend("ollama") && server.about.may_change_models) pull = pullForm();
    this.element = h("section.panel", {}, h("div.column.wide.stack", {}, h("h1", {}, "Models"), this.#problem, this.#list, pull));
    server.addEventListener("models", () => this.#timer && this.#show());
  }

  enter() {
    this.#fits.clear();
    this.#timer = setInterval(() => document.hidden || this.#refresh(), REFRESH_MS);
    this.#show();
    this.#refresh();
  }

  leave() {
    clearInterval(this.#timer);
    this.#timer = 0;
  }

  #refresh() {
    return refreshModels({ mayAsk: false }).then(() => fill(this.#problem), (error) => this.#showError(error));
  }

  #showError(error) {
    if (!this.#problem.textContent.includes(error.message.slice(1))) fill(this.#problem, notice(error.message));
  }

  #show() {
    const focused = this.#list.contains(document.activeElement) && document.activeElement.ariaLabel;
    const rows = server.models.map((model) => this.#row(model));
    fill(this.#list, rows.length ? rows : h("li.card.muted", {}, "No model is stored yet."));
    [...this.#list.querySelectorAll("button")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
  }

  #row(model) {
    const { name, loaded } = model;
    const facts = [TASKS[model.task] + (model.takes_images ? " and images" : ""), model.architecture];
    facts.push(`${format.parameters(model.parameters)} ${model.quant}`, format.bytes(model.size_bytes));
    facts.push(`context\u00a0${format.count(model.context)}`);
    const unload = button("Unload", async () => {
      try {
        const answer = await (await call("unload", { body: { model: name } })).json();
        if (answer.loaded) unload.textContent = "Unloads when it has answered";
        await this.#refresh();
        if (document.activeElement === document.body) this.#list.focus();
      } catch (error) {
        showPageError(error.message);
      }
    });
    unload.ariaLabel = `Unload ${name}`;
    const heading = h("div.row.wrap", {}, h("h2", {}, name), loaded && h("span.badge", {}, "Loaded"));
    const state = loaded
      ? h("p", { title: loaded.reason }, `${loaded.backend} on ${loaded.device}, up to ${format.bytes(loaded.memory_bytes)}; ${expiryText(loaded)}`)
      : this.#fit(model);
    return h("li.card.row", {}, h("div.grow", {}, heading, h("p.muted", {}, facts.join(" · ")), state), loaded && unload);
  }

  /** Returns a model's fit line. Estimates are fetched one at a time, as each makes the server read a file. */
  #fit({ name, digest }) {
    const key = `${digest} ${name}`;
    if (!this.#fits.has(key)) {
      const line = h("p", {}, "Checking whether it fits…");
      const ask = () => getJson(`fit?${new URLSearchParams({ model: name })}`, { mayAsk: false });
      const show = (fit) => fill(line, verdict(fit));
      this.#asked = this.#asked.then(ask).then(show, (error) => fill(line, h("span.warn", {}, error.message)));
      this.#fits.set(key, line);
    }
    return this.#fits.get(key);
  }
}

function verdict(fit) {
  const sum = `: it needs ${format.bytes(fit.needs_bytes)} of ${format.bytes(fit.room_bytes)}`;
  if (fit.problem) return [h("strong.bad", {}, "Cannot run"), `: ${fit.problem}`];
  if (!fit.fits) return [h("strong.bad", {}, "Does not fit"), sum];
  const experts = fit.gpu_expert_layers < fit.expert_layers ? `, but the experts of ${fit.expert_layers - fit.gpu_expert_layers} layers in main memory` : "";
  return [h("strong.good", {}, "Fits"), sum, fit.gpu_layers > 0 && `, with ${fit.gpu_layers} of ${fit.layers} layers on the GPU${experts}`];
}

function expiryText({ expires }) {
  if (expires === null) return "it stays loaded";
  return `if idle, it unloads at ${new Date(expires * 1000).toLocaleTimeString([], { timeStyle: "short" })}`;
}
