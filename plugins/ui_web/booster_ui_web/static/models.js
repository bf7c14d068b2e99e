// What is stored and loaded, and what can be done with each model.

import { getJson } from "./api.js";
import { announce, button, confirmed, fill, h, keepingFocus, notice } from "./dom.js";
import { FitLines } from "./fit.js";
import * as format from "./format.js";
import { pullForm } from "./pull.js";
import { refreshPulls, showingFailure } from "./pulls.js";
import { chatModels, hasFrontend, mayChangeModels, refreshModels, server, startChat } from "./server.js";
import { suggestedModels } from "./suggestions.js";

const TASKS = { generate: "chat", embed: "embeddings", rerank: "reranking" };
const REFRESH_MS = 3000;
const PATIENCE_MS = 10000;

export class Models {
  #list = h("ul.models", { tabIndex: -1, "aria-label": "Models" });
  #problem = h("div");
  #first = h("div.first");
  #pull = pullForm();
  #noPull = h("p.muted", {}, "Pulling and removing models takes an admin key, which you can give with the key button at the top.");
  #fits = new FitLines();
  #isRefreshing = false;
  #timer = 0;

  constructor() {
    const parts = [h("h1", {}, "Models"), this.#problem, this.#first, this.#pull, this.#list, this.#noPull];
    this.element = h("section.panel", {}, h("div.column.wide.stack", {}, parts));
    for (const event of ["models", "about"]) server.addEventListener(event, () => this.#timer && this.#show());
  }

  enter() {
    this.#fits.expire();
    clearInterval(this.#timer);
    this.#timer = setInterval(() => document.hidden || this.#isRefreshing || this.#refresh(), REFRESH_MS);
    this.#show();
    this.#refresh();
  }

  leave() {
    clearInterval(this.#timer);
    this.#timer = 0;
  }

  async #refresh() {
    this.#isRefreshing = true;
    try {
      await Promise.all([refreshModels({ mayAsk: false, signal: AbortSignal.timeout(PATIENCE_MS) }), refreshPulls()]);
      fill(this.#problem);
      this.#list.classList.remove("stale");
    } catch (error) {
      if (this.#problem.textContent !== format.sentence(error.message)) fill(this.#problem, notice(error.message));
      this.#list.classList.add("stale");
    }
    this.#isRefreshing = false;
  }

  #show() {
    this.#pull.hidden = !mayChangeModels();
    this.#noPull.hidden = mayChangeModels();
    this.#first.hidden = chatModels().length > 0;
    if (!this.#first.hidden && !this.#first.firstChild) fill(this.#first, suggestedModels());
    keepingFocus(this.#list, () => fill(this.#list, server.models.map((model) => this.#row(model))));
  }

  #row(model) {
    const { name, loaded } = model;
    const facts = [TASKS[model.task] + (model.takes_images ? " and images" : ""), model.architecture];
    facts.push(`${format.parameters(model.parameters)} ${model.quant}`, format.bytes(model.size_bytes));
    const heading = h("div.row.wrap", {}, h("h2", {}, name), loaded && h("span.badge", {}, "Loaded"));
    const state = loaded ? h("p", { title: loaded.reason }, loadedText(loaded)) : this.#fits.lineFor(model);
    const action = (text, label, act) => Object.assign(button(text, act), { ariaLabel: `${label} ${name}` });
    const actions = [
      model.task === "generate" && hasFrontend("openai") && action("Chat", "Chat with", () => startChat(name)),
      loaded && action("Unload", "Unload", ({ target }) => showingFailure(this.#unload(name, target))),
      model.removable && mayChangeModels() && action("Remove", "Remove", () => showingFailure(this.#remove(model))),
    ];
    return h("li.card.row", {}, h("div.grow", {}, heading, h("p.muted", {}, facts.join(" · ")), state), actions);
  }

  async #unload(name, unloadButton) {
    const answer = await getJson("unload", { body: { model: name } });
    if (answer.loaded) unloadButton.textContent = "Unloads when it has answered";
    await this.#refresh();
  }

  async #remove({ name, size_bytes: sizeBytes }) {
    const text =
      `This removes ${name} (${format.bytes(sizeBytes)}) from the server, for everybody who uses it. ` +
      "Your conversations stay.";
    if (!(await confirmed("Remove this model?", text, "Remove"))) return;
    await getJson("remove", { body: { model: name } });
    announce(`${name} is removed`);
    await this.#refresh();
  }
}

function loadedText({ backend, device, context, memory_bytes: memoryBytes, expires }) {
  const running = `Runs with a context of ${format.count(context)} tokens, by ${backend} on ${device}, in up to ${format.bytes(memoryBytes)}.`;
  if (expires === null) return `${running} It stays loaded.`;
  return `${running} If idle, it unloads at ${new Date(expires * 1000).toLocaleTimeString([], { timeStyle: "short" })}.`;
}
